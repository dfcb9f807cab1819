"""Finds a usable light on a bench of which nothing is known yet, and rules out room light."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labapp_calibration.fits.dark import robust_sigma
from labapp_calibration.fits.frames import Image, binned, mean_of, peak_of
from labapp_calibration.readiness import no_light_error, room_light_error
from labapp_calibration.references import Stack
from labapp_calibration.steps.session import Session, mean_frame
from labapp_drivers.operator import Action
from labapp_recon.errors import LabError

LONGEST_EXPOSURE_S = 2.0
_TRIES = 12
_LARGEST_STEP = 100.0  # of the light, from one try to the next
_NEAR_ENOUGH = 1.5
_SUSPECT_COUNTS_PER_S = 3.0
_STRAY_EXPOSURE_S = 1.0


@dataclass(frozen=True)
class Light:
    """The bare beam at gain 1, as `find_light` left it."""

    density: float
    exposure_s: float
    peak_counts: float  # above the offset
    range_counts: float  # from the offset to saturation
    dark: Image

    @property
    def peak_per_s(self) -> float:
        return self.peak_counts / self.exposure_s


def find_light(session: Session, exposure_s: float, fill: float) -> Light:
    """Bring the bare beam's peak near `fill` of the range: by the filters, and then by the exposure."""
    bench = session.bench
    bench.set_em_gain(1)
    session.blank()
    shortest_s = session.shortest_exposure_s
    exposure_s = session.expose(exposure_s)
    dark = mean_frame(session.dark(2))
    range_counts = bench.saturation_counts - mean_of(dark)
    if range_counts < 0.3 * bench.saturation_counts:
        raise room_light_error("enough to fill most of its range")
    density = bench.filters.density(bench.filter_position)
    for _ in range(_TRIES):
        frame = session.lit(1)[0]
        peak_counts = _peak_counts(frame - dark)
        saturated = peak_of(frame) >= 0.95 * bench.saturation_counts
        excess = _LARGEST_STEP if saturated else max(peak_counts / (fill * range_counts), 1 / _LARGEST_STEP)
        if 1 / _NEAR_ENOUGH < excess < _NEAR_ENOUGH:
            break
        wanted = bench.filters.density(bench.filters.position_for(density + math.log10(excess)))
        # Only a move that helps, or a wheel would go to and fro between two slots.
        if abs(math.log10(excess) + density - wanted) < abs(math.log10(excess)) - 0.05:
            density = session.set_density(wanted)
            continue
        before_s = exposure_s
        exposure_s = session.expose(min(max(exposure_s / excess, shortest_s), LONGEST_EXPOSURE_S))
        if math.isclose(exposure_s, before_s, rel_tol=0.01):
            break
        dark = mean_frame(session.dark(2))
    if saturated or peak_counts > 2 * _NEAR_ENOUGH * fill * range_counts > 0.3 * range_counts:
        raise LabError(
            "The beam saturates the camera, or nearly, at the darkest filter and the shortest exposure. "
            "Add a fixed filter, and list it in the bench file."
        )
    if peak_counts < 0.1 * fill * range_counts:
        raise no_light_error(bench)
    return Light(density, exposure_s, peak_counts, range_counts, dark)


def _peak_counts(signal: Image) -> float:
    """Blocks average the noise down, and the quantile leaves out those with a hot pixel."""
    return float(np.quantile(binned(signal, 2), 0.995))


def require_unsaturated(frames: Stack, limit_counts: float) -> None:
    if np.mean(frames >= limit_counts) > 0.002:
        raise LabError(
            "The camera saturated: the light grew during the step, or room light came on. "
            "Let the laser warm up, keep the enclosure shut, and try again."
        )


def require_dark_room(session: Session) -> None:
    """A quick look without gain, which also protects the register from what it finds."""
    session.bench.set_em_gain(1)
    rate = _dark_counts_per_s(session)
    if rate > _SUSPECT_COUNTS_PER_S:
        stray = rate - with_camera_covered(session, _dark_counts_per_s)
        if stray > max(0.5 * _SUSPECT_COUNTS_PER_S, 0.2 * rate):
            raise room_light_error(f"{stray:.3g} counts per pixel and second")


def with_camera_covered[Result](session: Session, measure: Callable[[Session], Result]) -> Result:
    """Only a cap tells room light from the sensor's own dark current."""
    bench = session.bench
    bench.ask(Action.COVER_CAMERA, "The camera sees something in the dark. Cap it, without moving it.")
    result = measure(session)
    bench.ask(Action.UNCOVER_CAMERA, "Take the cap off the camera.")
    return result


def _dark_counts_per_s(session: Session) -> float:
    short_s = session.expose(0)
    short = session.dark(1)[0].astype(np.float32)
    span_s = session.expose(_STRAY_EXPOSURE_S) - short_s
    long = session.dark(1)[0]
    if np.median(long[::4, ::4]) >= 0.95 * session.bench.saturation_counts:
        return session.bench.saturation_counts / span_s
    gained = long - short
    ceiling = np.median(gained[::4, ::4]) + 6 * robust_sigma(gained) + 1  # leaves out hot pixels
    return mean_of(np.minimum(gained, ceiling)) / span_s
