"""What dark frames and a flat say of single pixels and of clock-induced charge."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_calibration.fits.frames import Image, Mask, mean_of, peak_of
from labapp_calibration.values import Measurand

_OUTLIER_SIGMAS = 6.0
_VARIANCE_IN_3_SIGMA = 0.9733
_HISTOGRAM_BINS = 150
_LARGEST_EVENT_E = 16.0  # amplified single electrons end here; larger events are cosmic rays


def robust_sigma(values: NDArray[Any]) -> float:
    sample = values.ravel()[:: max(1, values.size // 100_000)]
    low, high = np.quantile(sample, (0.1587, 0.8413))
    return max(float(high - low) / 2, 1e-6)


def core_sigma(values: Image) -> float:
    """The width of the Gaussian core, whatever tail the amplified electrons add."""
    centred = values.ravel() - np.float32(mean_of(values))
    sigma = robust_sigma(centred) + 0.5  # whole counts can make the quantiles meet
    for _ in range(3):
        sigma = math.sqrt(mean_of(np.square(centred[np.abs(centred) < 3 * sigma + 1])) / _VARIANCE_IN_3_SIGMA)
    return sigma


def standing_out(image: Image) -> Image:
    """What single pixels have above the rest, where noise cannot explain it; 0 elsewhere."""
    centred = image - np.median(image[::3, ::3])
    return np.where(centred > _OUTLIER_SIGMAS * (robust_sigma(centred) + 0.5), centred, 0).astype(np.float32)


def histogram_of(samples: Image) -> tuple[tuple[float, int], ...]:
    width = math.ceil(float(np.ptp(samples)) / _HISTOGRAM_BINS + 1e-6)  # whole counts, or bins would alias
    lowest = float(samples.min()) - 0.5
    pixels = np.bincount(((samples - lowest) // width).astype(np.intp))
    return tuple((round(lowest + (index + 0.5) * width, 2), int(count)) for index, count in enumerate(pixels))


def mean_without_rays(stack: NDArray[Any]) -> tuple[Image, float]:
    """The mean of three or more frames and its noise variance.

    A pixel hit by a cosmic ray drops that frame.
    """
    frames = stack.astype(np.float32)
    frames -= frames.mean(axis=(1, 2), keepdims=True, dtype=np.float64).astype(np.float32) - mean_of(stack)
    count = len(frames)
    total = frames.sum(axis=0)
    highest = frames.max(axis=0)
    others = (total - highest) / (count - 1)
    step = frames[0] - frames[1]
    sigma = math.sqrt(mean_of(np.square(step[np.abs(step) < 30 * robust_sigma(step) + 1])) / 2)
    mean = np.where(highest - others > 2 * _OUTLIER_SIGMAS * sigma, others, total / count)
    return mean.astype(np.float32), sigma**2 / count


def fixed_pattern(mean: Image, noise_variance: float) -> Image:
    """The part of a mean frame that will be there next time, about its own mean.

    Subtracting the mean frame itself would add its noise to every measurement. So rows, columns and single
    pixels are each kept in proportion to how far they vary beyond that noise (a Wiener weight).
    """
    centred = mean - np.float32(mean_of(mean))
    limit = _OUTLIER_SIGMAS * max(robust_sigma(centred), math.sqrt(noise_variance))
    bulk = centred.clip(-limit, limit)
    pattern = np.zeros_like(centred)
    for axis in (0, 1):
        lines = bulk.mean(axis=axis, keepdims=True) - np.float32(mean_of(bulk))
        pattern += lines * _wiener_weight(lines, noise_variance / mean.shape[axis])
    rest = centred - pattern
    outliers = np.abs(rest) > limit
    weight = _wiener_weight(rest[~outliers], noise_variance)
    return np.asarray(pattern + np.where(outliers, rest, rest * weight), np.float32)


def _wiener_weight(values: NDArray[Any], noise_variance: float) -> np.float32:
    share = 1 - noise_variance / max(mean_of(np.square(values)), 1e-30)
    return np.float32(share if share > 0.05 + 3 * math.sqrt(2 / values.size) else 0)


def dead_pixels(flat: Image) -> Mask:
    """Pixels that give far less than their well-lit neighbours do."""
    around = ndimage.maximum_filter(flat, 3)
    closed = ndimage.minimum_filter(around, 3)  # fills specks and single columns, and leaves edges alone
    return np.asarray((closed > 0.1 * peak_of(flat)) & (flat < 0.4 * closed))


def dark_samples(frames: Image, counts_per_electron: float) -> Image:
    """Dark pixels about their mean, cosmic rays left out."""
    values = frames.ravel() - np.float32(mean_of(frames))
    values = values[values < _OUTLIER_SIGMAS * robust_sigma(values) + _LARGEST_EVENT_E * counts_per_electron]
    return values - np.float32(mean_of(values))


def electrons_from_skew(samples: Image, counts_per_electron: float, excess_noise_squared: float) -> Measurand:
    """Mean electrons per pixel, from the third cumulant, to which offset and read noise add nothing."""
    cubes = samples * (np.square(samples) - np.float32(3 * mean_of(np.square(samples))))
    per_electron = counts_per_electron**3 * excess_noise_squared * (2 * excess_noise_squared - 1)
    sigma = float(cubes.std(dtype=np.float64)) / math.sqrt(samples.size)
    return Measurand(value=max(0.0, mean_of(cubes)) / per_electron, sigma=sigma / per_electron)
