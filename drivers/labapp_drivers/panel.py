"""Patterns, and their place on the SLM's larger panel."""

import numpy as np
from numpy.typing import ArrayLike

from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Greys
from labapp_recon.errors import LabError


def as_greys(pattern: ArrayLike) -> Greys:
    """A private copy. Floats are refused: they could be greys, fractions or radians."""
    array = np.asarray(pattern)
    if (
        array.ndim != 2
        or array.size == 0
        or array.dtype.kind not in "iu"
        or array.min() < 0
        or array.max() > 255
    ):
        raise LabError("An SLM pattern must be a 2-D array of whole numbers from 0 to 255.")
    return array.astype(np.uint8)


def on_panel(drive: Greys, surround: int, slm: SlmOptions) -> Greys:
    rows, columns = drive.shape
    if not slm.fits(drive.shape):
        raise LabError(
            f"A {rows} x {columns} pattern does not fit on the {slm.shape[0]} x {slm.shape[1]} SLM."
        )
    panel = np.full(slm.shape, surround, np.uint8)
    top, left = slm.corner_for(drive.shape)
    panel[top : top + rows, left : left + columns] = drive
    return panel
