"""A ptychographic reconstruction's file. It carries the truth along, where known, to be scored."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath
from labapp.ptychography.datasets import RESULT, Floats, StackDataset, StackFile, create_images
from labapp.storage.nexus import create_entry, create_group, file_kind, read_json, require_space, write_json
from labapp.storage.result import Process


def create_stack_result(
    path: Path, dataset: StackDataset, process: Process, shape: tuple[int, ...], with_phase: bool
) -> None:
    count = len(dataset)
    require_space(path, count * math.prod(shape) * 4 * (1 + with_phase + (dataset.objects is not None)))
    with h5py.File(path, "w") as file:
        title = f"{process.method} of {dataset.path.name}"
        entry = create_entry(file, RESULT, "reconstruction", title, dataset.origin)
        write_json(entry, "process", process)
        dataset.file.copy("entry/instrument", entry)
        data = create_group(entry, "data", "NXcollection")
        for name in ("photons", "photons_errors", "photons_requested", "split", "object_index"):
            data[name] = dataset.data[name][:count]
        if dataset.objects is not None:
            objects = create_images(data, "objects", count, shape)
            for index in range(count):
                objects[index] = dataset.object(index)
        group = create_group(entry, "reconstruction", "NXdata", signal="amplitude")
        group["frames_done"] = 0
        group["residual"] = np.full(count, np.nan)
        group["flagged"] = np.zeros(count, bool)
        group["residual"].attrs["meaning"] = (
            "sum (measured - modelled amplitude)^2 / sum measured amplitude^2"
        )
        create_images(group, "amplitude", count, shape)
        if with_phase:
            phase = create_images(group, "phase", count, shape)
            phase.attrs.update(units="rad", zero="arbitrary: the phase is relative")


class StackResult(StackFile):
    """`pitch_m` is None where the image has no physical size."""

    def __init__(self, path: StrPath) -> None:
        super().__init__(path, RESULT, "entry/reconstruction")

    def _read_outline(self, entry: h5py.Group, done: int) -> None:
        super()._read_outline(entry, done)
        self.process = read_json(entry, "process", Process)
        self.reconstruction = entry["reconstruction"]
        self.residual: NDArray[np.float64] = self.reconstruction["residual"][:done]
        self.flagged: NDArray[np.bool_] = self.reconstruction["flagged"][:done]
        self.has_phase = "phase" in self.reconstruction
        self.pitch_m: float | None = self.reconstruction.attrs.get("pitch_m")

    def amplitude(self, index: int, stride: int = 1) -> Floats:
        return self._read(self.reconstruction["amplitude"], index, *[slice(None, None, stride)] * 2)

    def phase(self, index: int, stride: int = 1) -> Floats:
        return self._read(self.reconstruction["phase"], index, *[slice(None, None, stride)] * 2)

    def parts(self) -> dict[str, Callable[[int], object]]:
        """What reads each image's parts, for finding damage."""
        parts: dict[str, Callable[[int], object]] = {"amplitude": self.amplitude}
        parts |= {"phase": self.phase} if self.has_phase else {}
        return parts | ({} if self.objects is None else {"object": self.object})

    def facts(self) -> dict[str, Any]:
        return asdict(self.process) | {
            "image_shape": list(self.reconstruction["amplitude"].shape[1:]),
            "residual": float(self.residual.mean()) if len(self) else None,
            "frames_flagged": int(self.flagged.sum()),
        }


def open_stack_file(path: StrPath) -> StackDataset | StackResult:
    return StackResult(path) if file_kind(Path(path)) == RESULT else StackDataset(path)
