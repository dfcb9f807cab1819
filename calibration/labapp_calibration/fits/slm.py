"""From the SLM's measured response to a look-up table, and its settling time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from labapp_calibration.results import SlmPoint
from labapp_recon.errors import LabError
from labapp_recon.modulation import Modulation

SETTLED_SHARE = 0.005
LEAST_DEPTH_RAD = 0.3
_AMPLITUDE_KNOTS = 33
_TOLERATED_DIP_RAD = 0.02


def unwrapped_points(
    drives: Sequence[int], transmittances: Sequence[tuple[complex, float]]
) -> list[SlmPoint]:
    """Drive 0 is the reference, and the first point."""
    phases = np.unwrap([0.0, *(np.angle(value) for value, _ in transmittances)])[1:]
    points = [SlmPoint(drive=0, phase_rad=0, amplitude=1, sigma=0)]
    for drive, phase, (value, sigma) in zip(drives, phases, transmittances, strict=True):
        points.append(SlmPoint(drive=drive, phase_rad=phase, amplitude=abs(value), sigma=sigma))
    return points


def look_up_table(points: Sequence[SlmPoint]) -> tuple[tuple[int, ...], Modulation, float]:
    """The drive for each grey that makes the phase rise evenly to pi, what is left to model, and the depth.

    A panel that is less than pi deep is used over the depth it has.
    """
    knots = [point.drive for point in points]
    phase = CubicSpline(knots, [point.phase_rad for point in points])(np.arange(256))
    amplitude = CubicSpline(knots, [point.amplitude for point in points])(np.arange(256))
    drives = max(
        _rising_run(phase, np.arange(256)),
        _rising_run(phase, np.arange(256)[::-1]),
        key=lambda run: np.ptp(phase[run]),
    )
    phase, amplitude = phase[drives] - phase[drives[0]], amplitude[drives] / amplitude[drives[0]]
    depth_rad = float(phase.max())
    if depth_rad < LEAST_DEPTH_RAD:
        raise LabError(
            f"The SLM changes the phase by only {depth_rad:.2f} rad. Turn its polarisers to the "
            "phase-mostly setting."
        )
    range_rad = min(depth_rad, math.pi)
    nearest = np.abs(phase - np.linspace(0, range_rad, 256)[:, None]).argmin(axis=1)
    amplitudes = np.interp(
        np.linspace(0, range_rad, _AMPLITUDE_KNOTS), np.maximum.accumulate(phase), amplitude
    )
    amplitudes[0] = 1.0
    return tuple(drives[nearest].tolist()), Modulation(range_rad, tuple(amplitudes.tolist())), depth_rad


def _rising_run(phase: np.ndarray, drives: np.ndarray) -> np.ndarray:
    """The stretch of `drives` over which the phase rises furthest without falling back."""
    best = (0, 0)
    start = 0
    top = 0
    along = phase[drives]
    for index, value in enumerate(along):
        if value > along[top]:
            top = index
        elif value < along[top] - _TOLERATED_DIP_RAD:
            start = top = index
        if along[top] - along[start] > along[best[1]] - along[best[0]]:
            best = (start, top)
    return drives[best[0] : best[1] + 1]


def settling_time_s(points: Sequence[tuple[float, float]], noise: float) -> float:
    """The wait after which less than `SETTLED_SHARE` of a step remains.

    Points are (wait, share), in order.
    """
    threshold = max(SETTLED_SHARE, 4 * noise)
    unsettled = [index for index, (_, share) in enumerate(points) if share > threshold]
    if not unsettled:
        return points[0][0]
    last = unsettled[-1]
    if last == len(points) - 1:
        raise LabError(f"The SLM is still changing {points[-1][0]:g} s after a new pattern, or it flickers.")
    (early_s, early), (late_s, late) = points[last], points[last + 1]
    # Exponential between the two points. Noise can only raise the later one, and with it the answer.
    late = max(late, noise, 1e-9)
    return early_s + (late_s - early_s) * min(1.0, math.log(early / SETTLED_SHARE) / math.log(early / late))
