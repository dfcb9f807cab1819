"""A reconstruction's file. It carries the truth along, where known, so that it can be scored on its own."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import (
    Origin,
    allocate,
    create_entry,
    create_group,
    open_file,
    read_json,
    reading,
    require_space,
    write_json,
)
from recon.geometry import Geometry
from recon.modulation import Modulation


@dataclass(frozen=True)
class Process:
    """How a result was made."""

    method: str
    dataset: str
    dataset_identifier: str
    settings: dict[str, Any]
    note: str = ""
    learned_from_dataset: bool = False  # then only the test objects are new to the model


def create_result(file: h5py.File, dataset: Dataset, process: Process, absorbing: bool) -> h5py.Group:
    """Lays the file out, and returns the group to fill."""
    geometry, count = dataset.geometry, len(dataset)
    require_space(Path(file.filename), count * math.prod(geometry.object_shape) * (5 + 4 * absorbing))
    entry = create_entry(
        file, "result", "reconstruction", f"{process.method} of {dataset.path.name}", dataset.origin
    )
    write_json(entry, "process", process)
    dataset.file.copy("entry/instrument", entry)
    data = create_group(entry, "data", "NXcollection")
    for name in ("photons", "photons_errors", "photons_requested", "split", "object_index"):
        data[name] = dataset.file["entry/data"][name][:count]
    shape = (count, *geometry.object_shape)
    if dataset.has_objects:
        objects = allocate(data, "objects", shape, np.uint8)
        for index in range(count):
            objects[index] = dataset.object(index)
    group = create_group(entry, "reconstruction", "NXdata", signal="phase", axes=[".", "y", "x"])
    zero = "the unmodulated surround" if geometry.square_pixels else "arbitrary: the phase is relative"
    allocate(group, "phase", shape, np.float32, units="rad", interpretation="image", zero=zero)
    if absorbing:
        allocate(group, "amplitude", shape, np.float32, interpretation="image")
    for name, side in zip("yx", geometry.object_shape, strict=True):
        positions_um = (np.arange(side) - (side - 1) / 2) * geometry.object_pitch_m * 1e6
        group.create_dataset(name, data=positions_um).attrs["units"] = "um"
    return group


class Result:
    """`phase` and `amplitude` are h5py arrays, read when indexed. Use it in a `with` block."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.file = open_file(self.path, "result")
        with reading(self.path):
            entry, reconstruction = self.file["entry"], self.file["entry/reconstruction"]
            self.origin = read_json(entry, "origin", Origin)
            self.process = read_json(entry, "process", Process)
            self.geometry = read_json(entry, "instrument/geometry", Geometry)
            self.modulation = read_json(entry, "instrument/modulation", Modulation)
            self.phase: h5py.Dataset = reconstruction["phase"]
            self.amplitude: h5py.Dataset | None = reconstruction.get("amplitude")
            self.objects: h5py.Dataset | None = entry.get("data/objects")
            self.photons: NDArray[np.float64] = entry["data/photons"][()]
            self.photons_requested: NDArray[np.float64] = entry["data/photons_requested"][()]
            self.split: NDArray[np.uint8] = entry["data/split"][()]
            self.flagged: NDArray[np.bool_] = reconstruction["flagged"][()]
            self.misfit: NDArray[np.float64] = reconstruction["misfit"][()]

    def __len__(self) -> int:
        return len(self.phase)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.file.close()
