"""Ptychographic datasets: one stack of frames for each object, from an aperture scan or an LED array."""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from labapp.files import StrPath
from labapp.formats.objects import Objects
from labapp.storage.checked import CheckedStack, allocate_checked
from labapp.storage.nexus import (
    Origin,
    StoredFile,
    create_entry,
    create_group,
    file_kind,
    read_json,
    read_text,
    reading,
    require_space,
    write_json,
)
from labapp.storage.recorder import MAX_FRAMES, storable, write_plan
from labapp.storage.split import USUAL_SHARES
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.scan.apertures import ApertureScan

DATASET, RESULT = "ptychography dataset", "ptychography result"
AMPLITUDES, INTENSITIES, COUNTS = "amplitudes", "intensities", "counts"
_CHUNK_PX = 128

Optics = ApertureScan | Microscope
Floats = NDArray[np.float32]


def is_ptychographic(path: StrPath) -> bool:
    return file_kind(Path(path)) in (DATASET, RESULT)


@dataclass(frozen=True)
class StackOutline:
    """All that is fixed before the first stack. The stacks run through the levels for each object in turn."""

    origin: Origin
    title: str
    optics: Optics
    units: str
    object_count: int = 1
    objects: Objects | None = None
    levels: Sequence[float] = (math.nan,)
    repeats: int = 1
    held_back: tuple[float, float] = USUAL_SHARES
    camera_shape: tuple[int, int] | None = (
        None  # given, the frames are a bench's, and not on the object's grid
    )
    dtype: DTypeLike = np.float32
    kept_share: float = 1.0  # below 1, the frames are mostly zeros and are compressed
    sample: str = ""
    notes: str = ""
    instrument: Mapping[str, str] = field(default_factory=dict)  # texts for /entry/instrument

    def __post_init__(self) -> None:
        if not 1 <= self.frame_count <= MAX_FRAMES:
            raise LabError(f"A dataset holds 1 to {MAX_FRAMES:,} stacks, not {self.frame_count:,}.")

    @property
    def frame_count(self) -> int:
        """Of stacks, as `frames_done` counts them."""
        return self.object_count * len(self.levels) * self.repeats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frame_count, self.optics.count, *(self.camera_shape or self.optics.stack_shape[1:])

    @property
    def size_bytes(self) -> int:
        return round(
            math.prod(self.shape) * np.dtype(self.dtype).itemsize * min(2 * self.kept_share + 0.02, 1)
        )


def as_greys(image: Floats) -> NDArray[np.uint8]:
    return np.rint(image * 255).astype(np.uint8)


def create_stacks(path: Path, outline: StackOutline, progress: Progress) -> h5py.File:
    """Lays the file out, and leaves it open."""
    require_space(path, outline.size_bytes)
    file = h5py.File(path, "x")
    try:
        entry = create_entry(file, DATASET, "data", outline.title, outline.origin)
        entry["entry_identifier"] = str(uuid.uuid4())
        entry["notes"] = storable(outline.notes)
        create_group(entry, "sample", "NXsample")["name"] = storable(outline.sample)
        instrument = create_group(entry, "instrument", "NXinstrument")
        write_json(
            instrument, "microscope" if isinstance(outline.optics, Microscope) else "scan", outline.optics
        )
        instrument.update(outline.instrument)
        data = create_group(entry, "data", "NXdata", signal="frames")
        _create_columns(data, outline, progress)
        _create_frames(data, outline)
    except BaseException:
        file.close()
        raise
    return file


def _create_columns(data: h5py.Group, outline: StackOutline, progress: Progress) -> None:
    count = outline.frame_count
    each = len(outline.levels) * outline.repeats
    object_index, level_index, _ = np.indices(
        (outline.object_count, len(outline.levels), outline.repeats)
    ).reshape(3, -1)
    write_plan(data, object_index, level_index, outline.levels, outline.held_back)
    if outline.objects is not None:
        data.create_dataset(
            "object_names", data=list(map(storable, outline.objects.names)), dtype=h5py.string_dtype()
        )
        objects = create_images(data, "objects", count, outline.optics.stack_shape[1:])
        for index, greys in enumerate(outline.objects):
            progress("Reading objects", index + 1, outline.object_count)
            objects[index * each : (index + 1) * each] = np.repeat(greys[None] / np.float32(255), each, 0)


def _create_frames(data: h5py.Group, outline: StackOutline) -> None:
    """A bench's frames get a fixed place, so that recording changes no structure. HDF5 checks others."""
    stack = outline.shape[1:]
    # A microscope's frames are read a tile at a time, and a scan's a stack at a time.
    piece = (
        (1, *(min(side, _CHUNK_PX) for side in stack[1:]))
        if isinstance(outline.optics, Microscope)
        else stack
    )
    layout = {"shape": outline.shape, "chunks": (1, *piece), "fletcher32": True}
    layout |= {"compression": "gzip", "compression_opts": 1} if outline.kept_share < 1 else {}
    data.create_dataset("mask", dtype=np.bool_, fillvalue=True, **layout)
    if outline.camera_shape:
        allocate_checked(data, "frames", outline.shape, outline.dtype)
    else:
        data.create_dataset("frames", dtype=outline.dtype, **layout)
    data["frames"].attrs["units"] = outline.units


def create_images(group: h5py.Group, name: str, count: int, shape: tuple[int, ...]) -> h5py.Dataset:
    chunks = (1, *(min(side, 4 * _CHUNK_PX) for side in shape))
    images = group.create_dataset(name, (count, *shape), np.float32, chunks=chunks, fletcher32=True)
    images.attrs["interpretation"] = "image" if len(shape) == 2 else "rgb-image"
    return images


class StackFile(StoredFile):
    """What datasets and results share. Use it in a `with` block."""

    def __init__(self, path: StrPath, kind: str, counted_in: str) -> None:
        if (found := file_kind(Path(path))) == DATASET != kind:
            raise LabError(f"{path} is a {found}, not a result. Run `labapp reconstruct` on it first.")
        self._counted_in = counted_in
        super().__init__(path, kind)

    def _open_entry(self) -> None:
        self._read_outline(self.file["entry"], int(self.file[self._counted_in]["frames_done"][()]))

    def _read_outline(self, entry: h5py.Group, done: int) -> None:
        self.origin = read_json(entry, "origin", Origin)
        self.data = entry["data"]
        instrument = entry["instrument"]
        self.optics: Optics = (
            read_json(instrument, "microscope", Microscope)
            if "microscope" in instrument
            else read_json(instrument, "scan", ApertureScan)
        )
        self.frames_planned = len(self.data["split"])
        if not 0 <= done <= self.frames_planned <= MAX_FRAMES:
            raise ValueError("its count of stacks is impossible")
        self.photons: NDArray[np.float64] = self.data["photons"][:done]
        self.photons_requested: NDArray[np.float64] = self.data["photons_requested"][:done]
        self.split: NDArray[np.uint8] = self.data["split"][:done]
        self.objects: h5py.Dataset | None = self.data.get("objects")

    def __len__(self) -> int:
        return len(self.split)

    def object(self, index: int) -> Floats:
        """The truth, 0 to 1."""
        if self.objects is None:
            raise LabError(f"{self.path} does not hold the true objects.")
        return self._read(self.objects, index)

    def _read(self, array: h5py.Dataset, index: int, *within: int | slice) -> NDArray[Any]:
        index = range(len(self))[index]
        with reading(self.path):
            return np.asarray(array[(index, *within)])


class StackDataset(StackFile):
    """Shows only the stacks that were safely written."""

    def __init__(self, path: StrPath) -> None:
        super().__init__(path, DATASET, "entry/data")

    def _read_outline(self, entry: h5py.Group, done: int) -> None:
        super()._read_outline(entry, done)
        self.identifier = read_text(entry, "entry_identifier")
        self.frames = self.data["frames"]
        self.units = str(self.frames.attrs["units"])
        self._reader = None
        shape = self.optics.stack_shape
        if self.units == COUNTS and isinstance(self.optics, ApertureScan):
            from labapp.ptychography.bench_frames import FrameReader
            from labapp_calibration.record import Calibration

            calibration = Calibration.from_json(read_text(entry, "instrument/calibration"), str(self.path))
            self._reader = FrameReader(calibration, self.optics)
            shape = (self.optics.count, *calibration.bench.camera_shape)
        if self.frames.shape != (self.frames_planned, *shape):
            raise ValueError("its frames do not match its optics")

    def stack(self, index: int) -> Iterator[NDArray[Any]]:
        """Its frames, as measured."""
        if isinstance(self.optics, Microscope):
            return (self._read(self.frames, index, led) for led in range(self.optics.count))
        return iter(self._checked("frames", index) if self._reader else self._read(self.frames, index))

    def _checked(self, name: str, index: int) -> NDArray[Any]:
        with reading(self.path):
            return CheckedStack(self.data, name, len(self))[index]

    def parts(self) -> dict[str, Callable[[int], object]]:
        """What reads each stack's parts, for finding damage."""
        parts: dict[str, Callable[[int], object]] = {
            "frames": lambda index: sum(1 for _ in self.stack(index))
        }
        parts |= {"samples": self.scanned} if isinstance(self.optics, ApertureScan) else {}
        return parts | ({} if self.objects is None else {"object": self.object})

    def facts(self) -> dict[str, Any]:
        facts = {
            "frames_planned": self.frames_planned,
            "complete": len(self) == self.frames_planned,
            "has_objects": self.objects is not None,
            "units": self.units,
            "sample": read_text(self.file, "entry/sample/name"),
            "notes": read_text(self.file, "entry/notes"),
        }
        if len(self) and "noise" in self.data:
            _, mask, noise = self.scanned(0)
            facts |= {"fraction_kept": float(f"{mask.mean():.4g}"), "noise": float(f"{noise.max():.4g}")}
        return facts

    def scanned(self, index: int) -> tuple[Floats, NDArray[np.bool_], Floats]:
        """An aperture scan's amplitudes and mask on the object's grid, and each aperture's noise."""
        if self._reader:
            return self._reader.stack(self._checked("frames", index), self._checked("camera_state", index))
        return (
            self._read(self.frames, index),
            self._read(self.data["mask"], index),
            self._read(self.data["noise"], index),
        )

    def lit(self, region: tuple[slice, slice], leds: slice = slice(None)) -> Floats:
        """A microscope's amplitudes as (LEDs, rows, columns), dark-corrected and at one exposure."""
        values = self._read(self.frames, 0, leds, *region).astype(np.float32, copy=False)
        with reading(self.path):
            values -= self.data["dark"][region] if "dark" in self.data else 0
            exposures = self.data["relative_exposure"][leds].astype(np.float32)[:, None, None]
        np.maximum(values, 0, out=values)
        if self.units == INTENSITIES:
            np.sqrt(values, out=values)
        values /= np.sqrt(exposures)
        return values
