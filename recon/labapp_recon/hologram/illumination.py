"""Where the light falls, and how evenly."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_recon.hologram.defects import Mask
from labapp_recon.measurement import Image

_BLOCKS = 32


class Outline(NamedTuple):
    lit: Mask
    inside: Mask  # clear of the edge's fringes
    darkest: Mask

    def floor(self, image: NDArray[Any]) -> float:
        """The level where there is no light."""
        return float(np.nanmedian(image[self.darkest]))


def beam_outline(image: Image, fresnel_px: float) -> Outline | None:
    """Of a beam that has a dark surround, or None if the light fills the frame."""
    block = max(min(image.shape) // 128, 1)
    small = ndimage.gaussian_filter(
        _block_means(np.nan_to_num(image), block), np.clip(fresnel_px / block / 2, 1.5, 4)
    )
    floor, top = np.percentile(small, [2, 98])
    bright = np.median(small[small >= (floor + top) / 2])
    dark = small < floor + 0.3 * (bright - floor)
    labels, _ = ndimage.label(dark)
    rim = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    surround = np.isin(labels, rim[rim > 0])
    level = surround & (small < floor + 0.06 * (bright - floor))
    if floor > 0.35 * bright or level.mean() < 0.06 or level.sum() < 0.4 * surround.sum():
        return None
    depth = ndimage.distance_transform_edt(~surround)
    inside = depth > min(fresnel_px / block + 2, depth.max() / 2)
    rows, columns = (
        np.minimum(np.arange(side) // block, count - 1)
        for side, count in zip(image.shape, small.shape, strict=True)
    )
    darkest = small <= np.percentile(small[level], 30)
    return Outline(*(mask[np.ix_(rows, columns)] for mask in (~surround, inside, darkest)))


def smooth_illumination(image: Image, inside: Mask) -> Image:
    """The exponential of a polynomial that follows the bare beam, and that shadows hardly move."""
    block = max(min(image.shape) // _BLOCKS, 1)
    means = _block_means(image, block)
    used = _block_means(inside, block).ravel() >= min(0.99, float(_block_means(inside, block).max()))
    bases = [np.polynomial.legendre.legvander(np.linspace(-1, 1, side), 2) for side in image.shape]
    down, across = (
        basis[block // 2 :: block][:count] for basis, count in zip(bases, means.shape, strict=True)
    )
    kept = np.add.outer(*[np.arange(3)] * 2) <= 2
    terms = np.kron(down, across)[:, kept.ravel()][used]
    values = np.log(np.maximum(means.ravel()[used], 0.02 * np.abs(means).mean()))
    weights = np.ones(values.size)
    coefficients = np.zeros(kept.shape)
    for _ in range(10):  # towards least absolute deviations
        coefficients[kept] = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        weights = (np.abs(values - terms @ coefficients[kept]) + 3e-3) ** -0.5
    fitted = terms @ coefficients[kept]
    surface = (bases[0] @ coefficients @ bases[1].T).clip(fitted.min() - 0.3, fitted.max() + 0.3)
    return np.asarray(np.exp(surface), np.float32)


def _block_means(image: NDArray[Any], block: int) -> NDArray[np.floating]:
    rows, columns = (side // block for side in image.shape)
    return np.asarray(
        image[: rows * block, : columns * block].reshape(rows, block, columns, block).mean((1, 3))
    )
