"""Reads a dataset."""

import zlib
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath
from labapp.storage.nexus import Origin, open_file, read_json, read_text, reading
from labapp.storage.recorder import MAX_FRAMES
from labapp.storage.reference import Reference
from recon.errors import LabError
from recon.geometry import Geometry
from recon.modulation import Modulation

_CACHED_REFERENCES = 8


class Dataset:
    """Shows only the frames that were safely written. Use it in a `with` block."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.file = open_file(self.path, "dataset")
        self._references: dict[int, Reference] = {}
        try:
            with reading(self.path):
                self._read_outline()
        except LabError:
            self.file.close()
            raise

    def _read_outline(self) -> None:
        entry, data = self.file["entry"], self.file["entry/data"]
        self.origin = read_json(entry, "origin", Origin)
        self.identifier = read_text(entry, "entry_identifier")
        self.geometry = read_json(entry, "instrument/geometry", Geometry)
        self.modulation = read_json(entry, "instrument/modulation", Modulation)
        self._frames, self._objects = data["frames"], data.get("objects")
        self.frames_planned, done = len(self._frames), int(data["frames_done"][()])
        if (
            not 0 <= done <= self.frames_planned <= MAX_FRAMES
            or self._frames.shape[1:] != self.geometry.camera_shape
        ):
            raise ValueError("its frames do not match its geometry or its count")
        self.photons: NDArray[np.float64] = data["photons"][:done]
        self.photons_requested: NDArray[np.float64] = data["photons_requested"][:done]
        self.split: NDArray[np.uint8] = data["split"][:done]
        self.reference_numbers: NDArray[np.int32] = data["reference"][:done]
        self._checksums: NDArray[np.uint32] = data["crc32"][:done]
        self.has_objects = self._objects is not None

    def __len__(self) -> int:
        return len(self.photons)

    def frame(self, index: int) -> NDArray[Any]:
        """As measured."""
        index = range(len(self))[index]
        with reading(self.path):
            frame: NDArray[Any] = self._frames[index]
        if zlib.crc32(frame.data) != self._checksums[index]:
            raise LabError(f"Frame {index} of {self.path} is damaged: it does not match its checksum.")
        return frame

    def object(self, index: int) -> NDArray[np.uint8]:
        """The greys that the SLM was asked to show."""
        if self._objects is None:
            raise LabError(f"{self.path} does not hold the true objects.")
        index = range(len(self))[index]
        with reading(self.path):
            return np.asarray(self._objects[index])

    def reference(self, index: int) -> Reference:
        """The dark and unmodulated frames, and the camera's state, that belong to this frame."""
        number = int(self.reference_numbers[index])
        if number not in self._references:
            if len(self._references) >= _CACHED_REFERENCES:
                del self._references[next(iter(self._references))]
            with reading(self.path):
                self._references[number] = Reference.read(self.file[f"entry/references/{number:05}"])
        return self._references[number]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.file.close()
