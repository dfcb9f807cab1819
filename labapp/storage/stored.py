"""What the readers of datasets and results share."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Self

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from labapp.files import StrPath, as_path
from labapp.modalities import modality_named
from labapp.storage.checked import CheckedStack, DamagedError, read_checked, reading
from labapp.storage.migrations import missing_from
from labapp.storage.nexus import Origin, file_kind
from labapp.storage.split import fingerprint
from labapp_recon.errors import LabError

MAX_MEASUREMENTS = 2_000_000


class StoredFile:
    """Shows only the measurements that were safely written. Names are paths under /entry."""

    kind: ClassVar[str]
    counted_in: ClassVar[str]

    def __init__(self, path: StrPath) -> None:
        self.path = as_path(path, f"A {self.kind}")
        if (found := file_kind(self.path)) != self.kind:
            advice = " Run `labapp reconstruct` on it first." if self.kind == "result" else ""
            raise LabError(f"{self.path} is a {found}, not a {self.kind}.{advice}")
        self._stacks: dict[str, CheckedStack] = {}
        self._absolute_path = self.path.resolve()
        with reading(self.path):
            self.file = h5py.File(self.path)
            try:
                self._open()
            except BaseException:
                self.file.close()
                raise

    def _open(self) -> None:
        self._entry = self.file["entry"]
        self.migrated = missing_from(self.file)
        self.frames_planned = len(self._entry["data/split"])
        self._count = int(self._entry[self.counted_in]["frames_done"][()])
        if not 0 <= self._count <= self.frames_planned <= MAX_MEASUREMENTS:
            raise ValueError(f"its count of frames is impossible, or over {MAX_MEASUREMENTS:,}")
        self.origin = self.record("origin", Origin)
        self.modality = modality_named(self.read("modality")).load(self)
        self.objects = self.stack("data/objects") if self.has("data/objects") else None

    def __len__(self) -> int:
        return self._count

    def require_frame(self, index: int) -> None:
        if not 0 <= index < len(self):
            counted = self.modality.counted(len(self))
            raise LabError(f"{self.path} has {counted}, counted from 0; there is no frame {index}.")

    def has(self, name: str) -> bool:
        return name in self.migrated or name in self._entry

    def read(self, name: str) -> Any:
        """A text or an array that was written once."""
        with reading(self.path):
            return self.migrated[name] if name in self.migrated else read_checked(self._entry[name])

    def record[Value](self, name: str, kind: type[Value]) -> Value:
        with reading(self.path):
            return TypeAdapter(kind).validate_python(json.loads(self.read(name)))

    def instrument(self) -> dict[str, str]:
        return {name: self.read(f"instrument/{name}") for name in self._entry["instrument"]}

    def read_all_written_once(self) -> None:
        with reading(self.path):
            names: list[str] = []
            self._entry.visit(names.append)
            for name in names:
                if "crc32" in self._entry[name].attrs:
                    self.read(name)

    def stack(self, name: str) -> CheckedStack:
        """An array with an item for each measurement or, under `references`, for each light level."""
        if name not in self._stacks:
            count = None if name.startswith("references") else len(self)
            with reading(self.path):
                array = self.migrated[name] if name in self.migrated else self._entry[name]
                own = None if name in self.migrated else self._entry.get(f"{name}_crc32")
                self._stacks[name] = CheckedStack(
                    self.path, name, array, self.migrated.get(f"{name}_crc32", own), count
                )
        return self._stacks[name]

    def stack_names(self, group: str) -> list[str]:
        """The arrays there that have checksums for their items."""
        with reading(self.path):
            items = self._entry.get(group, {})
            return [
                f"{group}/{name}"
                for name in items
                if self.has(f"{group}/{name}_crc32") or items[name].fletcher32
            ]

    def parts(self) -> dict[str, Callable[[int], Any]]:
        """What reads each measurement's parts, by the names under which damage is reported."""
        raise NotImplementedError

    def reader_of(self, *names: str) -> Callable[[int], Any]:
        stacks = [self.stack(name) for name in names]
        return lambda index: [
            sum(1 for _ in each.layers(index)) if len(each.shape) > 3 else each[index] for each in stacks
        ]

    @cached_property
    def photons(self) -> NDArray[np.float64]:
        """Detected per pixel. NaN where that is not known, or the number is damaged."""
        return self.stack("data/photons").column()

    @cached_property
    def unix_times_s(self) -> NDArray[np.float64]:
        """When each measurement began. NaN where that is not known, or the number is damaged."""
        return self.stack("data/time").column() if self.has("data/time") else np.full(len(self), math.nan)

    @cached_property
    def times_s(self) -> NDArray[np.float64]:
        """As `unix_times_s`, since the first."""
        return self.unix_times_s - float(np.fmin.reduce(self.unix_times_s, initial=math.inf))

    @property
    def sample(self) -> str:
        return str(self.read("sample/name")) if self.has("sample/name") else ""

    @cached_property
    def photons_requested(self) -> NDArray[np.float64]:
        return np.asarray(self.read("data/photons_requested")[: len(self)])

    @cached_property
    def levels_requested(self) -> NDArray[np.float64]:
        """Each once, from the faintest."""
        return np.unique(self.photons_requested)

    @cached_property
    def split(self) -> NDArray[np.uint8]:
        return np.asarray(self.read("data/split")[: len(self)])

    def object(self, index: int) -> NDArray[Any]:
        """The truth as stored: the SLM's greys, or a sample's amplitude from 0 to 1."""
        if self.objects is None:
            raise LabError(f"{self.path} does not hold the true objects.")
        return self.objects[index]

    @cached_property
    def fingerprints(self) -> NDArray[np.int64]:
        """Of each measurement's true object; -1 where that is unknown or damaged."""
        found = np.full(len(self), -1)
        for index in range(len(self.objects or ())):
            with suppress(DamagedError):
                found[index] = fingerprint(self.object(index))
        return found

    def close(self) -> None:
        self.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file for itself."""
        return type(self), (self._absolute_path,)
