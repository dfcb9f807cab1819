"""Cuts a field into overlapping tiles, and joins their images a strip at a time."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.scan.forward import Fields, Floats

OVERLAP_PX = 32
_UNUSED_PX = 8  # at a tile's edge, where light from outside it spoils the image

Region = tuple[slice, slice]


def spans(side_px: int, tile_px: int) -> list[slice]:
    """Equally long, as short as can be, evenly spread, and overlapping by at least `OVERLAP_PX`."""
    if side_px <= tile_px:
        return [slice(0, side_px)]
    count = math.ceil((side_px - OVERLAP_PX) / (tile_px - OVERLAP_PX))
    length_px = math.ceil((side_px - OVERLAP_PX) / count) + OVERLAP_PX
    starts = np.linspace(0, side_px - length_px, count).round().astype(int).tolist()
    return [slice(start, start + length_px) for start in starts]


def _feather(span: slice, side_px: int, upsampling: int) -> Floats:
    positions = np.arange(span.start * upsampling, span.stop * upsampling) / upsampling
    first = span.start or -math.inf  # the picture's own edges are not feathered
    last = span.stop if span.stop < side_px else math.inf
    depth: NDArray[np.float64] = np.minimum(positions - float(first), float(last) - positions)
    share: NDArray[np.float64] = np.clip((depth - _UNUSED_PX) / (OVERLAP_PX - 2 * _UNUSED_PX), 0, 1)
    return np.asarray(np.sin(np.pi / 2 * share) ** 2, np.float32)


def stitched(
    rows: list[slice], columns: list[slice], upsampling: int, images: Iterator[Fields]
) -> Iterator[tuple[int, Fields]]:
    """Yields finished rows of the image, with the number of the first. `images` runs row by row.

    A tile's phase has no zero of its own, so each is turned to agree with what is already there.
    """
    shape = (rows[0].stop * upsampling, columns[-1].stop * upsampling)
    total, weight = np.zeros(shape, np.complex64), np.zeros(shape, np.float32)
    for strip, following in zip(rows, [*(span.start for span in rows[1:]), rows[-1].stop], strict=True):
        down = _feather(strip, rows[-1].stop, upsampling)
        for span, image in zip(columns, images, strict=False):
            place = np.s_[:, span.start * upsampling : span.stop * upsampling]
            share = np.outer(down, _feather(span, columns[-1].stop, upsampling))
            weighted = image * share
            total[place] += weighted * np.complex64(np.exp(1j * np.angle(np.vdot(weighted, total[place]))))
            weight[place] += share
        done = (following - strip.start) * upsampling
        yield strip.start * upsampling, np.asarray(total[:done] / weight[:done], np.complex64)
        total, weight = (np.pad(part[done:], ((0, done), (0, 0))) for part in (total, weight))
