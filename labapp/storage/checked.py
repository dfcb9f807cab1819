"""Arrays and texts that are compared with their checksums as they are read."""

import math
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # zlib's values, several times sooner

from labapp.files import in_use
from labapp_recon.errors import LabError
from labapp_recon.pixel_map import MAX_SIDE_PX

_MAX_ITEM_BYTES = 16 * MAX_SIDE_PX**2


class DamagedError(LabError):
    """What was read is not what was written."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in whatever goes wrong while its content is interpreted."""
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        if _is_lock(error, path):
            raise in_use(path) from error
        if isinstance(error, PermissionError):
            raise LabError(f"There is no permission to open {path}.") from error
        cause = str(error).partition("\n")[0]
        raise DamagedError(f"{path} cannot be read; it may be damaged: {cause}") from error


def _is_lock(error: Exception, path: Path) -> bool:
    """On Windows, HDF5's lock shows as a plain OSError, and forbids even reading the file's bytes."""
    if isinstance(error, PermissionError) and sys.platform == "win32":
        return os.access(path, os.W_OK)
    return isinstance(error, OSError) and bool(re.search("unable to lock file|already open", str(error)))


def checksum(item: NDArray[Any] | np.generic | bytes) -> int:
    return crc32(item if isinstance(item, bytes) else np.ascontiguousarray(item).data)


def write_checked(group: h5py.Group, name: str, value: NDArray[Any] | str, **attributes: Any) -> None:
    """For what is written once. Its checksum is an attribute."""
    content = value.replace("\0", "").encode(errors="backslashreplace") if isinstance(value, str) else value
    group[name] = content.decode() if isinstance(content, bytes) else content
    group[name].attrs.update(attributes, crc32=np.uint32(checksum(content)))


def read_checked(item: h5py.Dataset) -> Any:
    value = item[()]
    if "crc32" in item.attrs and checksum(value) != item.attrs["crc32"]:
        raise ValueError(f"{item.name} does not match its checksum")
    return value.decode() if isinstance(value, bytes) else value


def create_stack(
    group: h5py.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    chunks: tuple[int, ...] | None = None,
    **filters: Any,
) -> h5py.Dataset:
    """With no `chunks`, its place in the file is fixed now, so that filling it changes no HDF5 structure.

    HDF5 itself checks chunks, so that a part of an item can be read alone.
    """
    if chunks:
        chunks = (1, *map(min, chunks, shape[1:], strict=True))
        return group.create_dataset(name, shape, dtype, chunks=chunks, fletcher32=True, **filters)
    group[f"{name}_crc32"] = np.zeros(shape[0], np.uint32)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return group.create_dataset(name, shape, dtype, dcpl=properties, fill_time="never")


class _ItemWriter:
    """Writes one item of an array at a time, several times sooner than h5py's indexing."""

    def __init__(self, array: h5py.Dataset) -> None:
        self._id, self._dtype = array.id, array.dtype
        self._extent = (1, *array.shape[1:])
        self._in_file = array.id.get_space()
        self._in_memory = h5py.h5s.create_simple(self._extent)
        self._type = h5py.h5t.py_create(array.dtype)

    def write(self, index: int, item: Any) -> None:
        self._in_file.select_hyperslab((index,) + (0,) * (len(self._extent) - 1), self._extent)
        values = np.ascontiguousarray(item, self._dtype).reshape(self._extent)
        self._id.write(self._in_memory, self._in_file, values, self._type)


class CheckedStack:
    """The first `count` items of an array. Each has one of the `checksums`, or else HDF5's own."""

    def __init__(self, path: Path, name: str, array: Any, checksums: Any, count: int | None = None) -> None:
        self._path, self.name, self._array, self._checksums = path, name, array, checksums
        self.dtype: np.dtype[Any] = array.dtype
        self.shape: tuple[int, ...] = (len(array) if count is None else count, *array.shape[1:])
        read_at_once = self.shape[1:] if checksums is not None else getattr(array, "chunks", None) or ()
        if math.prod(read_at_once) * self.dtype.itemsize > _MAX_ITEM_BYTES:
            raise ValueError(f"the items of {name} are larger than {_MAX_ITEM_BYTES >> 30} GiB")

    @classmethod
    def of(cls, group: h5py.Group, name: str) -> CheckedStack:
        return cls(Path(group.file.filename), name, group[name], group.get(f"{name}_crc32"))

    @property
    def item_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, where: int | slice | tuple[Any, ...]) -> NDArray[Any]:
        index, *within = where if isinstance(where, tuple) else (where,)
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            items = [self[one, *within] for one in chosen]
            return np.array(items, self.dtype) if items else np.empty((0, *self.shape[1:]), self.dtype)
        with reading(self._path):
            if self._checksums is None:
                return np.asarray(self._array[chosen, *within])
            item = np.asarray(self._array[chosen], self.dtype)
            expected = self._checksums[chosen]
        if checksum(item) != expected:
            raise DamagedError(
                f"Item {chosen} of {self.name} in {self._path} is damaged: it does not match its checksum. "
                "`labapp verify` lists all damage."
            )
        return item[tuple(within)] if within else item

    def checksums(self) -> list[int]:
        """Of the items as they were written."""
        return list(map(checksum, self)) if self._checksums is None else self._checksums[: len(self)].tolist()

    def layers(self, index: int) -> Iterator[NDArray[Any]]:
        """An item along its first axis, a piece at a time where the file allows it."""
        if self._checksums is not None:
            return iter(self[index])
        return (self[index, layer] for layer in range(self.shape[1]))

    def column(self, if_damaged: float = math.nan) -> NDArray[Any]:
        """All of a stack of numbers."""
        with reading(self._path):
            values = np.array(self._array[: len(self)])
            if self._checksums is not None:
                found = [crc32(value) for value in values[:, None]]
                values[self._checksums[: len(self)] != found] = if_damaged
        return values

    def __setitem__(self, index: int, item: Any) -> None:
        item = np.asarray(item, self.dtype)
        self._writers[0].write(index, item)
        if self._checksums is not None:
            self._writers[1].write(index, checksum(item))

    def write_layers(self, index: int, layers: Iterable[NDArray[Any]]) -> None:
        """One that is read piece by piece never lies in memory whole."""
        if isinstance(layers, np.ndarray) or self._checksums is not None:
            self[index] = layers if isinstance(layers, np.ndarray) else list(layers)
            return
        for number, layer in enumerate(layers):
            self._array[index, number] = layer

    @cached_property
    def _writers(self) -> list[_ItemWriter]:
        return [_ItemWriter(array) for array in (self._array, self._checksums) if array is not None]
