"""What datasets and results share: HDF5 in NeXus style, with a kind and a format version."""

import json
import os
import shutil
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, TypeVar

import h5py
import numpy as np
from pydantic import TypeAdapter

from labapp.files import StrPath
from labapp_recon.errors import LabError

FORMAT_VERSION = 1
_SPARE_BYTES = 2**26

Value = TypeVar("Value")


@dataclass(frozen=True)
class Origin:
    """Where frames came from. Everything made from them repeats it."""

    source: str  # "acquired" or "imported"
    simulated_devices: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.simulated_devices:
            return f"SIMULATED ({', '.join(self.simulated_devices)})"
        return "measured" if self.source == "acquired" else self.source


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def create_entry(file: h5py.File, kind: str, shown: str, title: str, origin: Origin) -> h5py.Group:
    file.attrs.update(NX_class="NXroot", default="entry", labapp=kind, format_version=FORMAT_VERSION)
    entry = create_group(file, "entry", "NXentry", default=shown, simulated=bool(origin.simulated_devices))
    entry["title"] = f"{origin}: {title}"
    entry["start_time"] = now()
    entry["program_name"] = f"labapp {version('labapp')}"
    write_json(entry, "origin", origin)
    return entry


def create_group(parent: h5py.Group, name: str, nexus_class: str, **attributes: Any) -> h5py.Group:
    group = parent.create_group(name)
    group.attrs.update(NX_class=nexus_class, **attributes)
    return group


def allocate(
    group: h5py.Group, name: str, shape: tuple[int, ...], dtype: Any, **attributes: Any
) -> h5py.Dataset:
    """An array whose place in the file is fixed now, so that filling it changes no HDF5 structure."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dataset = group.create_dataset(name, shape, dtype, dcpl=properties, fill_time="never")
    dataset.attrs.update(attributes)
    return dataset


def write_json(group: h5py.Group, name: str, value: object) -> None:
    text = TypeAdapter(type(value)).dump_json(value)
    group[name] = text.decode()
    group[name].attrs["crc32"] = np.uint32(zlib.crc32(text))


def read_json(group: h5py.Group, name: str, kind: type[Value]) -> Value:
    text = group[name][()]
    if zlib.crc32(text) != group[name].attrs["crc32"]:
        raise ValueError(f"{name} does not match its checksum")
    return TypeAdapter(kind).validate_python(json.loads(text))


def read_text(group: h5py.Group, name: str) -> str:
    return str(group[name].asstr()[()])


def require_space(path: Path, needed_bytes: int) -> None:
    free_bytes = shutil.disk_usage(path.resolve().parent).free
    if needed_bytes + _SPARE_BYTES > free_bytes:
        raise LabError(
            f"{path} will need {needed_bytes / 1e9:.2f} GB, but its disk has {free_bytes / 1e9:.2f} GB free."
        )


def reserve_space(path: Path) -> None:
    """Claims the blocks of what `allocate` laid out, so that a disk that fills later cannot touch the run."""
    if hasattr(os, "posix_fallocate"):  # Windows claims them as it sets the file's length
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in whatever goes wrong while its content is interpreted."""
    try:
        yield
    except BlockingIOError as error:
        raise LabError(f"{path} is in use by another program. Wait for it to finish, or close it.") from error
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise LabError(f"{path} cannot be read; it may be damaged: {cause}") from error


def file_kind(path: Path) -> str:
    """What labapp wrote there: a dataset or a result."""
    if not path.is_file():
        raise LabError(f"{path} is a folder, not a file." if path.is_dir() else f"{path} does not exist.")
    with reading(path):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                kind, found = file.attrs.get("labapp"), file.attrs.get("format_version")
            if kind is not None and found != FORMAT_VERSION:
                raise LabError(
                    f"{path} has {kind} format {found}; this labapp reads {FORMAT_VERSION}. Upgrade it."
                )
            if kind is not None:
                return str(kind)
    raise LabError(
        f"{path} is not a file that labapp wrote. Frames from elsewhere go through `labapp import`."
    )


def open_file(path: Path, kind: str) -> h5py.File:
    if (found := file_kind(path)) != kind:
        advice = " Run `labapp reconstruct` on it first." if kind == "result" else ""
        raise LabError(f"{path} is a {found}, not a {kind}.{advice}")
    with reading(path):
        return h5py.File(path)


class StoredFile(ABC):
    """A file of one kind, open for reading. Use it in a `with` block."""

    def __init__(self, path: StrPath, kind: str) -> None:
        self.path = Path(path)
        self.file = open_file(self.path, kind)
        try:
            with reading(self.path):
                self._open_entry()
        except LabError:
            self.file.close()
            raise

    @abstractmethod
    def _open_entry(self) -> None: ...

    def close(self) -> None:
        self.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()
