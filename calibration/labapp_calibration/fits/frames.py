"""Small operations on frames that several fits share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_PEAK_QUANTILE = 0.999  # leaves out hot pixels and cosmic rays


def binned(image: NDArray[Any], factor: int) -> Image:
    """Means of `factor` x `factor` blocks; rows and columns left over are dropped."""
    rows, columns = (side // factor * factor for side in image.shape)
    strips = sum(image[start:rows:factor, :columns].astype(np.float32) for start in range(factor))
    blocks = sum(np.asarray(strips)[:, start::factor] for start in range(factor))
    return np.asarray(blocks / np.float32(factor**2), np.float32)


def binned_positions(count: int, factor: int) -> Floats:
    """Where the blocks of `binned` lie, in pixels from the sensor's centre."""
    return np.arange(count // factor, dtype=np.float64) * factor + (factor - count) / 2


def mean_of(image: NDArray[Any]) -> float:
    return float(image.mean(dtype=np.float64))


def peak_of(image: NDArray[Any]) -> float:
    """The level of the brightest part."""
    step = max(1, min(image.shape) // 250)
    return float(np.quantile(image[::step, ::step], _PEAK_QUANTILE))


def without_smear(image: Image, smear_fraction: float) -> Image:
    smear = image.mean(axis=0) * np.float32(smear_fraction / (1 + smear_fraction))
    return np.asarray(image - smear, np.float32)


def regress(target: NDArray[Any], regressors: Sequence[NDArray[Any]]) -> tuple[Floats, Floats, float]:
    """Least squares over the pixels: the coefficients, their standard errors and the RMS residual."""
    design = np.stack([regressor.ravel() for regressor in regressors], dtype=np.float64)
    gram = design @ design.T
    norms = np.sqrt(gram.diagonal()) + 1e-300
    inverse = np.linalg.pinv(gram / np.outer(norms, norms), hermitian=True) / np.outer(norms, norms)
    coefficients = inverse @ (design @ target.ravel())
    residual = float(np.sqrt(np.mean((target.ravel() - coefficients @ design) ** 2)))
    return coefficients, residual * np.sqrt(inverse.diagonal()), residual
