"""How bright a frame is, disregarding hot pixels and cosmic rays: whatever is narrower than 3 pixels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from labapp_drivers.protocols import Frame

PATCH_PX = 3
_NEIGHBOURS = [(row, column) for row in range(PATCH_PX) for column in range(PATCH_PX)]


def peak_counts(frame: Frame) -> float:
    """The largest 3 x 3 median, or a little more.

    A hot pixel that leaks into its four neighbours lifts the median too. Its corners give it away: those of
    a focus three pixels wide have more than half of its median.
    """
    candidates = min(frame.size, max(256, frame.size // 100))
    floor = np.partition(frame, -candidates, axis=None)[-candidates]
    rows, columns = np.nonzero(frame > floor)
    padded = np.pad(frame, 1)
    ranked = np.sort([padded[rows + row, columns + column] for row, column in _NEIGHBOURS], axis=0)
    return float(np.minimum(ranked[4], 2.0 * ranked[3]).max(initial=floor))


def without_blemishes(frame: Frame, blemished: NDArray[np.bool_]) -> Frame:
    """Each gets three times the light around it, as the middle of a focus that hid there would have."""
    rows, columns = np.nonzero(blemished)
    around = sliding_window_view(np.pad(frame, 2, mode="reflect"), (5, 5))[rows, columns].reshape(-1, 25)
    filled = frame.copy()
    filled[rows, columns] = np.minimum(3 * np.median(around, axis=1) - 2.0 * frame.min(), 2**16 - 1)
    return filled


def is_saturated(frame: Frame, saturation_counts: float) -> bool:
    """True for a saturated patch of 3 x 3 pixels, or more scattered ones than blemishes account for."""
    level = int(0.98 * saturation_counts)
    if frame.max() < level:
        return False
    full = frame >= level
    if np.count_nonzero(full) > max(100, frame.size // 200):
        return True
    tall = full[:-2] & full[1:-1] & full[2:]
    return bool((tall[:, :-2] & tall[:, 1:-1] & tall[:, 2:]).any())
