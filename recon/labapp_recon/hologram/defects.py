"""What a frame tells of the camera that took it: saturation, stuck pixels, a colour mosaic, and noise."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_recon.measurement import Image
from labapp_recon.noise.conditions import Conditions

Mask = NDArray[np.bool_]
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)


def clipped_pixels(frame: NDArray[Any], conditions: Conditions, valid: Mask) -> Mask:
    """Fringes reach their highest value once. If many pixels share it, they have saturated."""
    top = frame[valid].max()
    at_top: Mask = frame >= top
    just_below = valid & ~at_top & (frame >= 0.99 * top)
    if (at_top & valid).sum() > max(3, int(just_below.sum())):
        return at_top
    return np.asarray(frame >= (conditions.noise.saturation_counts if conditions.noise else math.inf))


def stuck_pixels(image: Image, noise: float) -> Mask:
    """Hot or dead: further from all its neighbours than a fringe could take it."""
    highest = ndimage.maximum_filter(image, footprint=_NEIGHBOURS, mode="mirror")
    lowest = ndimage.minimum_filter(image, footprint=_NEIGHBOURS, mode="mirror")
    spread = highest - lowest
    return np.asarray((image > highest + spread + 4 * noise) | (image < lowest - spread / 2 - 4 * noise))


def mosaic_gains(image: Image) -> Image:
    """The response of a sensor whose 2 x 2 pixels have different filters; 1 for any other."""
    rows, columns = image.shape
    cells = image[: rows // 2 * 2, : columns // 2 * 2].reshape(rows // 2, 2, columns // 2, 2)
    means = cells.mean((0, 2), dtype=np.float64)
    error = cells.std((0, 2)).max() / math.sqrt(cells.size / 4)
    if np.ptp(means) < max(6 * error, 0.01 * means.max()):
        return np.ones_like(image)
    gains = np.maximum(means / means.mean(), 1e-3).astype(np.float32)
    return np.tile(gains, (rows // 2 + 1, columns // 2 + 1))[:rows, :columns]


def pixel_sigma(image: Image, where: Mask) -> float:
    """The noise's sigma, from the finest checkerboard component, which diffraction hardly feeds."""
    checker = np.diff(np.diff(image, 2, axis=0), 2, axis=1)[where[1:-1, 1:-1]] / 6
    return float(np.minimum(np.abs(checker), 6 * np.abs(checker).mean()).mean()) * math.sqrt(math.pi / 2)
