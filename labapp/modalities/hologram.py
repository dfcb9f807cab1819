"""In-line holograms: a specimen on the camera's own grid, seen at one distance or several."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from labapp.modalities.base import Imported, Modality
from labapp.storage.recorder import Capture
from labapp.storage.stored import StoredFile
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry, plane_wave_geometry
from labapp_recon.hologram.planes import Planes
from labapp_recon.measurement import Measurement
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.pixel_noise import mean_signal, shot_noise

if TYPE_CHECKING:
    from labapp.jobs.requests.data import FramesRequest


@dataclass(frozen=True)
class Hologram(Modality):
    name = "hologram"
    noun = "hologram"
    baseline = "approximant"
    import_options = (
        "wavelength_m",
        "pixel_m",
        "distance_m",
        "medium_index",
        "region",
        "background",
        "dark",
        "units",
    )

    geometry: Geometry  # at the first distance
    planes: Planes

    @classmethod
    def load(cls, stored: StoredFile) -> Self:
        return cls(stored.record("instrument/geometry", Geometry), stored.record("instrument/planes", Planes))

    def optics(self) -> dict[str, Any]:
        return {"geometry": self.geometry, "planes": self.planes}

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.geometry.camera_shape

    @property
    def exposure_axis(self) -> tuple[int, ...]:
        return (len(self.planes.distances_m),) if len(self.planes.distances_m) > 1 else ()

    @property
    def camera_pitch_m(self) -> float:
        return self.geometry.camera_pitch_m

    @property
    def white(self) -> None:
        return None

    def facts(self, stored: StoredFile) -> dict[str, Any]:
        return {"geometry": asdict(self.geometry) | asdict(self.planes)}

    def summary(self) -> str:
        distances_mm = ", ".join(f"{distance_m * 1e3:.4g}" for distance_m in self.planes.distances_m)
        return f"{super().summary()}, pixel {self.camera_pitch_m * 1e6:.5g} um, defocus {distances_mm} mm"

    def measurement_of(self, capture: Capture) -> Measurement:
        from labapp_recon.hologram.measurement import HologramMeasurement

        return HologramMeasurement(
            self.geometry, self.planes, np.stack(list(capture.frames)), capture.conditions
        )

    @classmethod
    def claims(cls, request: "FramesRequest[Any]") -> bool:
        return any(value is not None for value in (request.wavelength_m, request.pixel_m, request.distance_m))

    @classmethod
    @contextmanager
    def imported(cls, request: "FramesRequest[Any]") -> Iterator[Imported]:
        """With several distances, the frames run through them for each object in turn."""
        from labapp.modalities.importing import imported_frames

        if request.wavelength_m is None or request.distance_m is None:
            missing = "--wavelength" if request.wavelength_m is None else "--distance"
            raise LabError(
                f"{missing} must be given too. --distance auto finds the distance; an LED array takes --leds."
            )
        with imported_frames(request) as source:
            stack, offset = source.stack, 0.0 if source.dark is None else source.dark
            if (pixel_m := stack.pixel_m if request.pixel_m is None else request.pixel_m) is None:
                raise LabError(f"{stack.path} does not state its pixel size. Give --pixel.")
            flat = source.mean_of(request.background)
            if flat is not None:
                flat = (flat - offset) / mean_signal(flat - offset)
            first = stack.frame(0).astype(np.float32) - offset
            mean_signal(first)  # refuses a frame with no light
            distances_m = request.distance_m
            if isinstance(distances_m, str):
                from labapp_recon.hologram.autofocus import find_distance_m

                flattened = np.nan_to_num(first if flat is None else first / flat, nan=mean_signal(first))
                distances_m = find_distance_m(flattened, request.wavelength_m / request.medium_index, pixel_m)
            planes = Planes(tuple(np.atleast_1d(distances_m).tolist()))
            geometry = plane_wave_geometry(
                request.wavelength_m, pixel_m, planes.distances_m[0], stack.shape, request.medium_index
            )
            modality = cls(geometry, planes)
            count, left_over = divmod(stack.count, modality.exposure_count)
            if left_over:
                raise LabError(
                    f"{stack.path} holds {stack.count} frames, which is not one for each of "
                    f"{modality.exposure_count} distances, nor a multiple of that."
                )
            noise = shot_noise(first) if source.units == "photons" else None

            def capture(index: int) -> Capture:
                numbers = range(index * modality.exposure_count, (index + 1) * modality.exposure_count)
                frames = np.stack([stack.frame(number) for number in numbers])
                conditions = [
                    Conditions(
                        mean_signal(frame) if noise else math.nan,
                        noise,
                        offset,
                        None,
                        flat,
                        stack.exposure_s or math.nan,
                        stack.em_gain or math.nan,
                    )
                    for frame in frames
                ]
                return Capture(frames, conditions, conditions[0].photons)

            yield source.plan(modality, capture(0), count), map(capture, range(count))
