"""The SLM's settling time, and its phase and amplitude at each drive level."""

import math

import numpy as np

from labapp_calibration.fits import slm as fits
from labapp_calibration.fits.frames import Mask
from labapp_calibration.fits.pattern import PatternModel, block_mask
from labapp_calibration.geometry_check import expected_transmittance
from labapp_calibration.plots import response_plot, settling_plot
from labapp_calibration.record import Calibration
from labapp_calibration.results import SlmResult
from labapp_calibration.steps.patterns import PatternCamera
from labapp_calibration.steps.session import Finding, Session
from labapp_recon.errors import LabError

_EXPOSURE_S = 0.05
_DRIVES = range(15, 256, 15)
_WAITS_S = (0.0, 0.03, 0.06, 0.12, 0.2, 0.3, 0.5, 0.8, 1.3, 2.0, 3.0)
_LONG_WAIT_S = 5.0
_CHECK_GREYS = (50, 110, 190, 255)
_POOR_ERROR_RAD, _WORST_ERROR_RAD = 0.05, 0.3
_WORST_UNEXPLAINED = 0.5


def measure_slm(session: Session, record: Calibration) -> Finding:
    camera = PatternCamera(session, record, _EXPOSURE_S)
    mask = block_mask(record.geometry)
    flat = camera.picture(mask * 0, repeats=2)
    model = PatternModel(record.geometry, mask, flat)
    drive = camera.strongest_drive(mask, flat)
    settling, settling_s = _settling(session, camera, model, mask, drive)
    camera.settle_s = 2 * settling_s

    measured = []
    for drive in session.each("SLM: response", _DRIVES):
        measured.append(model.transmittance(camera.picture(mask * drive)))
        points = fits.unwrapped_points(_DRIVES[: len(measured)], measured)
        session.show_plots([response_plot(points), settling_plot(settling)])
    table, modulation, depth_rad = fits.look_up_table(points)

    session.bench.lookup_table = table
    errors = []
    for grey in session.each("SLM: check", _CHECK_GREYS):
        session.bench.show(mask * grey)
        session.bench.clock.sleep(camera.settle_s)
        errors.append(abs(model.transmittance(camera.look(1))[0] - expected_transmittance(modulation, grey)))
    error_rad = math.sqrt(np.mean(np.square(errors)))
    if error_rad > _WORST_ERROR_RAD:
        raise LabError(f"The SLM does not repeat itself: greys shown again are off by {error_rad:.2f} rad.")
    result = SlmResult(
        modulation=modulation,
        look_up_table=table,
        phase_depth_rad=depth_rad,
        settling_s=settling_s,
        points=tuple(points),
        settling_points=tuple(settling),
        check_error_rad=error_rad,
    )
    return slm_finding(result)


def slm_finding(result: SlmResult) -> Finding:
    warnings = []
    if result.check_error_rad > _POOR_ERROR_RAD:
        warnings.append("The panel flickers or drifts.")
    if result.modulation.phase_range_rad < 0.98 * math.pi:
        warnings.append(
            f"The panel is only {result.modulation.phase_range_rad / math.pi:.2f} π deep, so objects will "
            "span that, not π."
        )
    if result.look_up_table[0] > result.look_up_table[-1]:
        warnings.append(
            "The phase falls as the drive rises. Some panels do so, but a wrong side of focus looks the "
            "same: check it, or every phase will come out negated."
        )
    reason = f"Greys shown through the new table are right to {result.check_error_rad:.3f} rad."
    return Finding.of(result, reason, warnings)


def _settling(
    session: Session, camera: PatternCamera, model: PatternModel, mask: Mask, drive: int
) -> tuple[list[tuple[float, float]], float]:
    """Switch the pattern on and off, and look after a wait. A liquid crystal is slower one way."""
    bench = session.bench
    camera.show(mask * drive, _LONG_WAIT_S)
    settled = camera.look(2)
    if model.misfit(settled).unexplained > _WORST_UNEXPLAINED:
        raise LabError(
            "The camera does not see the test pattern where the geometry step found it. Check that the SLM "
            "is on, or repeat that step."
        )
    on, sigma = model.transmittance(settled)
    noise = 2 * sigma / abs(on - 1)
    # The frame's middle counts as its time, so the wait that results is enough for any exposure.
    delay_s = (bench.layout.camera.stale_frames + 0.5) * bench.exposure_s
    points: list[tuple[float, float]] = []
    for wait_s in session.each("SLM: settling", _WAITS_S):
        if len(points) > 1 and max(share for _, share in points[-2:]) < max(fits.SETTLED_SHARE, 4 * noise):
            continue
        left = []
        for target, final in ((0, 1), (drive, on)):
            camera.show(mask * target, wait_s)
            left.append(abs(model.transmittance(camera.look(1))[0] - final) / abs(on - 1))
            bench.clock.sleep(camera.settle_s)
        points.append((wait_s + delay_s, max(left)))
        session.show_plots([response_plot([]), settling_plot(points)])
    return points, fits.settling_time_s(points, noise)
