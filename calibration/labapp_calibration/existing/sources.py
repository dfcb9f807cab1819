"""A table comes as a file or as an array."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError

TableSource = str | os.PathLike[str] | NDArray[Any]


def checked_path(source: object, what: str) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise LabError(f"{what} is a path or a NumPy array, not a {type(source).__name__}.")
    return Path(source)


def checked_array(array: NDArray[Any], row_shape: tuple[int, ...], wanted: str) -> NDArray[np.float64]:
    if not (array.ndim and array.size and array.shape[1:] == row_shape and array.dtype.kind in "uif"):
        raise LabError(f"{wanted}, not {array.shape} of {array.dtype}.")
    if not np.isfinite(array).all():
        raise LabError(f"{wanted}, and every value must be finite.")
    return array.astype(np.float64)
