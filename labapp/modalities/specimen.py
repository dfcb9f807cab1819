"""A real specimen in the SLM's plane, behind coded patterns that share the light."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from labapp.modalities.base import Exposer
from labapp.modalities.defocus import Defocus
from labapp.views.panels import Panel, image_panel
from labapp_recon.measurement import Measurement

if TYPE_CHECKING:
    from labapp.bench_file import BenchConfig
    from labapp.jobs.requests.data import FramesRequest
    from labapp.storage.dataset import Dataset
    from labapp.storage.recorder import Capture
    from labapp.storage.stored import StoredFile
    from labapp_calibration.record import Calibration
    from labapp_drivers.bench import Bench


_BETWEEN_FRAMES_S = 1.0  # for the SLM, the shutter and the interlock's steps


@dataclass(frozen=True)
class Code:
    patterns: int = 4
    exposure_s: float = 0.0  # the longest that each may take


@dataclass(frozen=True)
class Specimen(Defocus):
    name = "specimen"
    noun = "measurement"
    snaps_per_exposure = 6  # the interlock takes the others on its way up
    exposure_stretch = 0.2  # and those are short

    code: Code = Code()

    @classmethod
    def load(cls, stored: StoredFile) -> Self:
        return replace(super().load(stored), code=stored.record("instrument/code", Code))

    def optics(self) -> dict[str, Any]:
        return super().optics() | {"code": self.code}

    @property
    def exposure_axis(self) -> tuple[int, ...]:
        return (self.code.patterns,) if self.code.patterns > 1 else ()

    @property
    def white(self) -> None:
        return None

    def facts(self, stored: StoredFile) -> dict[str, Any]:
        facts = super().facts(stored) | {"patterns": self.code.patterns}
        if stored.has("data/dose"):
            dose = float(stored.read("data/dose")[: len(stored)].sum())
            facts["dose_photons_per_pixel"] = None if np.isnan(dose) else round(dose, 4)
        return facts

    def measurement(self, dataset: Dataset, index: int) -> Measurement:
        patterns = dataset.stack("data/patterns")[index]
        return self.measurement_of(replace(dataset.capture(index), arrays={"patterns": patterns}))

    def measurement_of(self, capture: Capture) -> Measurement:
        from labapp_recon.specimen.measurement import SpecimenMeasurement

        exposures = list(map(self.frame_measurement, capture.frames, capture.conditions, strict=True))
        return SpecimenMeasurement(exposures, capture.arrays["patterns"])

    def first_look(self, measurement: Any) -> Panel:
        from labapp_recon.specimen.poisson_tv import approximant

        return image_panel(self, "Approximant", "phase", approximant(measurement).images["phase"])

    @classmethod
    def claims(cls, request: FramesRequest[Any]) -> bool:
        return False

    @classmethod
    def describes(cls, config: BenchConfig) -> bool:
        return False  # a run asks for it, and no bench does

    def with_patterns(self, count: int) -> Self:
        return replace(self, code=replace(self.code, patterns=count))

    @classmethod
    def on_bench(cls, config: BenchConfig, calibration: Calibration | None) -> Self:
        code = Code(exposure_s=config.layout.camera.specimen_exposure_ms / 1e3)
        return replace(super().on_bench(config, calibration), code=code)

    def within(self, interval_s: float) -> Self:
        spare_s = max(interval_s / self.code.patterns - _BETWEEN_FRAMES_S, 0)
        return replace(self, code=replace(self.code, exposure_s=min(self.code.exposure_s, spare_s / 2)))

    @property
    def unhurried_s(self) -> float:
        return self.code.exposure_s

    def capture_arrays(self) -> dict[str, NDArray[Any]]:
        shape = self.code.patterns, *self.geometry.object_shape
        own: dict[str, NDArray[Any]] = {
            "patterns": np.empty(shape, np.uint8),
            "dose": np.empty((), np.float64),
        }
        return super().capture_arrays() | own

    @contextmanager
    def recording(
        self, bench: Bench, config: BenchConfig, calibration: Calibration | None, resumed: bool = False
    ) -> Iterator[Exposer]:
        from labapp.modalities.specimen_bench import SpecimenExposer

        bench.specimen_in_beam |= resumed  # the run was cut off with it in
        exposer = SpecimenExposer(self, bench, calibration)
        try:
            yield exposer
        except BaseException as error:
            if bench.specimen_in_beam:
                error.add_note("The specimen is still in its place. Take it out before the next job.")
            raise
        exposer.take_out("No more frames are taken of it.")
