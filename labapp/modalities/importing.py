"""What every modality's import starts from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.formats.sources import cropped, mean_frame, open_frames
from labapp.formats.stack import FrameStack, Selection
from labapp.jobs.requests.data import FramesRequest
from labapp.modalities.base import Modality
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture, DatasetPlan
from labapp_recon.errors import LabError


@dataclass
class ImportedFrames:
    request: FramesRequest[Any]
    whole: FrameStack
    units: str

    @cached_property
    def stack(self) -> FrameStack:
        return cropped(self.whole, self.request.region)

    @cached_property
    def dark(self) -> NDArray[np.float32] | None:
        return self.mean_of(self.request.dark)

    @property
    def notes(self) -> str:
        return "\n".join(f"{self.whole.path.name}: {note}." for note in self.whole.notes)

    def only(self, index: int) -> ImportedFrames:
        if not 0 <= index < self.whole.count:
            raise LabError(f"{self.whole.path} has frames 0 to {self.whole.count - 1}, and no frame {index}.")
        return replace(self, whole=replace(self.whole, count=1, read=lambda _: self.whole.frame(index)))

    def mean_of(self, frames: object) -> NDArray[np.float32] | None:
        return mean_frame(frames, self.whole, self.request.region, selection_of(self.request))

    def plan(self, modality: Modality, like: Capture, count: int) -> DatasetPlan:
        region = self.request.region
        title = self.whole.path.name + (" [{}:{}, {}:{}]".format(*region) if region else "")
        origin = Origin("imported", self.whole.simulated_devices)
        return DatasetPlan(
            origin,
            title,
            modality,
            like,
            count,
            dtype=self.whole.dtype.newbyteorder("="),
            units=self.units,
            notes=self.notes,
        )


def selection_of(request: FramesRequest[Any]) -> Selection:
    return Selection(request.dataset, request.frame_axis, request.channel, request.gamma)


@contextmanager
def imported_frames(request: FramesRequest[Any]) -> Iterator[ImportedFrames]:
    """A camera's frames, in counts or in photons."""
    if (units := (request.units or "counts").lower()) not in ("counts", "photons"):
        raise LabError(f"Unknown units {units!r}; choose counts or photons.")
    if units == "photons" and (request.dark is not None or request.em_gain is not None):
        raise LabError(
            "Frames in photons are already dark-corrected and scaled; leave out --dark and --em-gain."
        )
    with open_frames(request.source, selection_of(request)) as whole:
        yield ImportedFrames(request, whole, units)
