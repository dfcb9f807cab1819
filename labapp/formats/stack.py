"""Frames that another program saved, read one at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.pixel_map import MAX_SIDE_PX

MIN_SIDE_PX = 8


@dataclass(frozen=True)
class Selection:
    """Settles what a file leaves open."""

    dataset: str | None = None  # an array in an HDF5, MATLAB or FITS file, or a pattern of a folder's names
    frame_axis: int | None = None
    channel: int | None = None
    gamma: float | None = None  # light = value ** gamma; overrules what a PNG or JPEG states
    channels_are_frames: bool = False  # in a TIFF that has no other axis


@dataclass(frozen=True)
class FrameStack:
    path: Path
    count: int
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    read: Callable[[int], NDArray[Any]]
    pixel_m: float | None = None  # these five as the file states them
    exposure_s: float | None = None
    em_gain: float | None = None
    offset_counts: float | None = None
    saturation_counts: float | None = None
    notes: tuple[str, ...] = ()  # for the user: what was done to the stored values, or left out
    linked_files: frozenset[str] = frozenset()  # the names of all files of a series that spans several
    simulated_devices: tuple[str, ...] = ()  # as `labapp export` marked them

    def __post_init__(self) -> None:
        if self.dtype.kind not in "uif":
            raise LabError(f"{self.path} holds {self.dtype} values, not camera counts.")
        self.require_sides(1)

    def require_sides(self, least_px: int = MIN_SIDE_PX) -> None:
        if not (self.count and min(self.shape) >= least_px and max(self.shape) <= MAX_SIDE_PX):
            raise LabError(
                f"{self.path} holds {self.count} frames of {self.shape[0]} x {self.shape[1]} pixels; "
                f"there must be at least one, with sides of {MIN_SIDE_PX} to {MAX_SIDE_PX}."
            )

    def frame(self, index: int) -> NDArray[Any]:
        with naming(self.path):
            return np.asarray(self.read(index)).reshape(self.shape)

    def mean(self) -> NDArray[np.float32]:
        total = sum((self.frame(index) for index in range(self.count)), np.zeros(self.shape))
        return (total / self.count).astype(np.float32)


def chosen_channel(path: Path, channels: int, channel: int | None) -> int:
    if channels > 1 and channel is None:
        raise LabError(
            f"{path} has {channels} colours or channels. Choose one with --channel, counted from 0."
        )
    if not 0 <= (channel or 0) < channels:
        raise LabError(f"{path} has {channels} channels, counted from 0; there is no channel {channel}.")
    return channel or 0


def one_colour(path: Path, picture: NDArray[Any], channel: int | None) -> NDArray[Any]:
    """(rows, columns, colours) to (rows, columns). Grey that was saved as colour needs no choice."""
    if channel is None and (picture[..., 1:] == picture[..., :1]).all():
        return picture[..., 0]
    return picture[..., chosen_channel(path, picture.shape[2], channel)]


def upright(picture: NDArray[Any], orientation: int) -> NDArray[Any]:
    """As a viewer shows a picture with this TIFF or EXIF orientation, 1 to 8."""
    if orientation in (3, 4, 6, 7):
        picture = picture[::-1]
    if orientation in (2, 3, 7, 8):
        picture = picture[:, ::-1]
    return picture.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else picture


def upright_shape(rows: int, columns: int, orientation: int) -> tuple[int, int]:
    return (columns, rows) if orientation in (5, 6, 7, 8) else (rows, columns)


def stated(value: Any, unit: float = 1.0) -> float | None:
    """A header's value in SI units. Programs write 0, or words, for what they do not know."""
    try:
        return number * unit if 0 < (number := float(value)) < math.inf else None
    except TypeError, ValueError:
        return None


def full_scale(bits: Any) -> float | None:
    depth = stated(bits)
    return 2**depth - 1 if depth and depth <= 32 else None


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except LabError:
        raise
    except Exception as error:  # decoders raise all kinds
        raise LabError(f"{path} cannot be read; it may be damaged: {error}") from error
