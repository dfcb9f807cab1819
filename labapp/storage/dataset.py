"""Reads a dataset."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath
from labapp.storage.checked import CheckedStack, DamagedError
from labapp.storage.nexus import Origin, StoredFile, read_json, read_text, reading
from labapp.storage.recorder import MAX_FRAMES
from labapp.storage.reference import Reference, read_reference
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation

_CACHED_LEVELS = 8


class Dataset(StoredFile):
    """Shows only the frames that were safely written. Use it in a `with` block."""

    def __init__(self, path: StrPath) -> None:
        self._levels: dict[int, Reference] = {}
        self._last_reference: tuple[tuple[int, bytes], Reference] | None = None
        super().__init__(path, "dataset")

    def _open_entry(self) -> None:
        entry, data = self.file["entry"], self.file["entry/data"]
        self.origin = read_json(entry, "origin", Origin)
        self.identifier = read_text(entry, "entry_identifier")
        self.geometry = read_json(entry, "instrument/geometry", Geometry)
        self.modulation = read_json(entry, "instrument/modulation", Modulation)
        self.frames_planned = len(data["frames"])
        done = int(data["frames_done"][()])
        if self.frames_planned > MAX_FRAMES:
            raise LabError(f"{self.path} has more than the {MAX_FRAMES:,} frames that a dataset may hold.")
        if not 0 <= done <= self.frames_planned or data["frames"].shape[1:] != self.geometry.camera_shape:
            raise ValueError("its frames do not match its geometry or its count")
        self._frames, self._states = (CheckedStack(data, name, done) for name in ("frames", "camera_state"))
        self._objects = CheckedStack(data, "objects", done) if "objects" in data else None
        self.photons: NDArray[np.float64] = data["photons"][:done]
        self.photons_requested: NDArray[np.float64] = data["photons_requested"][:done]
        self.split: NDArray[np.uint8] = data["split"][:done]
        self.level_index: NDArray[np.int64] = data["level_index"][:done]
        self.has_objects = self._objects is not None

    def __len__(self) -> int:
        return len(self.photons)

    def frame(self, index: int) -> NDArray[Any]:
        """As measured."""
        return self._frames[index]

    def object(self, index: int) -> NDArray[np.uint8]:
        """The greys that the SLM was asked to show."""
        if self._objects is None:
            raise LabError(f"{self.path} does not hold the true objects.")
        return self._objects[index]

    def reference(self, index: int) -> Reference:
        """The dark and unmodulated frames, and the camera's state, that belong to this frame."""
        state = self._states[index]
        level = int(self.level_index[index])
        if not np.array_equal(state["photons"], self.photons[index], equal_nan=True):
            raise DamagedError(f"The photon level of frame {index} of {self.path} is damaged.")
        key = level, state.tobytes()
        if self._last_reference is None or self._last_reference[0] != key:
            self._last_reference = key, self._level(level).in_state(state)
        return self._last_reference[1]

    def blocks(self) -> NDArray[np.int64]:
        """The same number for consecutive frames that share one reference and one photon level."""
        checksums = self.file["entry/data/camera_state_crc32"][: len(self)]
        return np.cumsum(np.r_[False, (np.diff(checksums) != 0) | (np.diff(self.level_index) != 0)])

    def _level(self, level: int) -> Reference:
        if level not in self._levels:
            if len(self._levels) >= _CACHED_LEVELS:
                del self._levels[next(iter(self._levels))]
            with reading(self.path):
                self._levels[level] = read_reference(self.file["entry/references"], level)
        return self._levels[level]
