"""Opens frames that other programs saved. A file is known by its content."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tifffile
from numpy.typing import NDArray

from labapp.formats.arrays import array_stack, hdf5_stack, mat_stack
from labapp.formats.objects import image_names
from labapp.formats.stack import FrameStack, Selection, chosen_channel, naming
from labapp.formats.tiff import refusing_damage, tiff_stack
from labapp_recon.errors import LabError

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@contextmanager
def open_stack(path: Path, selection: Selection | None = None) -> Iterator[FrameStack]:
    """TIFF, PNG, .npy, MATLAB or HDF5, or a folder of single frames."""
    if not path.exists():
        raise LabError(f"{path} does not exist.")
    with ExitStack() as files:
        with naming(path):
            stack = (_folder_stack if path.is_dir() else _file_stack)(path, selection or Selection(), files)
        yield stack


def _file_stack(path: Path, selection: Selection, files: ExitStack) -> FrameStack:
    with path.open("rb") as stream:
        start = stream.read(8)
    if start.startswith(_TIFF_STARTS):
        with refusing_damage():
            return tiff_stack(path, files.enter_context(tifffile.TiffFile(path)), selection)
    if start.startswith(b"\x89PNG"):
        return _png_stack(path, selection)
    if start.startswith(b"\x93NUMPY"):
        return array_stack(path, np.load(path, mmap_mode="r"), selection.frame_axis)
    if h5py.is_hdf5(path):
        return hdf5_stack(path, files.enter_context(h5py.File(path)), selection)
    if start.startswith(b"MATLAB"):
        return mat_stack(path, selection)
    raise LabError(f"{path} is not a TIFF, PNG, .npy, MATLAB or HDF5 file.")


def _png_stack(path: Path, selection: Selection) -> FrameStack:
    import imagecodecs  # Pillow would cut 16-bit colour down to 8

    content = path.read_bytes()
    columns, rows = np.frombuffer(content, ">u4", 2, offset=16).tolist()
    stack = FrameStack(
        path, 1, (rows, columns), np.dtype(np.uint8), np.zeros
    )  # refuses a giant before decoding
    image = np.atleast_3d(imagecodecs.png_decode(content))
    colours = image[..., : 3 if image.shape[2] >= 3 else 1]
    channels = 1 if selection.channel is None and (colours == colours[..., :1]).all() else colours.shape[2]
    frame = colours[..., chosen_channel(path, channels, selection)]
    return replace(stack, dtype=frame.dtype, read=lambda index: frame)


def _folder_stack(folder: Path, selection: Selection, files: ExitStack) -> FrameStack:
    paths = [folder / name for name in image_names(file.name for file in folder.iterdir() if file.is_file())]
    if not paths:
        raise LabError(f"{folder} holds no TIFF or PNG frames.")
    first = _file_stack(paths[0], selection, files)
    if len(paths) == 1 or (first.count > 1 and all("MMStack" in path.name for path in paths)):
        return first  # Micro-Manager's first file stands for the whole series

    def read(index: int) -> NDArray[Any]:
        with open_stack(paths[index], selection) as stack:
            if (stack.count, stack.shape, stack.dtype) != (1, first.shape, first.dtype):
                raise LabError(
                    f"{paths[index]} holds {stack.count} frames of {stack.shape} in {stack.dtype}. "
                    f"Each file of the folder must be one frame of {first.shape} in {first.dtype}."
                )
            return stack.frame(0)

    return replace(first, path=folder, count=len(paths), read=read)
