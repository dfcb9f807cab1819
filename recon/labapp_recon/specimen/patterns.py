"""The SLM as a code: random blocks of 0 and pi, which make any phase show in the frames."""

import math

import numpy as np
from numpy.typing import NDArray

from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation

_BLOCKS = (0.25, 0.75)  # the smallest and the largest, in Fresnel lengths
_SMALLEST_BLOCK_PX = 2


def coded_patterns(count: int, geometry: Geometry, modulation: Modulation) -> NDArray[np.uint8]:
    """(count, rows, columns) greys. A single pattern is blank."""
    patterns = np.zeros((count, *geometry.object_shape), np.uint8)
    if count == 1:
        return patterns
    grey = min(round(255 * math.pi / modulation.phase_range_rad), 255)
    rng = np.random.default_rng(0)
    blocks_px = np.geomspace(*_BLOCKS, count) * geometry.fresnel_length_px
    for pattern, block_px in zip(patterns, blocks_px.clip(_SMALLEST_BLOCK_PX), strict=True):
        rows, columns = ((np.arange(side) / block_px + rng.random()).astype(int) for side in pattern.shape)
        pattern[:] = grey * rng.integers(0, 2, (rows[-1] + 1, columns[-1] + 1))[np.ix_(rows, columns)]
    return patterns
