"""Writes OME-TIFF, one plane at a time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from labapp.files import require_space
from labapp.storage.nexus import Origin


def write_ome(
    path: Path,
    planes: Iterator[NDArray[Any]],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    channels: Sequence[str],
    origin: Origin,
    pitch_m: float | None,
    depths_m: Sequence[float] = (),
) -> None:
    """`shape` is (times or depths, channels, rows, columns). With no `pitch_m` it has no physical size."""
    size_bytes = math.prod(shape) * dtype.itemsize
    require_space(path, size_bytes)
    sizes: dict[str, Any] = (
        {} if pitch_m is None else dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), pitch_m * 1e6)
    )
    if depths_m:
        depths_um = np.repeat(depths_m, len(channels)) * 1e6
        sizes |= {
            "axes": "ZCYX",
            "Plane": {"PositionZ": depths_um.tolist(), "PositionZUnit": ["µm"] * len(depths_um)},
        }
    tifffile.imwrite(
        path,
        planes,
        shape=shape,
        dtype=dtype,
        ome=True,
        bigtiff=size_bytes > 2**32 - 2**27,
        photometric="minisblack",
        resolution=None if pitch_m is None else (0.01 / pitch_m,) * 2,
        resolutionunit=None if pitch_m is None else "CENTIMETER",
        metadata={"axes": "TCYX", "Name": f"{origin}: {channels[0]}", "Channel": {"Name": list(channels)}}
        | sizes,
    )
