"""Opens frames that other programs saved. A file is known by its content."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from labapp.formats.arrays import array_stack, hdf5_stack, mat_stack
from labapp.formats.camera_files import fits_stack, is_spe, sif_stack, spe_stack
from labapp.formats.folders import folder_stack
from labapp.formats.pictures import PICTURE_STARTS, linearised, picture_stack
from labapp.formats.stack import FrameStack, Selection, naming
from labapp.formats.tiff import TIFF_STARTS, tiff_stack
from labapp_recon.errors import LabError


@contextmanager
def open_stack(path: Path, selection: Selection | None = None) -> Iterator[FrameStack]:
    """A file of frames, or a folder that holds one series. The values are linear in light."""
    if not path.exists():
        raise LabError(f"{path} does not exist.")
    selection = selection or Selection()
    with ExitStack() as files:
        with naming(path):
            if path.is_dir():
                stack = folder_stack(path, selection, open_file, files)
            else:
                stack = files.enter_context(open_file(path, selection))
        stack.require_sides()
        yield _without_contradictions(stack)


@contextmanager
def open_file(path: Path, selection: Selection | None = None) -> Iterator[FrameStack]:
    """One file, with frames however small."""
    with ExitStack() as files:
        with naming(path):
            stack = _file_stack(path, selection or Selection(), files)
        yield stack


def _file_stack(path: Path, selection: Selection, files: ExitStack) -> FrameStack:
    with path.open("rb") as stream:
        start = stream.read(32)
    if start.startswith(PICTURE_STARTS):
        return picture_stack(path, start, selection, files)
    if start.startswith(TIFF_STARTS):
        if start[8:10] == b"CR":  # its first page is only a preview
            raise LabError(f"{path} is a Canon raw file. Convert it to DNG or to a linear 16-bit TIFF.")
        stack = tiff_stack(path, selection, files)
    elif start.startswith(b"\x93NUMPY"):
        stack = array_stack(path, np.load(path, mmap_mode="r"), selection)
    elif h5py.is_hdf5(path):
        stack = hdf5_stack(path, files.enter_context(h5py.File(path)), selection)
    elif start.startswith(b"MATLAB"):
        stack = mat_stack(path, selection)
    elif start.startswith(b"SIMPLE  ="):
        stack = fits_stack(path, selection, files)
    elif start.startswith(b"Andor Technology"):
        stack = sif_stack(path, selection)
    elif is_spe(path):
        stack = spe_stack(path, selection)
    else:
        raise LabError(f"{path} is not a TIFF, PNG, JPEG, BMP, FITS, .sif, .spe, .npy, MATLAB or HDF5 file.")
    return linearised(stack, selection.gamma)


def _without_contradictions(stack: FrameStack) -> FrameStack:
    """Programs shift 12 bits to the top of 16, or subtract the dark, and leave the header as it was."""
    if stack.offset_counts is None and stack.saturation_counts is None:
        return stack
    first = stack.frame(0)
    if stack.saturation_counts and (first > stack.saturation_counts).any():
        return replace(stack, offset_counts=None, saturation_counts=None)
    # Even in the dark, half of the pixels lie above the offset.
    if stack.offset_counts and np.mean(first < 0.9 * stack.offset_counts) > 0.5:
        return replace(stack, offset_counts=None)
    return stack
