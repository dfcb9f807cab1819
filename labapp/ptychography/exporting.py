"""Writes stacks and their reconstructions as OME-TIFF, as a figure, or for PtyLab."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.formats.ome import write_ome
from labapp.formats.ptylab import write_ptylab
from labapp.ptychography.datasets import StackDataset
from labapp.ptychography.pictures import frames_panel, image_panel, result_panels
from labapp.ptychography.results import StackResult
from labapp.views.panels import save_panels
from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.geometry import Microscope

PTYLAB_SUFFIXES = (".hdf5", ".h5")


def export_stacks(stored: StackDataset | StackResult, path: Path, index: int, progress: Progress) -> None:
    """The suffix of `path` chooses the form. A TIFF takes everything; the others take stack `index`."""
    if path.suffix.lower() == ".png":
        panels = (
            [frames_panel(stored, index)]
            if isinstance(stored, StackDataset)
            else result_panels(stored, index)
        )
        truth = [] if stored.objects is None else [image_panel("Object", stored.object(index))]
        flagged = isinstance(stored, StackResult) and stored.flagged[index]
        heading = f"{stored.origin}: {stored.path.name}, stack {index}"
        save_panels(
            path, [truth + panels], heading + ", FLAGGED: does not explain its frames" * bool(flagged)
        )
    elif isinstance(stored, StackDataset) and path.suffix.lower() in PTYLAB_SUFFIXES:
        write_ptylab(path, stored, index, progress)
    else:
        _write_tiff(stored, path, progress)


def _write_tiff(stored: StackDataset | StackResult, path: Path, progress: Progress) -> None:
    """Colours, and a phase, become channels. A dataset's frames run through each stack in turn."""
    if isinstance(stored, StackDataset):
        array = stored.frames
        names = [f"frames ({stored.units})"]
        times = len(stored) * stored.optics.count
        shape = array.shape[2:]
        pitch_m = stored.optics.pixel_m if isinstance(stored.optics, Microscope) else None
    else:
        array = stored.reconstruction["amplitude"]
        names = ["amplitude", "phase (rad)"][: 1 + stored.has_phase]
        times = len(stored)
        shape = array.shape[1:]
        pitch_m = stored.pitch_m
    if len(shape) == 3:
        names = [f"{names[0]}, {colour}" for colour in ("red", "green", "blue")]

    def images(index: int) -> Iterator[NDArray[Any]]:
        if isinstance(stored, StackDataset):
            return stored.stack(index)
        return (read(index) for read in (stored.amplitude, stored.phase)[: 1 + stored.has_phase])

    def planes() -> Iterator[NDArray[Any]]:
        for index in range(len(stored)):
            progress("Exporting", index + 1, len(stored))
            for image in images(index):
                yield from np.moveaxis(np.atleast_3d(image), -1, 0)

    write_ome(path, planes(), (times, len(names), *shape[:2]), array.dtype, names, stored.origin, pitch_m)
