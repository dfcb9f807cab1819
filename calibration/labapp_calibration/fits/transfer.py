"""Photon transfer: variance = read noise^2 + F^2 (G / K) x signal, all in counts.

Charge that spreads to a pixel's neighbours takes its shot noise along. Their covariance puts it back.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_calibration.fits.frames import mean_of, peak_of
from labapp_calibration.results import ExposurePoint, Gain, TransferPoint
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_recon.errors import LabError

LINEARITY_TOLERANCE = 0.015
_OUTLIER_SIGMAS = 9.0
_DARK_OUTLIER_SIGMAS = 60.0  # amplified clock-induced charge has a long tail, and belongs to the variance
_FAR_PX = 3
_LEAST_SIDE_PX = 16


def transfer_point(stack: NDArray[Any], offset: NDArray[Any] | float, setting: float) -> TransferPoint:
    """One point from two or more frames. Differences of neighbours cancel fixed patterns and slow drift."""
    pairs = len(stack) // 2
    signal = stack[: 2 * pairs].astype(np.float32) - np.asarray(offset, np.float32)
    first, second = signal[0::2], signal[1::2]
    level = mean_of(signal)
    if pairs == 1 or first[0].size >= 1000:
        # With this many pixels the frames' means show the lamp's flicker rather than their own noise.
        means = signal.mean(axis=(1, 2), dtype=np.float64)
        if means.min() > 0 and means.std() < 0.1 * level:
            signal *= (level / means).astype(np.float32)[:, None, None]
    brightest = max(1.0, peak_of(signal.mean(axis=0)) / level) if level > 0 else 1.0
    return _point(first - second, _OUTLIER_SIGMAS**2 * brightest, setting, level)


def dark_point(stack: NDArray[Any], setting: float) -> TransferPoint:
    pairs = len(stack) // 2
    difference = stack[0 : 2 * pairs : 2].astype(np.float32) - stack[1 : 2 * pairs : 2]
    return _point(difference, _DARK_OUTLIER_SIGMAS**2, setting, 0)


def _point(
    difference: NDArray[np.float32], outlier_ratio: float, setting: float, signal: float
) -> TransferPoint:
    squares = np.square(difference)
    kept = squares.ravel()
    for _ in range(2):  # one cosmic ray can raise the first mean enough to hide a smaller one
        limit = outlier_ratio * mean_of(kept)
        kept = kept[kept <= limit]
    if not kept.any():
        raise LabError("Successive frames are identical: they are saturated, clipped at zero, or copies.")
    covariance = 0.0
    if difference.ndim == 3 and min(difference.shape[1:]) >= _LEAST_SIDE_PX:
        noise = np.where(squares <= limit, difference, 0)
        # What pixels further apart have in common too is a change of the light, or a row's offset.
        for lines in (noise, noise.swapaxes(1, 2)):
            covariance += mean_of(lines[:, :-_FAR_PX] * (lines[:, 1 : 1 - _FAR_PX] - lines[:, _FAR_PX:])) / 2
    return TransferPoint(
        em_gain_setting=setting,
        signal=signal,
        variance=mean_of(kept) / 2,
        samples=kept.size,
        covariance=covariance,
    )


def fit_line(x: Sequence[float], y: Sequence[float], sigma: Sequence[float]) -> tuple[Measurand, Measurand]:
    """Slope and intercept. Points that scatter more than `sigma` says widen the uncertainties to match."""
    weights = 1 / np.asarray(sigma)
    (slope, intercept), covariance = np.polyfit(x, y, 1, w=weights, cov="unscaled")
    misfit = np.sum(((np.asarray(y) - slope * np.asarray(x) - intercept) * weights) ** 2)
    sigmas = np.sqrt(covariance.diagonal() * max(1.0, misfit / max(1, len(x) - 2)))
    return Measurand(value=slope, sigma=sigmas[0]), Measurand(value=intercept, sigma=sigmas[1])


def transfer_slope(points: Sequence[TransferPoint]) -> PositiveMeasurand:
    """F^2 G / K, from points at one gain."""
    slope, _ = fit_line(*_columns(points))
    if slope.value <= 5 * slope.sigma:
        raise LabError(
            f"At gain {points[0].em_gain_setting:g} the noise does not grow with the light, so it gives no "
            "scale. Use more light, short of saturation, and turn off any noise filter in the camera."
        )
    correlation = neighbour_correlation(points)
    return PositiveMeasurand.within(
        slope.value * (1 + correlation.value) ** 2, slope.relative, 2 * correlation.sigma
    )


def neighbour_correlation(points: Sequence[TransferPoint]) -> Measurand:
    """Of the shot noise, down plus across; 0 unless it stands out. It is twice the shares that spread."""
    signals, variances, sigmas = _columns(points)
    slope, _ = fit_line(signals, [point.covariance for point in points], [1.5 * sigma for sigma in sigmas])
    correlation = slope.times(1 / fit_line(signals, variances, sigmas)[0].value)
    return correlation if correlation.value > 3 * correlation.sigma else Measurand(value=0)


def electrons_per_count(points: Sequence[TransferPoint]) -> PositiveMeasurand:
    slope = transfer_slope(points)
    return PositiveMeasurand.within(1 / slope.value, slope.relative, _bend(points))


def _bend(points: Sequence[TransferPoint]) -> float:
    """How far the slope in dim light is from the line's, beyond noise: real sensors are not quite linear."""
    if len(points) < 5:
        return 0.0
    signals, variances, sigmas = _columns(points)
    slope = fit_line(signals, variances, sigmas)[0].value
    (_, dim_slope, _), covariance = np.polyfit(signals, variances, 2, w=1 / np.array(sigmas), cov="unscaled")
    return math.sqrt(max(0.0, (dim_slope - slope) ** 2 - covariance[1, 1])) / slope


def _columns(points: Sequence[TransferPoint]) -> tuple[list[float], list[float], list[float]]:
    return (
        [point.signal for point in points],
        [point.variance for point in points],
        # Uneven light weights the bright pixels, which costs about a third of the samples.
        [point.variance * math.sqrt(3 / point.samples) for point in points],
    )


def unit_gain(offset_counts: float) -> Gain:
    one = PositiveMeasurand(value=1)
    return Gain(
        setting=1, true_gain=one, excess_noise_squared=one, offset_counts=offset_counts, method="no gain"
    )


def gain_by_ratio(
    points: Sequence[TransferPoint], ratio: PositiveMeasurand, scale: Measurand, offset_counts: float
) -> Gain:
    """The gain is the ratio of one light's signals with and without it; the noise then gives F^2."""
    slope = transfer_slope(points)
    excess = slope.value * scale.value / ratio.value
    return Gain(
        setting=points[0].em_gain_setting,
        true_gain=ratio,
        excess_noise_squared=PositiveMeasurand(
            value=excess, sigma=excess * math.hypot(slope.relative, scale.relative, ratio.relative)
        ),
        offset_counts=offset_counts,
        method="ratio of means",
    )


def gain_by_transfer(points: Sequence[TransferPoint], scale: Measurand, offset_counts: float) -> Gain:
    """With no frames of the same light at gain 1, F^2 = 2 - 1 / G has to be assumed."""
    slope = transfer_slope(points)
    gain = max(1.0, (slope.value * scale.value + 1) / 2)
    excess = PositiveMeasurand(value=2 - 1 / gain, sigma=0.05)
    relative = math.hypot(slope.relative, scale.relative, excess.relative)
    return Gain(
        setting=points[0].em_gain_setting,
        true_gain=PositiveMeasurand(value=gain, sigma=gain * relative),
        excess_noise_squared=excess,
        offset_counts=offset_counts,
        method="photon transfer, with the excess noise assumed",
    )


def frame_transfer_time(points: Sequence[ExposurePoint], flicker: float) -> Measurand:
    """The light keeps falling while the frame is shifted out, so signal = rate x (exposure + this)."""
    signals = [point.mean_signal for point in points]
    noise = [max(flicker, 1e-4) * signal for signal in signals]
    rate, intercept = fit_line([point.exposure_s for point in points], signals, noise)
    return Measurand(value=max(0.0, intercept.value / rate.value), sigma=intercept.sigma / rate.value)


def linear_limit(points: Sequence[ExposurePoint], full_scale_counts: float) -> float:
    """The highest signal up to which the brightest pixels follow the line through the lower half."""
    lower = [point for point in points if point.peak_signal < 0.5 * full_scale_counts]
    signals = [point.peak_signal for point in lower]
    rate, intercept = fit_line([point.exposure_s for point in lower], signals, signals)
    limit = 0.0
    for point in sorted(points, key=lambda point: point.exposure_s):
        expected = rate.value * point.exposure_s + intercept.value
        if expected > 0.2 * full_scale_counts and point.peak_signal < (1 - LINEARITY_TOLERANCE) * expected:
            break
        limit = point.peak_signal
    return limit
