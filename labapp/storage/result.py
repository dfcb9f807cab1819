"""A reconstruction's file. It carries the truth along, where known, so that it can be scored on its own."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath, as_path, require_size_allowed, require_space, reserve_space
from labapp.storage.checked import CheckedStack, DamagedError, create_stack, write_checked
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import as_json, create_entry, create_group, file_kind
from labapp.storage.split import Split
from labapp.storage.stored import StoredFile
from labapp_recon.errors import LabError
from labapp_recon.measurement import Estimate, Evidence

_IMAGES = ("phase", "amplitude", "phase_errors")
_NOTES = np.dtype("S2048")
_ROW_BYTES = 16  # an item's checksum, and its share of the dataset's columns
_WHOLE_BYTES = 2**25  # a larger image is stored in chunks, so that a part can be read alone
_CHUNKS = (512, 512, 3)


@dataclass(frozen=True)
class Process:
    """How a result was made."""

    method: str
    dataset: str
    dataset_identifier: str
    frames: int
    settings: dict[str, Any]
    note: str = ""
    learned_from_dataset: bool = False  # from some of its objects: see `Result.seen`


class Result(StoredFile):
    """`phase` in radians, `amplitude`, `phase_errors` and `objects` are read when indexed, or are None."""

    kind = "result"
    counted_in = "reconstruction"

    def _open(self) -> None:
        super()._open()
        self.process = self.record("process", Process)
        self.images = {
            name: self.stack(f"reconstruction/{name}")
            for name in _IMAGES
            if self.has(f"reconstruction/{name}")
        }
        self.phase, self.amplitude, self.phase_errors = map(self.images.get, _IMAGES)
        self.image_shape = self.images[self.modality.quantity].shape[1:]
        self.pitch_m = self.modality.object_pitch_m(self.image_shape)

    @cached_property
    def misfit(self) -> NDArray[np.float64]:
        """Above 1, an estimate does not explain its frames. NaN: it could not be judged."""
        return self.stack("reconstruction/misfit").column()

    @cached_property
    def flagged(self) -> NDArray[np.bool_]:
        return self.stack("reconstruction/flagged").column(if_damaged=True)

    @cached_property
    def residual(self) -> NDArray[np.float64]:
        return self.stack("reconstruction/residual").column()

    @cached_property
    def skipped(self) -> NDArray[np.bool_]:
        """These have no estimate: their images are zeros, they are flagged, and their notes say why."""
        if not self.has("reconstruction/skipped"):
            return np.zeros(len(self), bool)
        return self.stack("reconstruction/skipped").column(if_damaged=True)

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """The model has learned from these measurements' objects, so their scores would flatter it."""
        if self.has("data/seen"):
            return np.asarray(self.read("data/seen")[: len(self)])
        return np.asarray((self.split != Split.TEST) & self.process.learned_from_dataset)

    def notes(self, *indices: int) -> list[str]:
        """On the whole result, and on these measurements. Each is given once."""
        own = [
            self.stack("reconstruction/notes")[index].item()
            for index in indices
            if self.has("reconstruction/notes")
        ]
        lines = [
            self.process.note,
            *(line for text in own for line in text.decode(errors="ignore").split("\n")),
        ]
        return list(dict.fromkeys(filter(None, lines)))

    def estimate(self, index: int, stride: int = 1) -> Estimate:
        """Every `stride`th row and column."""
        images: dict[str, Any] = {
            name: stack[index, ::stride, ::stride] for name, stack in self.images.items()
        }
        return Estimate(
            **images, notes=tuple(self.notes(index)), residual=self.residual[index], misfit=self.misfit[index]
        )

    def parts(self) -> dict[str, Callable[[int], Any]]:
        names = {stack.name for stack in self.images.values()}
        return {name: stack.__getitem__ for name, stack in self.images.items()} | {
            "object": self.reader_of(*self.stack_names("data")),
            "fit": self.reader_of(*set(self.stack_names("reconstruction")) - names),
        }


def open_stored(file: StrPath) -> Dataset | Result:
    return Dataset(file) if file_kind(as_path(file, "The file")) == "dataset" else Result(file)


def _items(estimate: Estimate, evidence: Evidence) -> dict[str, NDArray[Any]]:
    return {
        **{name: np.asarray(value) for name, value in estimate.details.items()},
        "evidence": np.array(tuple(evidence.values()), [(name, "<f8") for name in evidence]),
        "misfit": np.array(estimate.misfit, np.float64),
        "flagged": np.array(estimate.misfit > 1),
        "residual": np.array(estimate.residual, np.float64),
        "skipped": np.array(False),
        "notes": _notes(*estimate.notes),
        **estimate.images,
    }


def _notes(*notes: str) -> NDArray[np.bytes_]:
    return np.array("\n".join(notes).encode(errors="backslashreplace"), _NOTES)


class ResultWriter:
    """The first estimate tells what the file must hold. It goes on with the same job's file."""

    def __init__(self, path: Path, dataset: Dataset, process: Process, seen: NDArray[np.bool_]) -> None:
        self._seen = seen
        self._path, self._dataset, self._process = path, dataset, process
        self._file: h5py.File | None = None
        self.evidence: list[Evidence] = []  # of what an earlier run left; empty for one that it skipped
        with suppress(LabError), Result(path) as begun:
            if begun.file.attrs.get("job") == as_json(process):
                rows = begun.stack("reconstruction/evidence")[:]
                self.evidence = [dict(zip(rows.dtype.names or (), row, strict=True)) for row in rows.tolist()]
                mended = dataset.path.stat().st_mtime_ns > path.stat().st_mtime_ns
                for index in np.flatnonzero(begun.skipped)[::-1].tolist():
                    self.evidence[index] = {}
                    if mended:
                        del self.evidence[index:]
        self._skipped_first: dict[int, str] = {}  # they wait until there is a file
        if self.evidence:
            self._open()

    def add(self, index: int, estimate: Estimate, evidence: Evidence) -> None:
        items = _items(estimate, evidence)
        if self._file is None:
            self._create(estimate, items)
            self._open()
            for skipped in self._skipped_first.items():
                self.skip(*skipped)
        if sorted(items) != self._names:
            raise LabError(f"{self._process.method} gave other arrays for frame {index} than for the first.")
        self._write(index, items)

    def skip(self, index: int, cause: str) -> None:
        if self._file is None:
            self._skipped_first[index] = cause
            return
        stacks = {name: self._stack(f"reconstruction/{name}") for name in self._names}
        blanks = {name: np.zeros(stack.shape[1:], stack.dtype) for name, stack in stacks.items()}
        note = _notes(f"{self._dataset.modality.noun.capitalize()} {index} was skipped. {cause}")
        verdict = {"misfit": math.inf, "residual": math.nan, "flagged": True, "skipped": True, "notes": note}
        self._write(index, blanks | verdict)

    def require_an_estimate(self) -> None:
        if self._file is None:
            raise LabError(self._skipped_first[0])

    def _open(self) -> None:
        require_size_allowed(self._path, self._path.stat().st_size)
        self._file = h5py.File(self._path, "r+")
        self._stack = cache(partial(CheckedStack.of, self._file["entry"]))
        self._count = self._file["entry/reconstruction/frames_done"]
        self._names = str(self._file["entry/reconstruction"].attrs["items"]).split()

    def _write(self, index: int, items: Mapping[str, Any]) -> None:
        if self._dataset.objects is not None:
            try:
                self._stack("data/objects")[index] = self._dataset.object(index)
            except DamagedError as error:  # left unwritten, the true object counts as damaged here too
                items = {**items, "notes": _notes(str(error), items["notes"].item().decode(errors="ignore"))}
        for name, item in items.items():
            self._stack(f"reconstruction/{name}")[index] = item
        assert self._file is not None
        self._file.flush()
        self._count[()] = index + 1

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _create(self, first: Estimate, items: dict[str, NDArray[Any]]) -> None:
        dataset, modality, count = self._dataset, self._dataset.modality, len(self._dataset)
        object_bytes = 0 if dataset.objects is None else dataset.objects.item_bytes
        once_bytes = sum(map(len, dataset.instrument().values())) + sum(
            each.nbytes for each in first.instrument.values()
        )
        each_bytes = sum(item.nbytes + _ROW_BYTES for item in items.values()) + object_bytes
        each_bytes += dataset.stack("data/camera_state").item_bytes
        self._path.unlink(missing_ok=True)
        require_space(self._path, once_bytes + count * each_bytes)
        with h5py.File(self._path, "w") as file:
            title = f"{self._process.method} of {dataset.path.name}"
            entry = create_entry(file, "result", title, dataset.origin, modality, dataset.instrument())
            file.attrs["job"] = as_json(self._process)
            write_checked(
                entry,
                "process",
                as_json(replace(self._process, settings={**self._process.settings, **first.settings})),
            )
            data = create_group(entry, "data", "NXcollection")
            for name in ("photons", "photons_errors", "time"):
                write_checked(data, name, dataset.stack(f"data/{name}").column())
            for name in ("photons_requested", "split", "object_index"):
                write_checked(data, name, dataset.read(f"data/{name}")[:count])
            write_checked(data, "seen", self._seen)
            write_checked(data, "camera_state", dataset.read("data/camera_state")[:count])
            write_checked(create_group(entry, "sample", "NXsample"), "name", dataset.sample)
            if dataset.objects is not None:
                create_stack(data, "objects", dataset.objects.shape, dataset.objects.dtype)
            group = create_group(
                entry, "reconstruction", "NXdata", signal=modality.quantity, items=" ".join(sorted(items))
            )
            group["frames_done"] = 0
            self._describe_axes(group, first.images[modality.quantity].shape)
            for name, array in first.instrument.items():
                write_checked(group, name, array)
            for name, item in items.items():
                chunks = _CHUNKS[: item.ndim] if item.nbytes > _WHOLE_BYTES else None
                create_stack(group, name, (count, *item.shape), item.dtype, chunks)
            for name, image in first.images.items():
                group[name].attrs["interpretation"] = "image" if image.ndim == 2 else "rgb-image"
            if first.phase is not None:
                sign = "known" if first.phase_sign_known else "unknown"
                zero = modality.phase_zero or "arbitrary: the phase is relative"
                group["phase"].attrs.update(units="rad", zero=zero, sign=sign)
        reserve_space(self._path)

    def _describe_axes(self, group: h5py.Group, shape: tuple[int, ...]) -> None:
        if pitch_m := self._dataset.modality.object_pitch_m(shape):
            group.attrs.update(pitch_m=pitch_m, axes=[".", "y", "x"])
            for name, side in zip("yx", shape, strict=True):
                write_checked(group, name, (np.arange(side) - (side - 1) / 2) * pitch_m * 1e6, units="um")
