"""Writes a dataset so that a run cut off at any moment keeps every measurement that it counted.

The whole file is laid out, and its disk space claimed, before the first frame. Recording then only
overwrites values in place, and raises the count last.
"""

import json
import math
import os
import time
import uuid
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from labapp.files import atomic_output, require_size_allowed, require_space, reserve_space
from labapp.formats.objects import Objects
from labapp.storage.checked import CheckedStack, create_stack, read_checked, reading, write_checked
from labapp.storage.conditions import CAMERA_STATE, camera_state, level_arrays
from labapp.storage.nexus import Origin, create_entry, create_group, now
from labapp.storage.split import USUAL_SHARES, fingerprint, split_by_content
from labapp.storage.stored import MAX_MEASUREMENTS
from labapp_recon.errors import LabError
from labapp_recon.noise.conditions import Conditions
from labapp_recon.progress import Progress, silent

if TYPE_CHECKING:
    from labapp.modalities.base import Modality

_SYNC_INTERVAL_S = 5.0  # the most that a power cut can cost
_FACTS = np.dtype("S32768")
_UNITS = {"photons": "photons/pixel", "photons_errors": "photons/pixel", "time": "s"}


@dataclass(frozen=True, eq=False)
class Capture:
    """One measurement, as it is stored."""

    frames: Iterable[NDArray[Any]]  # one for each exposure
    conditions: Sequence[Conditions] = (Conditions(),)  # one for each exposure, or one for all
    photons: float = math.nan
    photons_uncertainty: float = math.nan
    true_photons: float | None = None  # only a simulator knows
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # whatever else the modality keeps


@dataclass(frozen=True)
class DatasetPlan:
    """All that is fixed before the first frame. Room is made for the maps and arrays that `like` has."""

    origin: Origin
    title: str
    modality: Modality
    like: Capture
    object_count: int
    objects: Objects | None = None
    levels: Sequence[float] = (math.nan,)
    repeats: int = 1
    held_back: tuple[float, float] = USUAL_SHARES
    dtype: DTypeLike = np.uint16
    units: str = "counts"
    chunks: tuple[int, ...] | None = (
        None  # of a measurement's frames; only for a file that is written at once
    )
    kept_share: float = 1.0  # below 1, the chunks are mostly zeros and are compressed
    interval_s: float | None = None  # of a time-lapse
    sample: str = ""
    notes: str = ""
    instrument: Mapping[str, str] = field(default_factory=dict)  # texts for /entry/instrument

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise LabError(f"Each object needs at least one frame, not {self.repeats}.")
        if self.count > MAX_MEASUREMENTS:
            raise LabError(
                f"{self.modality.counted(self.count)} are more than the "
                f"{MAX_MEASUREMENTS:,} that a dataset may hold."
            )

    @property
    def count(self) -> int:
        return len(self.levels) * self.object_count * self.repeats

    @property
    def size_bytes(self) -> int:
        frame_bytes = math.prod(self.modality.frames_shape) * np.dtype(self.dtype).itemsize
        each_bytes = frame_bytes * min(2 * self.kept_share + 0.02, 1) + 200 * self.modality.exposure_count
        each_bytes += self.modality.stored_object(self.objects[0]).nbytes if self.objects else 0
        level_bytes = sum(array.nbytes for array in level_arrays(self.like.conditions[0]).values())
        text_bytes = sum(map(len, (*self.instrument.values(), self.notes)))
        return round(
            self.count * each_bytes + len(self.levels) * (level_bytes + _FACTS.itemsize) + text_bytes
        )

    def indices(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each measurement's light level and object."""
        levels, objects, _ = np.indices((len(self.levels), self.object_count, self.repeats)).reshape(3, -1)
        order = np.argsort(levels if self.modality.levels_first else objects, kind="stable")
        return levels[order], objects[order]


def create_dataset(path: Path, plan: DatasetPlan, progress: Progress) -> None:
    require_space(path, plan.size_bytes)
    with h5py.File(path, "x") as file:
        entry = create_entry(file, "dataset", plan.title, plan.origin, plan.modality, plan.instrument)
        create_group(entry, "sample", "NXsample")
        for name, text in {
            "entry_identifier": str(uuid.uuid4()),
            "notes": plan.notes,
            "sample/name": plan.sample,
        }.items():
            write_checked(entry, name, text)
        entry["end_time"] = np.array(b"", "S32")
        data = create_group(entry, "data", "NXdata", signal="frames")
        _create_columns(data, plan)
        if "camera" in plan.origin.simulated_devices:
            create_group(entry, "simulator", "NXcollection")["true_photons"] = np.full(plan.count, np.nan)
        fingerprints = (
            range(plan.object_count)
            if plan.objects is None
            else _store_objects(data, plan, plan.objects, progress)
        )
        split = split_by_content(fingerprints, plan.held_back)[plan.indices()[1]]
        write_checked(data, "split", split, meaning="0 training, 1 validation, 2 test")
        references = create_group(entry, "references", "NXcollection")
        create_stack(references, "facts", (len(plan.levels),), _FACTS)
        for name, array in level_arrays(plan.like.conditions[0]).items():
            create_stack(references, name, (len(plan.levels), *array.shape), array.dtype)
        _create_frames(
            data, plan
        )  # last, because Windows fills a file with zeros up to wherever it is written
    reserve_space(path)


def _create_columns(data: h5py.Group, plan: DatasetPlan) -> None:
    level_index, object_index = plan.indices()
    data["frames_done"] = 0
    write_checked(data, "level_index", level_index)
    write_checked(data, "object_index", object_index)
    write_checked(data, "photons_requested", np.array(plan.levels, float)[level_index])
    if plan.interval_s is not None:
        write_checked(data, "interval", np.array(plan.interval_s, float), units="s")
    for name, units in _UNITS.items():
        create_stack(data, name, (plan.count,), np.float64)[...] = np.nan
        data[name].attrs["units"] = units
    create_stack(data, "camera_state", (plan.count, *plan.modality.exposure_axis), CAMERA_STATE)


def _store_objects(data: h5py.Group, plan: DatasetPlan, objects: Objects, progress: Progress) -> list[int]:
    """Returns their fingerprints."""
    names = [name.replace("\0", "").encode(errors="backslashreplace") for name in objects.names]
    write_checked(data, "object_names", np.array(names, h5py.string_dtype(length=max(map(len, names)))))
    like = plan.modality.stored_object(objects[0])
    create_stack(data, "objects", (plan.count, *like.shape), like.dtype)
    stored = CheckedStack.of(data, "objects")
    places = np.argsort(plan.indices()[1], kind="stable").reshape(plan.object_count, -1)
    fingerprints = []
    for number, greys in enumerate(objects):
        fingerprints.append(fingerprint(greys))
        progress("Reading objects", number + 1, plan.object_count)
        for index in places[number].tolist():
            stored[index] = plan.modality.stored_object(greys)
    return fingerprints


def _create_frames(data: h5py.Group, plan: DatasetPlan) -> None:
    shape = (plan.count, *plan.modality.frames_shape)
    compression = {"compression": "gzip", "compression_opts": 1} if plan.kept_share < 1 else {}
    for name, array in plan.like.arrays.items():
        chunks = plan.chunks if array.shape == shape[1:] else None
        create_stack(data, name, (plan.count, *array.shape), array.dtype, chunks, **compression)
    if plan.modality.exposure_axis and "mask" not in data:  # every sample is kept, which takes no room
        create_stack(data, "mask", shape, np.bool_, (1, *shape[2:]), fillvalue=True)
    frames = create_stack(data, "frames", shape, plan.dtype, plan.chunks, **compression)
    frames.attrs.update(units=plan.units, interpretation="image")


@dataclass(frozen=True, eq=False)
class Slot:
    """The next measurement of a run."""

    index: int
    photons: float | None  # None: the light stays as it is
    starts_level: bool
    object_number: int
    object_name: str
    truth: NDArray[Any] | None  # as stored
    ends_object: bool = False  # the next measurement, if there is one, is of another


class Recorder:
    """Fills a dataset that `create_dataset` laid out: the measurements to take `again`, and then the rest."""

    def __init__(self, path: Path, again: Sequence[int] = ()) -> None:
        require_size_allowed(path, path.stat().st_size)
        with reading(path):
            self._file = h5py.File(path, "r+")
            self._entry = self._file["entry"]
            self._levels, self._numbers, self._requested = (
                read_checked(self._entry["data"][name])
                for name in ("level_index", "object_index", "photons_requested")
            )
        self._handle = path.open("r+b")
        self._synced_s = time.monotonic()
        self._stack = cache(partial(CheckedStack.of, self._entry))
        self._names = set(self._entry["data"])
        self._count = self._entry["data/frames_done"]
        self.frames_done = int(self._count[()])
        self.frames_planned = len(self._levels)
        self.pending = deque([*again, *range(self.frames_done, self.frames_planned)])
        # A level's references stay while any measurement that was taken with them does.
        kept_levels = np.delete(self._levels[: self.frames_done], list(again))
        levels, starts = np.unique(self._levels, return_index=True)
        self._level_starts = set(starts[~np.isin(levels, kept_levels)].tolist())

    def next_slot(self) -> Slot:
        index = self.pending[0]
        photons, number = float(self._requested[index]), int(self._numbers[index])
        known = "data/objects" in self._entry
        return Slot(
            index,
            None if math.isnan(photons) else photons,
            index in self._level_starts,
            number,
            self._entry["data/object_names"].asstr()[number] if known else "",
            self._stack("data/objects")[index] if known else None,
            len(self.pending) == 1 or self._numbers[self.pending[1]] != number,
        )

    def add(self, capture: Capture, started_s: float | None = None) -> None:
        """`started_s` is the Unix time at which the measurement began, if it was made just now."""
        started_s = started_s or time.time()
        index = self.pending[0]
        if index in self._level_starts and "references" in self._entry:
            self._write_references(self._levels[index], capture.conditions[0])
        self._stack("data/frames").write_layers(index, capture.frames)
        states = np.resize(
            [camera_state(each) for each in capture.conditions], self._stack("data/camera_state").shape[1:]
        )
        numbers = dict(zip(_UNITS, (capture.photons, capture.photons_uncertainty, started_s), strict=True))
        # A run that an earlier version began has no room for what that version did not keep.
        arrays = {name: array for name, array in capture.arrays.items() if name in self._names}
        for name, value in {"camera_state": states, **numbers, **arrays}.items():
            self._stack(f"data/{name}")[index] = value
        if capture.true_photons is not None:
            self._stack("simulator/true_photons")[index] = capture.true_photons
        if len(self.pending) == 1:
            self._entry["end_time"][()] = now().encode()
        # The count is raised only once the frames are out of our hands.
        self._file.flush()
        self.frames_done = max(self.frames_done, self.pending.popleft() + 1)
        self._count[()] = self.frames_done
        self._file.flush()
        if time.monotonic() - self._synced_s > _SYNC_INTERVAL_S:
            os.fsync(self._handle.fileno())
            self._synced_s = time.monotonic()

    def _write_references(self, level: int, conditions: Conditions) -> None:
        facts = json.dumps(conditions.facts).encode()
        if len(facts) > _FACTS.itemsize:
            raise LabError(f"The devices' settings take more than the {_FACTS.itemsize} bytes kept for them.")
        for name, value in {"facts": facts.ljust(_FACTS.itemsize), **level_arrays(conditions)}.items():
            self._stack(f"references/{name}")[level] = value

    def close(self) -> None:
        with self._handle:
            self._file.close()
            os.fsync(self._handle.fileno())


def write_dataset(
    output: Path,
    plan: DatasetPlan,
    captures: Iterable[Capture],
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """For measurements that exist already. The file appears only once it is whole."""
    with atomic_output(output, overwrite) as scratch:
        create_dataset(scratch, plan, progress)
        with closing(Recorder(scratch)) as recorder:
            for capture in captures:
                recorder.add(capture)
                progress(f"Storing {plan.modality.noun}s", recorder.frames_done, plan.count)
    return output
