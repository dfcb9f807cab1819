"""Frames kept as an array: .npy, MATLAB, or any HDF5 file."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from labapp.formats.stack import FrameStack, Selection, chosen_channel
from labapp_recon.errors import LabError

MAX_MAT_VALUES = 2**29  # older MATLAB files can only be read whole
_MAX_LISTED = 20


def array_stack(path: Path, array: Any, selection: Selection, from_matlab: bool = False) -> FrameStack:
    """The frames run along the first axis, or in MATLAB the last, unless the shape speaks against that."""
    shape = tuple(array.shape)
    frame_axis = selection.frame_axis
    picked = _picked_colour(path, shape, selection)
    axes = [axis for axis, side in enumerate(shape) if side > 1 and axis not in picked]
    if len(axes) not in (2, 3):
        raise LabError(
            f"{path} has shape {shape}; frames need rows, columns and at most one more axis. "
            "Of three or four colours, choose one with --channel."
        )
    if len(axes) == 3 and frame_axis is None:
        first, middle, last = (shape[axis] for axis in (axes[::-1] if from_matlab else axes))
        if first == middle != last or last < 8 <= first:
            raise LabError(
                f"{path} has shape {shape}, so it is not clear along which axis the frames run. "
                "Name it with --frame-axis, or a colour with --channel, counted from 0."
            )
        frame_axis = axes[-1] if from_matlab else axes[0]
    if frame_axis is not None and not -len(shape) <= frame_axis < len(shape):
        raise LabError(f"{path} has shape {shape}; there is no axis {frame_axis}.")
    along = None if frame_axis is None else frame_axis % len(shape)
    sides = [shape[axis] for axis in axes if axis != along]
    if len(sides) != 2:
        raise LabError(f"{path} has shape {shape}; without axis {frame_axis}, that is not rows and columns.")

    def read(index: int) -> Any:
        return array[
            tuple(index if axis == along else picked.get(axis, slice(None)) for axis in range(len(shape)))
        ]

    return FrameStack(path, 1 if along is None else shape[along], (sides[0], sides[1]), array.dtype, read)


def _picked_colour(path: Path, shape: tuple[int, ...], selection: Selection) -> dict[int, int]:
    """The index along the colours' axis, by axis. Only a chosen channel makes an axis one of colours."""
    if selection.channel is None:
        return {}
    frames = selection.frame_axis
    colours = [
        axis for axis, side in enumerate(shape) if side in (3, 4) and frames not in (axis, axis - len(shape))
    ]
    if len(colours) > 1:
        raise LabError(f"{path} has shape {shape}; tell the frames from the colours with --frame-axis.")
    channel = chosen_channel(path, shape[colours[0]] if colours else 1, selection.channel)
    return dict.fromkeys(colours, channel)


def mat_stack(path: Path, selection: Selection) -> FrameStack:
    from scipy.io import loadmat, whosmat

    shapes = {name: shape for name, shape, kind in whosmat(path) if kind not in ("char", "cell", "struct")}
    name = chosen_array(path, shapes, selection.dataset)
    if math.prod(shapes[name]) > MAX_MAT_VALUES:
        raise LabError(f"{name} in {path} has more than {MAX_MAT_VALUES:,} values. Save it with -v7.3.")
    return array_stack(path, loadmat(path, variable_names=[name])[name], selection, from_matlab=True)


def hdf5_stack(path: Path, file: h5py.File, selection: Selection) -> FrameStack:
    if "labapp" in file.attrs:
        raise LabError(f"{path} is already a labapp {file.attrs['labapp']}; it needs no import.")
    shapes: dict[str, tuple[int, ...]] = {}
    file.visititems(
        lambda name, item: shapes.update({name: item.shape or ()} if hasattr(item, "shape") else {})
    )
    array = file[chosen_array(path, shapes, selection.dataset and selection.dataset.strip("/"))]
    if "MATLAB_class" not in array.attrs:
        return array_stack(path, array, selection)
    # MATLAB stores its axes in reverse.
    frame_axis = None if selection.frame_axis is None else -1 - selection.frame_axis
    stack = array_stack(path, array, replace(selection, frame_axis=frame_axis))
    return replace(stack, shape=stack.shape[::-1], read=lambda index: np.transpose(stack.frame(index)))


def chosen_array(path: Path, shapes: Mapping[str, tuple[int, ...]], wanted: str | None) -> str:
    pictures = [name for name, shape in shapes.items() if sum(side >= 8 for side in shape) >= 2]
    if wanted is not None and wanted in shapes:
        return wanted
    if wanted is None and len(pictures) == 1:
        return pictures[0]
    if not pictures:
        raise LabError(f"{path} holds no array of pictures.")
    problem = "holds several arrays" if wanted is None else f"has no array {wanted!r}"
    listed = ", ".join(f"{name} {shapes[name]}" for name in pictures[:_MAX_LISTED])
    raise LabError(f"{path} {problem}. Choose with --dataset from: {listed}.")
