"""Reads a dataset."""

import json
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.storage.checked import DamagedError
from labapp.storage.conditions import CAMERA_STATE, MAPS, REFERENCE_FRAMES, in_state
from labapp.storage.recorder import Capture
from labapp.storage.stored import StoredFile
from labapp_recon.beam_change import BeamChange
from labapp_recon.errors import LabError
from labapp_recon.measurement import Measurement
from labapp_recon.noise.conditions import Conditions

_CACHED_LEVELS = 8
_NUMBERS = ("data/photons", "data/photons_errors", "data/time")


class Dataset(StoredFile):
    """Measurements, each of one object by one or more exposures. A torch `DataLoader` takes it."""

    kind = "dataset"
    counted_in = "data"

    def _open(self) -> None:
        super()._open()
        self.identifier: str = self.read("entry_identifier")
        self.frames = self.stack("data/frames")
        self.units = str(self._entry["data/frames"].attrs["units"])
        if self._entry["data/frames"].shape != (self.frames_planned, *self.modality.frames_shape):
            raise ValueError("its frames do not match its optics or its count")
        self.found_whole: dict[int, bool] = {}  # of those that `is_whole` was asked about
        self._level = lru_cache(_CACHED_LEVELS)(self._read_level)
        # Consecutive exposures in one state get the very same record, and so share their solver's tables.
        self._conditions = lru_cache(1)(self._in_state)
        self._beam_changes = self.stack("data/beam_change") if self.has("data/beam_change") else None

    def __getitem__(self, index: int) -> dict[str, Any]:
        """`frame`, and `object` and `photons` where they are known."""
        item: dict[str, Any] = {"frame": self.frame(index)}
        if self.objects is not None:
            item["object"] = self.object(index)
        if not math.isnan(photons := float(self.stack("data/photons")[index])):
            item["photons"] = photons
        return item

    def frame(self, index: int) -> NDArray[Any]:
        """As measured: (rows, columns), or (exposures, rows, columns) for a measurement of several."""
        return self.frames[self._checked(index)]

    def exposures(self, index: int) -> Iterator[NDArray[Any]]:
        return self.frames.layers(index) if self.modality.exposure_axis else iter([self.frame(index)])

    def capture(self, index: int) -> Capture:
        return Capture(
            self.exposures(index), self.conditions(index), float(self.stack("data/photons")[index])
        )

    def is_whole(self, index: int) -> bool:
        """Whether its frames, its conditions and any true object can be read."""
        if index not in self.found_whole:
            self.found_whole[index] = False
            with suppress(DamagedError):
                self.found_whole[index] = bool(self[index] and self.conditions(index))
        return self.found_whole[index]

    def measurement(self, index: int) -> Measurement:
        """What a method takes: the frames, with their differentiable forward model."""
        return self.modality.measurement(self, self._checked(index))

    def conditions(self, index: int) -> list[Conditions]:
        """One for each exposure, without the reference frames."""
        states, level = self.stack("data/camera_state")[index], int(self.level_index[index])
        change = BeamChange(*(() if self._beam_changes is None else self._beam_changes[index].tolist()))
        return [self._conditions(level, state.tobytes(), change) for state in states.reshape(-1)]

    def _in_state(self, level: int, row: bytes, change: BeamChange) -> Conditions:
        return replace(in_state(self._level(level), np.frombuffer(row, CAMERA_STATE)[0]), beam_change=change)

    @cached_property
    def level_index(self) -> NDArray[np.int64]:
        return np.asarray(self.read("data/level_index")[: len(self)])

    @cached_property
    def interval_s(self) -> float | None:
        """As asked for; None if this is no time-lapse."""
        return float(self.read("data/interval")) if self.has("data/interval") else None

    def parts(self) -> dict[str, Callable[[int], Any]]:
        stacks = set(self.stack_names("data"))
        read_numbers = self.reader_of(*_NUMBERS)
        read_level = lru_cache(1)(
            self.reader_of(*filter(self.has, (f"references/{name}" for name in REFERENCE_FRAMES)))
        )
        return {
            "frame": self.reader_of(*sorted(stacks - {"data/objects", "data/camera_state", *_NUMBERS})),
            "references": lambda index: (
                self.conditions(index),
                read_numbers(index),
                read_level(self.level_index[index]),
            ),
            "object": self.reader_of(*stacks & {"data/objects"}),
        }

    def _checked(self, index: int) -> int:
        try:
            return range(len(self))[operator.index(index)]
        except TypeError:
            raise LabError(f"A dataset's index is a whole number, not {index!r:.40}.") from None

    def _read_level(self, level: int) -> Conditions:
        names = [name for name in (*MAPS, "facts") if self.has(f"references/{name}")]
        values: dict[str, Any] = {name: self.stack(f"references/{name}")[level] for name in names}
        values["facts"] = json.loads(values["facts"].item()) if "facts" in values else {}
        return Conditions(**values)
