"""The aperture-scan layout's own steps: the SLM as a shutter, and its place in the sample's spectrum."""

import math

import numpy as np
from numpy.typing import NDArray

from labapp_calibration.fits import beam
from labapp_calibration.fits import relay as fits
from labapp_calibration.fits.frames import Floats, Image, mean_of
from labapp_calibration.fits.photons import steady_exposure_s
from labapp_calibration.fits.slm import SETTLED_SHARE, settling_time_s
from labapp_calibration.plots import middle_row, settling_plot, transmission_plot
from labapp_calibration.record import Calibration, needed
from labapp_calibration.results import GeometryResult, SlmPoint, SlmResult
from labapp_calibration.steps.patterns import PatternCamera
from labapp_calibration.steps.session import Finding, Session
from labapp_drivers.operator import Action
from labapp_recon.errors import LabError
from labapp_recon.modulation import Modulation
from labapp_recon.pixel_map import PixelMap
from labapp_recon.ptychography.scan.relay import CLOSED, OPEN, Relay

_FILL = 0.3  # the sample is in focus, so nothing is much brighter than the bare beam
_DRIVES = range(15, 256, 15)
_WAITS_S = (0.0, 0.03, 0.06, 0.12, 0.2, 0.3, 0.5, 0.8, 1.3, 2.0, 3.0)
_LEAST_EXTINCTION, _POOR_EXTINCTION = 10.0, 50.0
_GRATING_TURNS_DEG = (27, 63, 117, 153)
_GHOST_SHARE = 0.14  # of the window's side
_TEST_DIAMETER = 15.0  # these two in cycles across the window
_TEST_CENTRES = ((10, 0), (0, -10), (-16, 2), (2, 16), (9, 9), (-6, 1), (-12, 12), (-14, -14))
_LEAST_BARE_OVER_WINDOW = 1.03
_POOR_SHARE, _WORST_SHARE = 0.15, 0.5  # of the test pictures' variance, left unexplained


def measure_extinction(session: Session, record: Calibration) -> Finding:
    bench = session.bench
    shape = session.bench.layout.slm.shape
    camera = PatternCamera(session, record, 0.05, _FILL)
    white = mean_of(camera.picture(np.zeros(shape, np.uint8)))
    points = [SlmPoint(drive=0, phase_rad=0, amplitude=1, sigma=0)]
    for drive in session.each("SLM: transmission", _DRIVES):
        # One unchecked frame first, because a panel that opens with the drive would saturate the camera.
        camera.show(np.full(shape, drive, np.uint8))
        if np.median(session.lit(1)) > 0.7 * bench.saturation_counts:
            raise _shut_at_zero()
        share = mean_of(camera.look(2)) / white
        points.append(SlmPoint(drive=drive, phase_rad=0, amplitude=math.sqrt(max(share, 1e-6)), sigma=0))
        session.show_plots([transmission_plot(points)])
    darkest = min(points, key=lambda point: point.amplitude)
    extinction = darkest.amplitude**-2
    if max(point.amplitude for point in points) > 1.2:
        raise _shut_at_zero()
    if extinction < _LEAST_EXTINCTION:
        raise LabError(
            f"At its darkest the SLM still passes 1 part in {extinction:.2g}. Check that it is on, and turn "
            "the polarisers for the deepest black."
        )
    noise = max(math.sqrt(2) * needed(record.camera, "camera").flicker, SETTLED_SHARE / 4)
    settling = _settling(session, camera, darkest, white, noise)
    result = SlmResult(
        modulation=Modulation(),
        look_up_table=tuple(np.linspace(0, darkest.drive, 256).round().astype(int).tolist()),
        extinction=extinction,
        settling_s=settling_time_s(settling, noise),
        points=tuple(points),
        settling_points=tuple(settling),
    )
    warnings = ["So strong a leak will drown fine detail in its noise."] * (extinction < _POOR_EXTINCTION)
    return Finding.of(
        result, f"Drive {darkest.drive} closes the SLM to 1 part in {extinction:.0f}.", warnings
    )


def _shut_at_zero() -> LabError:
    return LabError(
        "The SLM passes more light as its drive rises. Turn the second polariser until drive 0 is the "
        "brightest, then calibrate again from the first step."
    )


def _settling(
    session: Session, camera: PatternCamera, darkest: SlmPoint, white: float, noise: float
) -> list[tuple[float, float]]:
    """Close and open the panel, and look after a wait."""
    bench = session.bench
    points = list[tuple[float, float]]()
    delay_s = (bench.layout.camera.stale_frames + 0.5) * bench.exposure_s
    for wait_s in session.each("SLM: settling", _WAITS_S):
        if len(points) > 1 and max(share for _, share in points[-2:]) < 4 * noise:
            continue
        left = []
        for drive in (0, darkest.drive):
            camera.show(np.full(bench.layout.slm.shape, drive, np.uint8), wait_s)
            early = mean_of(camera.look(1))
            bench.clock.sleep(camera.settle_s)
            left.append(abs(early - mean_of(camera.look(1))) / white)
        points.append((wait_s + delay_s, max(left)))
        session.show_plots([transmission_plot([]), settling_plot(points)])
    return points


def window_camera(session: Session, record: Calibration) -> PatternCamera:
    """Has the empty holder put in, and lights it."""
    bench = session.bench
    bench.ask(
        Action.PLACE_HOLDER, "Put the sample holder in, or leave it in, with nothing in its square window."
    )
    transfer_s = needed(record.camera, "camera").frame_transfer_s.value
    camera = PatternCamera(session, record, steady_exposure_s(transfer_s, bench.layout.slm.refresh_hz), _FILL)
    camera.settle_s = 2 * needed(record.slm, "slm").settling_s
    return camera


def measure_relay(session: Session, record: Calibration) -> Finding:
    bench = session.bench
    slm = needed(record.slm, "slm")
    nominal = session.bench.layout.relay
    assert nominal is not None and slm.extinction is not None
    camera = window_camera(session, record)
    table = np.array(slm.look_up_table, np.uint8)
    shape = bench.layout.slm.shape

    plain = camera.picture(np.zeros(shape, np.uint8), repeats=2)
    centre_px, side_px, turn_deg = fits.window_in(plain)
    zero_row, zero_column = (_zero_order_px(session, camera, table, axis, plain) for axis in (0, 1))
    gratings = _gratings(nominal, side_px)
    offsets = np.moveaxis(np.indices(shape, np.float32), 0, -1) - np.array(
        [zero_row, zero_column], np.float32
    )
    shifts_px = []
    for grating in session.each("Geometry: gratings", list(gratings)):
        greys = np.where(np.cos(offsets @ np.float32(2 * np.pi * grating)) > 0, OPEN, CLOSED)
        shifts_px.append(fits.ghost_shift_px(plain, camera.picture(table[greys])))
    scale = fits.frequency_scale(gratings, np.array(shifts_px), nominal)
    relay = Relay((zero_row, zero_column), scale, centre_px, side_px, turn_deg, slm.extinction**-0.5)

    panels = [relay.aperture(np.array(centre), _TEST_DIAMETER, shape) for centre in _TEST_CENTRES]
    panels.append(np.full(shape, CLOSED, np.uint8))
    rounds = []
    for number in (1, 2):
        camera.renew_dark()
        rounds.append(
            [camera.picture(table[panel]) for panel in session.each(f"Geometry: leak {number}", panels)]
        )
    pictures = list(zip(*rounds, strict=True))
    bench.ask(Action.REMOVE_HOLDER, "Take the sample holder out of the beam.")
    bare = camera.picture(np.zeros(shape, np.uint8), repeats=2)
    if mean_of(bare) < _LEAST_BARE_OVER_WINDOW * mean_of(plain):
        raise LabError("The holder is still in the beam. Take it out when asked.")
    bare /= mean_of(bare)
    relay, modelled, unexplained = fits.fitted_pupil(relay, plain, bare, panels, pictures)
    if unexplained > _WORST_SHARE:
        raise LabError(
            f"The model explains only {max(0, 1 - unexplained):.0%} of the test apertures' pictures. Focus "
            "the camera on the window, and check that the SLM stands in the Fourier plane."
        )
    result = GeometryResult(
        geometry=session.nominal,
        relay=relay,
        seen_window_px=side_px,
        relay_beam=PixelMap.of(bare, 1e-3),
        unexplained=unexplained,
        share_on_sensor=beam.share_on_sensor(session.nominal),
        pattern_profile=middle_row(np.mean(pictures[1], 0), modelled[1], 1),
    )
    warnings = ["Something that the model lacks, such as stray light, will limit the results."]
    reason = f"The model explains {1 - unexplained:.1%} of the test apertures' pictures."
    return Finding.of(result, reason, warnings * (unexplained > _POOR_SHARE))


def _gratings(nominal: Relay, side_px: float) -> Floats:
    turns = np.radians(_GRATING_TURNS_DEG)
    length = _GHOST_SHARE * side_px * abs(nominal.cycles_per_slm_px[0][0])
    return np.asarray(length * np.column_stack([np.cos(turns), np.sin(turns)]))


def knife_imbalance(
    camera: PatternCamera, table: NDArray[np.uint8], shape: tuple[int, int], axis: int, edge: int
) -> float:
    """The mean counts through the panel before this row or column, less those through the rest."""
    before = np.broadcast_to(np.indices(shape, sparse=True)[axis] < edge, shape)
    means = []
    for side in (before, ~before):
        camera.show(table[np.where(side, OPEN, CLOSED)])
        means.append(mean_of(camera.look(1)))
    return means[0] - means[1]


def _zero_order_px(
    session: Session, camera: PatternCamera, table: NDArray[np.uint8], axis: int, plain: Image
) -> float:
    """A knife edge that passes as much light from either side runs through the zero order."""
    shape = session.bench.layout.slm.shape

    def imbalance(edge: int) -> float:
        return knife_imbalance(camera, table, shape, axis, edge) / mean_of(plain)

    ends = [(edge, imbalance(edge)) for edge in (0, shape[axis])]
    if not ends[0][1] < -0.5 < 0.5 < ends[1][1]:
        raise LabError("The SLM no longer opens and closes as the SLM step found. Check that it is on.")
    for _ in session.each(
        f"Geometry: zero order's {('row', 'column')[axis]}", range(shape[axis].bit_length())
    ):
        if ends[1][0] - ends[0][0] > 1:
            found = imbalance(edge := (ends[0][0] + ends[1][0]) // 2)
            ends[found > 0] = edge, found
    (low, below), (_, above) = ends
    return low - 0.5 + below / (below - above)
