"""Reads frames that other programs saved, one at a time. A file is known by its content."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from recon.errors import LabError
from recon.geometry import MAX_SIDE_PX

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NPY_START = b"\x93NUM"


@dataclass(frozen=True)
class FrameStack:
    path: Path
    count: int
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    read: Callable[[int], NDArray[Any]]
    simulated_devices: tuple[str, ...] = ()  # as `labapp export` marked them

    def __post_init__(self) -> None:
        if self.dtype.kind not in "uif":
            raise LabError(f"{self.path} holds {self.dtype} values, not camera counts.")
        if not (self.count and min(self.shape) >= 8 and max(self.shape) <= MAX_SIDE_PX):
            raise LabError(
                f"{self.path} holds {self.count} frames of {self.shape[0]} x {self.shape[1]} pixels; "
                f"there must be at least one, with sides of 8 to {MAX_SIDE_PX}."
            )

    def frame(self, index: int) -> NDArray[Any]:
        with _naming(self.path):
            return np.asarray(self.read(index)).reshape(self.shape)

    def mean(self) -> NDArray[np.float32]:
        total = sum((self.frame(index) for index in range(self.count)), np.zeros(self.shape))
        return (total / self.count).astype(np.float32)


@contextmanager
def open_stack(path: Path) -> Iterator[FrameStack]:
    with path.open("rb") as stream:
        start = stream.read(4)
    if start == _NPY_START:
        with _naming(path):
            array = np.load(path, mmap_mode="r")
        if array.ndim not in (2, 3):
            raise LabError(
                f"{path} has shape {array.shape}; save (rows, columns) or (frames, rows, columns)."
            )
        frames = array[None] if array.ndim == 2 else array
        yield FrameStack(path, len(frames), frames.shape[1:], frames.dtype, frames.__getitem__)
    elif start in _TIFF_STARTS:
        with _naming(path):
            tiff = tifffile.TiffFile(path)
        with tiff:
            with _naming(path):
                stack = _tiff_stack(path, tiff)
            yield stack
    else:
        raise LabError(f"{path} is neither a TIFF nor an .npy file.")


def _tiff_stack(path: Path, tiff: tifffile.TiffFile) -> FrameStack:
    """Every plane of every series, in the order of the file's own axes."""
    first = tiff.series[0]
    shape = first.sizes["height"], first.sizes["width"]
    for series in tiff.series:
        if not series.axes.endswith("YX") or "C" in series.axes:
            raise LabError(
                f"{path} has colours or channels (axes {series.axes}). Save one channel as a grey stack."
            )
        if (series.shape[-2:], series.dtype) != (shape, first.dtype):
            raise LabError(f"{path} holds images of different sizes or types.")
    counts = [math.prod(series.shape[:-2]) for series in tiff.series]
    starts = np.cumsum([0, *counts])

    def read(index: int) -> NDArray[Any]:
        number = int(np.searchsorted(starts, index, "right")) - 1
        series, plane = tiff.series[number], index - int(starts[number])
        if series.dataoffset is not None:  # also ImageJ's large stacks, which list only their first page
            offset = series.dataoffset + plane * math.prod(shape) * series.dtype.itemsize
            return tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, math.prod(shape), offset)
        planes_in_page = counts[number] // len(series)
        page = series[plane // planes_in_page]
        if page is None:
            raise ValueError(f"frame {index} is missing")
        return np.asarray(page.asarray().reshape(-1, *shape)[plane % planes_in_page])

    mark = re.search(r'Name="SIMULATED \(([\w, -]+)\)', tiff.ome_metadata or "")
    simulated_devices = tuple(mark[1].split(", ")) if mark else ()
    return FrameStack(path, sum(counts), shape, first.dtype, read, simulated_devices)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except LabError:
        raise
    except Exception as error:  # decoders raise all kinds
        raise LabError(f"{path} cannot be read; it may be damaged: {error}") from error
