"""Writes a dataset so that a run cut off at any moment keeps every frame that it counted.

The whole file is laid out, and its disk space claimed, before the first frame. Recording then only
overwrites values in place, and raises the count of frames last.
"""

import math
import os
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from labapp.formats.objects import Objects
from labapp.storage.checked import CheckedStack, ItemWriter, allocate_checked
from labapp.storage.nexus import (
    Origin,
    create_entry,
    create_group,
    now,
    reading,
    require_space,
    reserve_space,
    write_json,
)
from labapp.storage.reference import STATE, Reference, allocate_references, write_reference
from labapp.storage.split import USUAL_SHARES, split_objects
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.progress import Progress

MAX_FRAMES = 2_000_000
_SYNC_INTERVAL_S = 5.0  # the most that a power cut can cost


@dataclass(frozen=True)
class Outline:
    """All that is fixed before the first frame. The frames run through levels, objects, repeats."""

    origin: Origin
    title: str
    geometry: Geometry
    modulation: Modulation
    object_count: int
    levels: Sequence[float] = (math.nan,)
    objects: Objects | None = None
    repeats: int = 1
    held_back: tuple[float, float] = USUAL_SHARES
    dtype: DTypeLike = np.uint16
    units: str = "counts"
    reference_frames: int = 0  # dark, and as many unmodulated, at each level
    with_flat: bool = False
    sample: str = ""
    notes: str = ""
    instrument: Mapping[str, str] = field(default_factory=dict)  # texts for /entry/instrument

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise LabError(f"Each object needs at least one frame, not {self.repeats}.")
        if self.frame_count > MAX_FRAMES:
            raise LabError(
                f"{self.frame_count:,} frames are more than the {MAX_FRAMES:,} that a dataset may hold."
            )

    @property
    def frame_count(self) -> int:
        return len(self.levels) * self.object_count * self.repeats

    @property
    def size_bytes(self) -> int:
        pixels = math.prod(self.geometry.camera_shape)
        object_bytes = math.prod(self.geometry.object_shape) if self.objects else 0
        frame_bytes = pixels * np.dtype(self.dtype).itemsize + object_bytes + 200
        level_bytes = pixels * (5 + 4 * self.reference_frames + 4 * self.with_flat)
        return self.frame_count * frame_bytes + len(self.levels) * level_bytes


def create_dataset(path: Path, outline: Outline, progress: Progress) -> None:
    count = outline.frame_count
    geometry = outline.geometry
    levels = len(outline.levels)
    require_space(path, outline.size_bytes)
    with h5py.File(path, "x") as file:
        entry = create_entry(file, "dataset", "data", outline.title, outline.origin)
        entry["entry_identifier"] = str(uuid.uuid4())
        entry["notes"] = storable(outline.notes)
        entry["end_time"] = np.array(b"", "S32")
        create_group(entry, "sample", "NXsample")["name"] = storable(outline.sample)
        instrument = create_group(entry, "instrument", "NXinstrument")
        write_json(instrument, "geometry", geometry)
        write_json(instrument, "modulation", outline.modulation)
        instrument.update(outline.instrument)
        data = create_group(entry, "data", "NXdata", signal="frames")
        _create_columns(data, outline)
        if "camera" in outline.origin.simulated_devices:
            create_group(entry, "simulator", "NXcollection")["true_photons"] = np.full(count, np.nan)
        if outline.objects is not None:
            _store_objects(data, outline, outline.objects, progress)
        references = create_group(entry, "references", "NXcollection")
        allocate_references(
            references, levels, geometry.camera_shape, outline.reference_frames, outline.with_flat
        )
        # Last, because Windows fills a file with zeros up to wherever it is written.
        shape = (count, *geometry.camera_shape)
        allocate_checked(data, "frames", shape, outline.dtype, units=outline.units, interpretation="image")
    reserve_space(path)


def storable(text: str) -> str:
    return text.replace("\0", "").encode(errors="backslashreplace").decode()


def _create_columns(data: h5py.Group, outline: Outline) -> None:
    shape = len(outline.levels), outline.object_count, outline.repeats
    level_index, object_index, _ = np.indices(shape).reshape(3, -1)
    write_plan(data, object_index, level_index, outline.levels, outline.held_back)
    allocate_checked(data, "camera_state", (outline.frame_count,), STATE)


def write_plan(
    data: h5py.Group,
    object_index: NDArray[np.int64],
    level_index: NDArray[np.int64],
    levels: Sequence[float],
    held_back: tuple[float, float],
) -> None:
    data["frames_done"] = 0
    data["level_index"], data["object_index"] = level_index, object_index
    data["photons_requested"] = np.array(levels, float)[level_index]
    data["split"] = split_objects(int(object_index.max()) + 1, held_back)[object_index]
    data["split"].attrs["meaning"] = "0 training, 1 validation, 2 test"
    for name, units in (("photons", "photons/pixel"), ("photons_errors", "photons/pixel"), ("time", "s")):
        data.create_dataset(name, data=np.full(len(object_index), np.nan)).attrs["units"] = units


def _store_objects(data: h5py.Group, outline: Outline, objects: Objects, progress: Progress) -> None:
    data.create_dataset("object_names", data=list(map(storable, objects.names)), dtype=h5py.string_dtype())
    shape = (outline.frame_count, *outline.geometry.object_shape)
    allocate_checked(data, "objects", shape, np.uint8, interpretation="image")
    stored = CheckedStack(data, "objects")
    per_level = outline.object_count * outline.repeats
    for index, greys in enumerate(objects):
        progress("Reading objects", index + 1, outline.object_count)
        for repeat in range(outline.repeats):
            stored[index * outline.repeats + repeat :: per_level] = greys


class Recorder:
    """Fills a dataset that `create_dataset` laid out, from where it stands."""

    def __init__(self, path: Path) -> None:
        with reading(path):
            self._file = h5py.File(path, "r+")
        self._handle = path.open("r+b")
        self._synced_s = time.monotonic()
        data = self._file["entry/data"]
        self._frames, self._states = CheckedStack(data, "frames"), CheckedStack(data, "camera_state")
        self._objects = CheckedStack(data, "objects") if "objects" in data else None
        self._columns = [ItemWriter(data[name]) for name in ("photons", "photons_errors", "time")]
        self._true_photons = self._file.get("entry/simulator/true_photons")
        self._count = data["frames_done"]
        self._levels, self._requested = data["level_index"][()], data["photons_requested"][()]
        self._state: tuple[Reference, NDArray[np.void]] | None = None
        self.frames_done = int(self._count[()])
        self.frames_planned = len(self._frames)

    @property
    def next_level(self) -> float:
        return float(self._requested[self.frames_done])

    @property
    def starts_level(self) -> bool:
        return self.frames_done == 0 or bool(
            self._levels[self.frames_done] != self._levels[self.frames_done - 1]
        )

    def next_object(self) -> NDArray[np.uint8] | None:
        return None if self._objects is None else self._objects[self.frames_done]

    def add_frame(
        self,
        frame: NDArray[Any],
        reference: Reference,
        photons: float,
        photons_error: float = math.nan,
        true_photons: float | None = None,
    ) -> None:
        index = self.frames_done
        if self.starts_level:
            write_reference(self._file["entry/references"], self._levels[index], reference)
        if self._state is None or self._state[0] is not reference:
            self._state = reference, reference.state()
        self._state[1]["photons"] = photons
        self._frames[index] = frame
        self._states[index] = self._state[1]
        for column, value in zip(self._columns, (photons, photons_error, time.time()), strict=True):
            column.write(index, value)
        if true_photons is not None:
            self._true_photons[index] = true_photons
        if index + 1 == self.frames_planned:
            self._file["entry/end_time"][()] = now().encode()
        # The count is raised only once the frame is out of our hands.
        self._file.flush()
        self._count[()] = index + 1
        self._file.flush()
        self.frames_done = index + 1
        if time.monotonic() - self._synced_s > _SYNC_INTERVAL_S:
            os.fsync(self._handle.fileno())
            self._synced_s = time.monotonic()

    def close(self) -> None:
        with self._handle:
            self._file.close()
            os.fsync(self._handle.fileno())
