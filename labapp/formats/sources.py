"""Frames from a file or from an array, and what an import does to all of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.files import as_path
from labapp.formats.arrays import array_stack
from labapp.formats.frames import open_stack
from labapp.formats.pictures import linearised
from labapp.formats.stack import FrameStack, Selection
from labapp_recon.errors import LabError

Region = tuple[int, int, int, int]  # first row, end row, first column, end column


def as_array(source: Any) -> NDArray[Any] | None:
    """Of an array, a tensor or a list of them. None for anything else."""
    if not (hasattr(source, "__array__") or isinstance(source, list | tuple)):
        return None
    try:
        return np.asarray(source.detach().cpu() if hasattr(source, "detach") else source)
    except (ValueError, TypeError) as error:
        raise LabError(f"These values do not make one array: {error}") from error


@contextmanager
def open_frames(source: object, selection: Selection) -> Iterator[FrameStack]:
    if (array := as_array(source)) is not None:
        stack = array_stack(Path("array"), array, selection)
        stack.require_sides()
        yield linearised(stack, selection.gamma)
        return
    with open_stack(as_path(source, "The frames, unless they are an array,"), selection) as stack:
        yield stack


def cropped(stack: FrameStack, region: Region | None) -> FrameStack:
    if region is None:
        return stack
    top, bottom, left, right = region
    if not (0 <= top < bottom <= stack.shape[0] and 0 <= left < right <= stack.shape[1]):
        raise LabError(f"The region {top}:{bottom},{left}:{right} is not inside frames of {stack.shape}.")
    part = replace(
        stack,
        shape=(bottom - top, right - left),
        read=lambda index: stack.frame(index)[top:bottom, left:right],
    )
    part.require_sides()
    return part


def mean_frame(
    source: object, like: FrameStack, region: Region | None, selection: Selection
) -> NDArray[np.float32] | None:
    if source is None:
        return None
    with open_frames(source, Selection(channel=selection.channel, gamma=selection.gamma)) as stack:
        if stack.shape != like.shape:
            raise LabError(f"{stack.path} has frames of {stack.shape}, but {like.path} has {like.shape}.")
        if any("recorded" not in note for note in set(stack.notes) ^ set(like.notes)):
            raise LabError(f"{stack.path} and {like.path} are stored with different orientations or gammas.")
        return cropped(stack, region).mean()
