"""Stacks of pictures that are compared with their checksums as they are read."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # zlib's values, several times sooner

from labapp.storage.nexus import allocate, reading
from recon.errors import LabError
from recon.geometry import MAX_SIDE_PX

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


class CheckedStack:
    """The first `count` items of the array `name`, whose checksums lie beside it in `name_crc32`."""

    def __init__(self, group: h5py.Group, name: str, count: int | None = None) -> None:
        self._array, self._checksums = group[name], group[f"{name}_crc32"]
        self._path, self.name = Path(group.file.filename), str(self._array.name)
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
        self._array[index] = item
        self._checksums[index] = checksum(item)
