"""The camera in the light: electrons per count, smear, linear range, dead pixels and the true gains."""

import math

import numpy as np

from labapp_calibration.fits import transfer
from labapp_calibration.fits.dark import dead_pixels
from labapp_calibration.fits.frames import Image, mean_of
from labapp_calibration.plots import exposure_plot, transfer_plot
from labapp_calibration.record import Calibration
from labapp_calibration.results import CameraResponse, CameraResult, ExposurePoint, TransferPoint
from labapp_calibration.steps.gains import GainLadder
from labapp_calibration.steps.lighting import Light, find_light, require_dark_room, require_unsaturated
from labapp_calibration.steps.session import Finding, Session, mean_frame
from labapp_recon.errors import LabError

_FILLS = (0.01, 0.025, 0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.95, 1.05)
_TRANSFER_FILL = 0.65  # variance leaves its line before the signal does
_FLICKER_FRAMES = 24
_TRANSFER_SAMPLES = 500_000  # pixel pairs in a point, where up to 8 pairs of frames give as many
_UNSTEADY = 0.02
_POOR_SCALE = 0.01


def measure_camera(session: Session, record: Calibration) -> Finding:
    bench = session.bench
    require_dark_room(session)
    light = find_light(session, exposure_s=0.1, fill=0.4)
    if np.mean(light.dark < 0.5) > 0.001:
        raise LabError("The camera clips its noise at zero counts. Raise its offset in the bench file.")
    flicker, flat = _steady_light(session, light)
    exposure_points, points = _exposure_sweep(session, light, flat)
    limit_counts = transfer.linear_limit(exposure_points, light.range_counts)
    linear = [point for point in exposure_points if point.peak_signal <= 0.7 * limit_counts]
    transfer_s = transfer.frame_transfer_time(linear, flicker)
    offset_counts = mean_of(light.dark)
    response = session.choices.camera_response
    warnings = []
    if response is None:
        brightest = max(point.mean_signal for point in linear)
        points = [point for point in points if point.signal <= 1.01 * brightest]
        scale = transfer.electrons_per_count(points)
        ladder = GainLadder(session, scale, transfer_s, flicker, points, exposure_plot(exposure_points))
        gains, left_out = ladder.measure()
        response = CameraResponse(
            electrons_per_count=scale,
            read_noise_e=math.sqrt(points[0].variance) * scale.value,
            gains=(transfer.unit_gain(offset_counts), *gains),
            transfer_points=tuple(ladder.points),
        )
        if left_out:
            settings = ", ".join(f"{setting:g}" for setting in left_out)
            warnings.append(
                f"Runs will not use gain {settings}: the camera refused, or the light was too bright."
            )
    else:
        _require_same_camera(response, points)
    if flicker > _UNSTEADY:
        warnings.append(f"The light changes by {flicker:.1%} from frame to frame; is the laser warm?")
    if response.electrons_per_count.relative > _POOR_SCALE:
        warnings.append("The noise does not follow a straight line well, so the scale is uncertain.")
    stated_s = bench.layout.camera.frame_transfer_ms / 1e3
    if stated_s and abs(transfer_s.value - stated_s) > stated_s / 2 + 3 * transfer_s.sigma:
        warnings.append(f"The smear lasts {transfer_s.times(1e3)} ms, far from frame_transfer_ms.")
    result = CameraResult(
        **dict(response),
        frame_transfer_s=transfer_s,
        linear_limit_counts=limit_counts,
        saturation_counts=bench.saturation_counts,
        shortest_exposure_s=session.shortest_exposure_s,
        flicker=flicker,
        dead_pixels=tuple(np.flatnonzero(dead_pixels(flat)).tolist()),
        exposure_points=tuple(exposure_points),
    )
    reason = (
        f"Photon transfer gives the scale to {result.electrons_per_count.relative:.2%}, and the response is "
        f"linear over {limit_counts / light.range_counts:.0%} of the range."
    )
    return Finding.of(result, reason, warnings)


def _steady_light(session: Session, light: Light) -> tuple[float, Image]:
    """The flicker, and the mean frame."""
    total = np.zeros_like(light.dark)
    means = []
    for _ in session.each("Camera: steadiness of the light", range(_FLICKER_FRAMES)):
        frames = session.lit(1)
        require_unsaturated(frames, session.bench.saturation_counts)
        signal = frames[0] - light.dark
        total += signal
        means.append(mean_of(signal))
    flicker = math.sqrt(np.mean(np.diff(means) ** 2) / 2) / np.mean(means)  # differences leave out the drift
    return float(flicker), total / np.float32(_FLICKER_FRAMES)


def _exposure_sweep(
    session: Session, light: Light, flat: Image
) -> tuple[list[ExposurePoint], list[TransferPoint]]:
    brightest = flat >= np.quantile(flat, 0.995)
    full_s = light.exposure_s * light.range_counts / mean_of(flat[brightest])
    pairs = min(8, math.ceil(_TRANSFER_SAMPLES / flat.size))
    session.expose(0)
    darks = session.dark(4 * pairs)
    dark = mean_frame(darks)
    points = [transfer.dark_point(darks, 1)]
    exposure_points: list[ExposurePoint] = []
    for fill in session.each("Camera: photon transfer", _FILLS):
        exposure_s = session.expose(fill * full_s)
        if exposure_points and exposure_s == exposure_points[-1].exposure_s:
            continue
        frames = session.lit(2 * pairs if fill < _TRANSFER_FILL else 2)
        signal = mean_frame(frames) - dark
        exposure_points.append(
            ExposurePoint(
                exposure_s=exposure_s, mean_signal=mean_of(signal), peak_signal=mean_of(signal[brightest])
            )
        )
        if exposure_points[-1].peak_signal < _TRANSFER_FILL * light.range_counts:
            points.append(transfer.transfer_point(frames, dark, 1))
        session.show_plots([transfer_plot(points), exposure_plot(exposure_points)])
    if sum(point.peak_signal < 0.4 * light.range_counts for point in exposure_points) < 3:
        raise LabError("The beam is too bright to vary the exposure enough. Add a fixed filter.")
    return exposure_points, points


def _require_same_camera(recorded: CameraResponse, points: list[TransferPoint]) -> None:
    now = transfer.electrons_per_count(points)
    then = recorded.electrons_per_count
    if abs(now.value - then.value) > 0.05 * now.value + 3 * math.hypot(now.sigma, then.sigma):
        raise LabError(
            f"The stacks give {then} electrons per count and this camera gives {now}: they are from another "
            "camera or read-out mode."
        )
