"""A reconstruction's file. It carries the truth along, where known, so that it can be scored on its own."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath
from labapp.storage.checked import CheckedStack, allocate_checked
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import (
    Origin,
    StoredFile,
    create_entry,
    create_group,
    read_json,
    require_space,
    reserve_space,
    write_json,
)
from labapp.storage.recorder import MAX_FRAMES
from labapp_recon.defocus.evidence import Evidence, FitJudge
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation

if TYPE_CHECKING:
    from labapp.solving import Solved

_EVIDENCE = np.dtype([(name, "<f8") for name in Evidence._fields])


@dataclass(frozen=True)
class Process:
    """How a result was made."""

    method: str
    dataset: str
    dataset_identifier: str
    frames: int
    settings: dict[str, Any]
    note: str = ""
    learned_from_dataset: bool = False  # then only the test objects are new to the model


def create_result(path: Path, dataset: Dataset, process: Process, absorbing: bool) -> None:
    geometry = dataset.geometry
    count = len(dataset)
    require_space(path, count * math.prod(geometry.object_shape) * (5 + 4 * absorbing))
    with h5py.File(path, "w") as file:
        entry = create_entry(
            file, "result", "reconstruction", f"{process.method} of {dataset.path.name}", dataset.origin
        )
        write_json(entry, "process", process)
        dataset.file.copy("entry/instrument", entry)
        data = create_group(entry, "data", "NXcollection")
        for name in ("photons", "photons_errors", "photons_requested", "split", "object_index"):
            data[name] = dataset.file["entry/data"][name][:count]
        group = create_group(entry, "reconstruction", "NXdata", signal="phase", axes=[".", "y", "x"])
        for name, side in zip("yx", geometry.object_shape, strict=True):
            positions_um = (np.arange(side) - (side - 1) / 2) * geometry.object_pitch_m * 1e6
            group.create_dataset(name, data=positions_um).attrs["units"] = "um"
        group["frames_done"] = 0
        group["evidence"] = np.zeros(count, _EVIDENCE)
        group["misfit"] = np.full(count, np.nan)
        group["flagged"] = np.zeros(count, bool)
        shape = (count, *geometry.object_shape)
        if dataset.has_objects:
            allocate_checked(data, "objects", shape, np.uint8)
        zero = "the unmodulated surround" if geometry.square_pixels else "arbitrary: the phase is relative"
        allocate_checked(group, "phase", shape, np.float32, units="rad", interpretation="image", zero=zero)
        if absorbing:
            allocate_checked(group, "amplitude", shape, np.float32, interpretation="image")
    reserve_space(path)


def _stack(group: h5py.Group, name: str) -> CheckedStack | None:
    return CheckedStack(group, name) if name in group else None


class ResultWriter:
    """Fills a file that `create_result` laid out, from where it stands."""

    def __init__(self, path: Path) -> None:
        self._file = h5py.File(path, "r+")
        self._group = group = self._file["entry/reconstruction"]
        self._phase = CheckedStack(group, "phase")
        self._amplitude = _stack(group, "amplitude")
        self._objects = _stack(self._file["entry/data"], "objects")
        self._evidence, self._count = group["evidence"], group["frames_done"]
        self.frames_done = int(self._count[()])

    def add(self, solved: "Solved", dataset: Dataset) -> None:
        index = self.frames_done
        self._phase[index] = solved.phase_rad
        self._evidence[index] = tuple(solved.evidence)
        if self._amplitude:
            self._amplitude[index] = solved.amplitude
        if self._objects:
            self._objects[index] = dataset.object(index)
        self._file.flush()
        self._count[()] = self.frames_done = index + 1

    def judge(self) -> None:
        """At the end, because faint frames are judged together."""
        judge = FitJudge()
        pairs = zip(self._evidence[()].tolist(), self._file["entry/data/photons"][()], strict=True)
        misfits = np.array([judge.misfit(Evidence(*row), photons) for row, photons in pairs])
        self._group["misfit"][:] = misfits
        self._group["flagged"][:] = misfits > 1

    def close(self) -> None:
        self._file.close()


class Result(StoredFile):
    """`phase`, `amplitude` and `objects` are read when indexed. Use it in a `with` block."""

    def __init__(self, path: StrPath) -> None:
        super().__init__(path, "result")

    def _open_entry(self) -> None:
        entry, reconstruction = self.file["entry"], self.file["entry/reconstruction"]
        self.origin = read_json(entry, "origin", Origin)
        self.process = read_json(entry, "process", Process)
        self.geometry = read_json(entry, "instrument/geometry", Geometry)
        self.modulation = read_json(entry, "instrument/modulation", Modulation)
        count = min(int(reconstruction["frames_done"][()]), MAX_FRAMES)
        self.phase = CheckedStack(reconstruction, "phase", count)
        self.amplitude, self.objects = _stack(reconstruction, "amplitude"), _stack(entry["data"], "objects")
        self.photons: NDArray[np.float64] = entry["data/photons"][:count]
        self.photons_requested: NDArray[np.float64] = entry["data/photons_requested"][:count]
        self.split: NDArray[np.uint8] = entry["data/split"][:count]
        self.flagged: NDArray[np.bool_] = reconstruction["flagged"][:count]
        self.misfit: NDArray[np.float64] = reconstruction["misfit"][:count]

    def __len__(self) -> int:
        return len(self.phase)
