"""The uneven illumination of a plane-wave frame that came with no background."""

import math

import numpy as np
from numpy.typing import NDArray

from labapp_recon.geometry import Geometry

_DEGREE = 3
_BLOCKS = 32
_PLAUSIBLE_RAD = 0.5


def broad_illumination(signal: NDArray[np.floating], geometry: Geometry) -> NDArray[np.float32] | None:
    """A smooth surface of mean 1, or None if the specimen could well have caused what unevenness there is.

    Defocus shows a feature as wide as the frame so faintly that a solver would invent radians for it.
    """
    block = max(min(signal.shape) // _BLOCKS, 1)
    rows, columns = (side // block for side in signal.shape)
    means = signal[: rows * block, : columns * block].reshape(rows, block, columns, block).mean((1, 3))
    bases = [np.polynomial.legendre.legvander(np.linspace(-1, 1, side), _DEGREE) for side in signal.shape]
    down, across = (
        basis[block // 2 :: block][:count] for basis, count in zip(bases, means.shape, strict=True)
    )
    kept = np.add.outer(*[np.arange(_DEGREE + 1)] * 2) <= _DEGREE
    terms = np.kron(down, across)[:, kept.ravel()]
    values = means.ravel()
    weights = np.ones(means.size)
    coefficients = np.zeros(kept.shape)
    for _ in range(10):  # towards least absolute deviations, which the specimen's shadow hardly moves
        coefficients[kept] = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        weights = (np.abs(values - terms @ coefficients[kept]) + 1e-3 * values.mean()) ** -0.5
    surface = bases[0] @ coefficients @ bases[1].T
    width_m = max(signal.shape) * geometry.camera_pitch_m
    contrast_per_rad = 2 * math.pi * abs(geometry.fresnel_area_m2) / width_m**2
    if surface.mean() <= 0 or surface.std() / surface.mean() < _PLAUSIBLE_RAD * contrast_per_rad:
        return None
    return np.asarray(surface / surface.mean(), np.float32)
