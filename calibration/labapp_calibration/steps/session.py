"""What every step works with: the bench, the operator's choices, and someone watching."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from labapp_calibration.existing.meter_log import MeterLog
from labapp_calibration.fits.frames import Image
from labapp_calibration.plots import Plot
from labapp_calibration.record import StepName
from labapp_calibration.references import Stack, blank
from labapp_calibration.results import CameraResponse
from labapp_calibration.values import Strict
from labapp_drivers.bench import Bench
from labapp_drivers.errors import DeviceError
from labapp_drivers.protocols import Frame
from labapp_recon.geometry import Geometry
from labapp_recon.progress import Progress, silent

_SHORT_EXPOSURES_S = (1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05)


@dataclass(frozen=True)
class Choices:
    """What the operator knows and the bench file does not say."""

    use_meter: bool = True
    camera_side: Literal["before", "after"] | None = None  # of the focus; None: as earlier, or the bench file
    camera_response: CameraResponse | None = None  # from recorded stacks, in place of photon transfer
    meter_logs: tuple[tuple[float, MeterLog], ...] = ()  # by nominal density, in place of the sweep
    transmission_after_meter: float | None = None  # of a filter between the meter's place and the camera

    @property
    def steps_affected(self) -> set[StepName]:
        """Those that an earlier calibration must repeat, or a choice would be ignored."""
        meter = not self.use_meter or self.meter_logs or self.transmission_after_meter
        made: dict[StepName, object] = {
            "camera": self.camera_response,
            "meter": meter,
            "geometry": self.camera_side,
        }
        return {step for step, choice in made.items() if choice}


@dataclass(frozen=True)
class Finding:
    """A step's result and the verdict on it. A step that fails raises LabError instead."""

    result: Strict | None
    reason: str
    outcome: Literal["passed", "warning", "skipped"] = "passed"
    revised: Mapping[str, object] = field(default_factory=dict)  # of earlier steps, by the record's fields

    @classmethod
    def of(cls, result: Strict, reason: str, warnings: Sequence[str]) -> Finding:
        return cls(result, " ".join([*warnings, reason]), "warning" if warnings else "passed")


@dataclass
class Session:
    bench: Bench
    nominal: Geometry  # as the bench file states it
    choices: Choices = Choices()
    progress: Progress = silent
    show_plots: Callable[[list[Plot]], None] = lambda plots: None
    show_frame: Callable[[Frame], None] = lambda frame: None

    def each[Item](self, stage: str, items: Sequence[Item]) -> Iterator[Item]:
        for done, item in enumerate(items):
            self.progress(stage, done, len(items))
            yield item
        self.progress(stage, len(items), len(items))

    def lit(self, count: int) -> Stack:
        self.bench.unblock_beam()
        return self._frames(count)

    def dark(self, count: int) -> Stack:
        self.bench.block_beam()
        return self._frames(count)

    def _frames(self, count: int) -> Stack:
        stack = np.stack([self.bench.snap() for _ in range(count)])
        self.show_frame(stack[-1])
        return stack

    def blank(self) -> None:
        """Drive 0 all over, whatever table an earlier step left."""
        self.bench.lookup_table = np.arange(256)
        blank(self.bench)

    def set_density(self, density: float) -> float:
        """Returns the nominal density that the filters reached."""
        filters = self.bench.filters
        return filters.density(self.bench.move_filters(filters.position_for(density)))

    def expose(self, exposure_s: float) -> float:
        """Near this exposure: whole SLM refreshes if it spans one, as a panel flickers within each."""
        refresh_hz = self.bench.layout.slm.refresh_hz
        if exposure_s * refresh_hz >= 1:
            exposure_s = int(exposure_s * refresh_hz + 1e-6) / refresh_hz
        return self.bench.set_exposure(max(exposure_s, self.shortest_exposure_s))

    @cached_property
    def shortest_exposure_s(self) -> float:
        for exposure_s in _SHORT_EXPOSURES_S:
            with suppress(DeviceError):
                return self.bench.set_exposure(exposure_s)
        return self.bench.set_exposure(0.1)


def mean_frame(stack: Stack) -> Image:
    return np.asarray(stack.mean(axis=0, dtype=np.float32))
