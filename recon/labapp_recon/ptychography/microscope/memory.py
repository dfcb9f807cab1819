"""Refuses a reconstruction that will not fit in memory, before it starts."""

from labapp_recon.memory import require_memory
from labapp_recon.ptychography.microscope.epry import MARGIN_PX
from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.microscope.options import MIN_TILE_PX
from labapp_recon.ptychography.microscope.tiles import spans
from labapp_recon.threads import worker_count


def needed_bytes(microscope: Microscope, tile_px: int, upsampling: int) -> int:
    rows, columns = (spans(side, tile_px) for side in microscope.frame_shape)
    tile_area_px = (rows[0].stop + 2 * MARGIN_PX) * (columns[0].stop + 2 * MARGIN_PX)
    workers = min(worker_count(), len(rows) * len(columns) - 1)
    # The middle tile is held throughout. A worker has one tile in hand, twice over, and another waiting.
    stacks = 4 * microscope.count * tile_area_px * (4 + 3 * workers)
    images = 8 * tile_area_px * upsampling**2 * (3 + 3 * workers)
    strip = 40 * rows[0].stop * microscope.frame_shape[1] * upsampling**2
    return int(stacks + images + strip)


def require_room(microscope: Microscope, tile_px: int, upsampling: int) -> None:
    least_gb = needed_bytes(microscope, MIN_TILE_PX, upsampling) / 1e9
    require_memory(
        needed_bytes(microscope, tile_px, upsampling),
        f"A stack of {microscope.count} frames, in tiles of {tile_px} pixels upsampled {upsampling} times,",
        f"Smaller tiles need as little as {least_gb:.1f} GB; or import a smaller region.",
    )
