"""Writes a dataset so that a run cut off at any moment keeps every frame that it counted."""

import math
import time
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from labapp.objects import Objects
from labapp.split import split_objects
from labapp.storage.nexus import Origin, allocate, create_entry, create_group, now, require_space, write_json
from labapp.storage.reference import Reference
from recon.errors import LabError
from recon.geometry import Geometry
from recon.modulation import Modulation
from recon.progress import Progress

MAX_FRAMES = 2_000_000


@dataclass(frozen=True)
class Outline:
    """All that is fixed before the first frame. The frames run through the objects once for each level."""

    origin: Origin
    title: str
    geometry: Geometry
    modulation: Modulation
    object_count: int
    levels: Sequence[float] = (math.nan,)
    objects: Objects | None = None
    dtype: DTypeLike = np.uint16
    units: str = "counts"
    notes: str = ""
    instrument: Mapping[str, str] = field(default_factory=dict)  # texts for /entry/instrument

    @property
    def frame_count(self) -> int:
        return self.object_count * len(self.levels)

    @property
    def size_bytes(self) -> int:
        frame_bytes = math.prod(self.geometry.camera_shape) * np.dtype(self.dtype).itemsize
        object_bytes = math.prod(self.geometry.object_shape) if self.objects else 0
        return self.frame_count * (frame_bytes + object_bytes) + 12 * len(self.levels) * frame_bytes


def create_dataset(path: Path, outline: Outline, progress: Progress) -> None:
    count, geometry = outline.frame_count, outline.geometry
    if count > MAX_FRAMES:
        raise LabError(f"{count:,} frames are more than the {MAX_FRAMES:,} that one dataset may hold.")
    require_space(path, outline.size_bytes)
    with h5py.File(path, "x") as file:
        entry = create_entry(file, "dataset", "data", outline.title, outline.origin)
        entry["entry_identifier"], entry["notes"] = str(uuid.uuid4()), outline.notes
        instrument = create_group(entry, "instrument", "NXinstrument")
        write_json(instrument, "geometry", geometry)
        write_json(instrument, "modulation", outline.modulation)
        instrument.update(outline.instrument)
        create_group(entry, "references", "NXcollection")
        data = create_group(entry, "data", "NXdata", signal="frames")
        allocate(
            data,
            "frames",
            (count, *geometry.camera_shape),
            outline.dtype,
            units=outline.units,
            interpretation="image",
        )
        data["frames_done"] = 0
        data["photons_requested"] = np.repeat(np.array(outline.levels, float), outline.object_count)
        data["object_index"] = np.tile(np.arange(outline.object_count), len(outline.levels))
        data["split"] = np.tile(split_objects(outline.object_count), len(outline.levels))
        data["split"].attrs["meaning"] = "0 training, 1 validation, 2 test"
        for name, units in (("photons", "photons/pixel"), ("photons_errors", "photons/pixel"), ("time", "s")):
            data.create_dataset(name, data=np.full(count, np.nan)).attrs["units"] = units
        data["reference"], data["crc32"] = np.zeros(count, np.int32), np.zeros(count, np.uint32)
        if "camera" in outline.origin.simulated_devices:
            create_group(entry, "simulator", "NXcollection")["true_photons"] = np.full(count, np.nan)
        if outline.objects is not None:
            data.create_dataset("object_names", data=list(outline.objects.names), dtype=h5py.string_dtype())
            stored = allocate(
                data, "objects", (count, *geometry.object_shape), np.uint8, interpretation="image"
            )
            for index, greys in enumerate(outline.objects):
                progress("Reading objects", index + 1, outline.object_count)
                stored[index :: outline.object_count] = greys


class Recorder:
    """Fills a dataset that `create_dataset` laid out."""

    def __init__(self, path: Path) -> None:
        self._file = h5py.File(path, "r+")
        self._data = dict(self._file["entry/data"])
        self._references = self._file["entry/references"]
        self._true_photons = self._file.get("entry/simulator/true_photons")
        self.frames_done = int(self._data["frames_done"][()])

    def next_object(self) -> NDArray[np.uint8]:
        return np.asarray(self._data["objects"][self.frames_done])

    def add_reference(self, reference: Reference, renews_last: bool = False) -> int:
        number = len(self._references)
        renewed = self._references[f"{number - 1:05}"] if renews_last else None
        reference.write(self._references, f"{number:05}", renewed)
        self._file.flush()
        return number

    def add_frame(
        self,
        frame: NDArray[Any],
        reference: int,
        photons: float,
        photons_error: float = math.nan,
        true_photons: float | None = None,
    ) -> None:
        frame = np.ascontiguousarray(frame, self._data["frames"].dtype)
        row = {"frames": frame, "crc32": zlib.crc32(frame.data), "reference": reference, "time": time.time()}
        for name, value in (row | {"photons": photons, "photons_errors": photons_error}).items():
            self._data[name][self.frames_done] = value
        if true_photons is not None:
            self._true_photons[self.frames_done] = true_photons
        # The count is raised only once the frame is out of our hands.
        self._file.flush()
        self.frames_done += 1
        self._data["frames_done"][()] = self.frames_done
        self._file.flush()

    def close(self) -> None:
        with self._file:
            if self.frames_done == len(self._data["frames"]):
                self._file["entry/end_time"] = now()
