"""Refuses a reconstruction that will not fit in memory, before it starts."""

import os

import psutil

from labapp_recon.errors import LabError
from labapp_recon.ptychography.microscope.epry import MARGIN_PX
from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.microscope.options import MIN_TILE_PX
from labapp_recon.ptychography.microscope.tiles import spans

_MOST_WORKERS = 8


def needed_bytes(microscope: Microscope, tile_px: int, upsampling: int) -> int:
    rows, columns = (spans(side, tile_px) for side in microscope.frame_shape)
    tile_area_px = (rows[0].stop + 2 * MARGIN_PX) * (columns[0].stop + 2 * MARGIN_PX)
    workers = min(os.cpu_count() or 1, _MOST_WORKERS, len(rows) * len(columns) - 1)
    # The middle tile is held throughout. A worker has one tile in hand, twice over, and another waiting.
    stacks = 4 * microscope.count * tile_area_px * (4 + 3 * workers)
    images = 8 * tile_area_px * upsampling**2 * (3 + 3 * workers)
    strip = 40 * rows[0].stop * microscope.frame_shape[1] * upsampling**2
    return int(stacks + images + strip)


def require_memory(microscope: Microscope, tile_px: int, upsampling: int) -> None:
    free = psutil.virtual_memory().available
    if (needed := needed_bytes(microscope, tile_px, upsampling)) <= free:
        return
    smaller = range(tile_px // MIN_TILE_PX * MIN_TILE_PX, 0, -MIN_TILE_PX)
    fitting_px = next((side for side in smaller if needed_bytes(microscope, side, upsampling) <= free), None)
    remedy = (
        f"Tiles of {fitting_px} pixels would fit."
        if fitting_px
        else "Import a smaller region, or lower the upsampling."
    )
    raise LabError(
        f"{microscope.count} frames in tiles of {tile_px} pixels, at {upsampling} times the sampling, need "
        f"about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free. {remedy}"
    )
