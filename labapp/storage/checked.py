"""Stacks of pictures that are compared with their checksums as they are read."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # zlib's values, several times sooner

from labapp.storage.nexus import allocate, reading
from labapp_recon.errors import LabError
from labapp_recon.geometry import MAX_SIDE_PX

_MAX_ITEM_BYTES = 16 * MAX_SIDE_PX**2


class DamagedError(LabError):
    """What was read is not what was written."""


def checksum(item: NDArray[Any] | np.void) -> int:
    return crc32(np.ascontiguousarray(item).data)


def allocate_checked(
    group: h5py.Group, name: str, shape: tuple[int, ...], dtype: Any, **attributes: Any
) -> None:
    group[f"{name}_crc32"] = np.zeros(shape[0], np.uint32)
    allocate(group, name, shape, dtype, **attributes)


class ItemWriter:
    """Writes one item of an array at a time, several times sooner than h5py's indexing."""

    def __init__(self, array: h5py.Dataset) -> None:
        self._id = array.id
        self._dtype = array.dtype
        self._extent = (1, *array.shape[1:])
        self._in_file = array.id.get_space()
        self._in_memory = h5py.h5s.create_simple(self._extent)
        self._type = h5py.h5t.py_create(array.dtype)

    def write(self, index: int, item: Any) -> None:
        self._in_file.select_hyperslab((index,) + (0,) * (len(self._extent) - 1), self._extent)
        values = np.ascontiguousarray(item, self._dtype).reshape(self._extent)
        self._id.write(self._in_memory, self._in_file, values, self._type)


class CheckedStack:
    """The first `count` items of the array `name`, whose checksums lie beside it in `name_crc32`."""

    def __init__(self, group: h5py.Group, name: str, count: int | None = None) -> None:
        self._array, self._checksums = group[name], group[f"{name}_crc32"]
        self._path = Path(group.file.filename)
        self.name = str(self._array.name)
        self.dtype: np.dtype[Any] = self._array.dtype
        self.shape: tuple[int, ...] = (len(self._array) if count is None else count, *self._array.shape[1:])
        if math.prod(self.shape[1:]) * self.dtype.itemsize > _MAX_ITEM_BYTES:
            raise ValueError(f"the items of {self.name} are larger than {_MAX_ITEM_BYTES >> 30} GiB")

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice) -> NDArray[Any]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return np.array([self[one] for one in chosen], self.dtype).reshape(-1, *self.shape[1:])
        with reading(self._path):
            item: NDArray[Any] = self._array[chosen]
            expected = self._checksums[chosen]
        if checksum(item) != expected:
            raise DamagedError(
                f"Item {chosen} of {self.name} in {self._path} is damaged: it does not match its checksum. "
                "`labapp verify` lists all damage."
            )
        return item

    def __setitem__(self, index: int | slice, item: Any) -> None:
        """A slice gets the same item in each place."""
        item = np.asarray(item, self.dtype)
        if isinstance(index, slice):
            self._array[index] = item
            self._checksums[index] = checksum(item)
        else:
            for writer, value in zip(self._writers, (item, checksum(item)), strict=True):
                writer.write(index, value)

    @cached_property
    def _writers(self) -> tuple[ItemWriter, ItemWriter]:
        return ItemWriter(self._array), ItemWriter(self._checksums)
