"""Frames that another program saved, read one at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.geometry import MAX_SIDE_PX


@dataclass(frozen=True)
class Selection:
    """Settles what a file leaves open."""

    dataset: str | None = None  # an array in an HDF5 or MATLAB file
    frame_axis: int | None = None
    channel: int | None = None


@dataclass(frozen=True)
class FrameStack:
    path: Path
    count: int
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    read: Callable[[int], NDArray[Any]]
    pixel_m: float | None = None  # these three as the file states them
    exposure_s: float | None = None
    em_gain: float | None = None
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
        with naming(self.path):
            return np.asarray(self.read(index)).reshape(self.shape)

    def mean(self) -> NDArray[np.float32]:
        total = sum((self.frame(index) for index in range(self.count)), np.zeros(self.shape))
        return (total / self.count).astype(np.float32)


def chosen_channel(path: Path, channels: int, selection: Selection) -> int:
    if channels > 1 and selection.channel is None:
        raise LabError(
            f"{path} has {channels} colours or channels. Choose one with --channel, counted from 0."
        )
    if not 0 <= (selection.channel or 0) < channels:
        raise LabError(
            f"{path} has {channels} channels, counted from 0; there is no channel {selection.channel}."
        )
    return selection.channel or 0


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except LabError:
        raise
    except Exception as error:  # decoders raise all kinds
        raise LabError(f"{path} cannot be read; it may be damaged: {error}") from error
