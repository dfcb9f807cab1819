"""One defocused frame of an object on the SLM."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from labapp.files import StrPath
from labapp.modalities.base import BenchModality, Exposer, Imported
from labapp.views.panels import Panel, image_panel
from labapp_recon.beam_change import BeamChange
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.measured_light import MeasuredLight
from labapp_recon.measurement import Measurement
from labapp_recon.modulation import Modulation
from labapp_recon.noise.conditions import Conditions

if TYPE_CHECKING:
    from labapp.bench_file import BenchConfig
    from labapp.jobs.requests.data import FramesRequest
    from labapp.storage.dataset import Dataset
    from labapp.storage.recorder import Capture
    from labapp.storage.stored import StoredFile
    from labapp_calibration.record import Calibration
    from labapp_drivers.bench import Bench
    from labapp_recon.defocus.learning.examples import Examples
    from labapp_recon.defocus.measurement import DefocusMeasurement


@dataclass(frozen=True)
class Defocus(BenchModality):
    """Whatever needs torch or the drivers is imported when it is used, so that reading a file stays quick."""

    name = "defocus"
    phase_zero = "the unmodulated surround"
    baseline = "approximant"
    import_options = ("units", "dark", "em_gain", "bench", "calibration")
    snaps_per_level = 30

    geometry: Geometry
    modulation: Modulation

    @classmethod
    def load(cls, stored: StoredFile) -> Self:
        geometry = stored.record("instrument/geometry", Geometry)
        if stored.has("instrument/light"):
            geometry = replace(geometry, light=stored.record("instrument/light", MeasuredLight))
        return cls(geometry, stored.record("instrument/modulation", Modulation))

    def optics(self) -> dict[str, Any]:
        measured = {"light": self.geometry.light} if self.geometry.light else {}
        return {"geometry": self.geometry, "modulation": self.modulation, **measured}

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.geometry.camera_shape

    @property
    def camera_pitch_m(self) -> float:
        return self.geometry.camera_pitch_m

    @property
    def wavelength_m(self) -> float:
        return self.geometry.wavelength_m

    def object_pitch_m(self, shape: tuple[int, ...]) -> float:
        return self.geometry.object_pitch_m

    @property
    def white(self) -> float | None:
        return self.modulation.phase_range_rad

    def facts(self, stored: StoredFile) -> dict[str, Any]:
        facts = {
            "geometry": TypeAdapter(Geometry).dump_python(self.geometry),
            "beam": "measured" if self.geometry.light else "ideal",
        }
        if stored.has("data/beam_change"):
            rows = stored.read("data/beam_change")[: len(stored)]
            for index in np.sort(np.unique(rows, return_index=True, axis=0)[1]).tolist():
                if advice := BeamChange(*rows[index].tolist()).advice():
                    return facts | {"measure_again": f"From {self.noun} {index} on: {advice}"}
        return facts

    def capture_arrays(self) -> dict[str, NDArray[Any]]:
        return super().capture_arrays() | {"beam_change": np.array(BeamChange())}

    def measurement_of(self, capture: Capture) -> Measurement:
        return self.frame_measurement(next(iter(capture.frames)), capture.conditions[0])

    def frame_measurement(self, counts: NDArray[Any], conditions: Conditions) -> DefocusMeasurement:
        """With the beam where the references last saw it."""
        from labapp_recon.defocus.measurement import DefocusMeasurement

        geometry = conditions.beam_change.applied(self.geometry)
        return DefocusMeasurement(geometry, self.modulation, counts, conditions)

    def first_look(self, measurement: Any) -> Panel:
        from labapp_recon.defocus.projections import approximant

        return image_panel(
            self, "Approximant", "phase", approximant(measurement).images["phase"], to_scale=False
        )

    def training_examples(self, dataset: Dataset) -> Examples:
        from labapp.modalities.defocus_examples import RecordedExamples

        return RecordedExamples(dataset, self.geometry, self.modulation)

    @classmethod
    def claims(cls, request: FramesRequest[Any]) -> bool:
        return True

    @classmethod
    def imported(cls, request: FramesRequest[Any]) -> AbstractContextManager[Imported]:
        from labapp.modalities.defocus_import import imported

        return imported(request)

    @classmethod
    def on_bench(cls, config: BenchConfig, calibration: Calibration | None) -> Self:
        return cls((calibration or config).geometry, (calibration or config).modulation)

    @classmethod
    def calibration_of(cls, bench: StrPath | BenchConfig | None, calibration: StrPath | None) -> Calibration:
        """Of a bench that is not switched on: for importing its frames, or simulating them."""
        from labapp.bench.calibrations import calibration_for
        from labapp.bench_file import load_bench

        if not cls.describes(config := load_bench(bench)):
            raise LabError(f"{config.source} has another layout than the defocus one, which this job is for.")
        if (record := calibration_for(config, calibration)) is None:
            raise LabError(
                f"This needs the calibration of {config.source}. "
                "Run `labapp calibrate`, and pass --calibration."
            )
        return record

    @classmethod
    def exposer(cls, bench: Bench, config: BenchConfig, calibration: Calibration | None) -> Exposer:
        from labapp.modalities.defocus_bench import DefocusExposer

        return DefocusExposer(cls.on_bench(config, calibration), bench, calibration)

    @classmethod
    def for_specimens(cls) -> type[BenchModality]:
        from labapp.modalities.specimen import Specimen

        return Specimen

    def level_conditions(self) -> Conditions:
        from labapp_calibration.references import KEPT_FRAMES

        frames = np.empty((KEPT_FRAMES, *self.frame_shape), np.uint16)
        return Conditions(
            offset_counts=np.empty(self.frame_shape, np.float32),
            bad_pixels=np.empty(self.frame_shape, np.bool_),
            dark_frames=frames,
            beam_frames=frames,
        )
