"""In-line holograms: a specimen on the camera's own grid, seen at one distance or several."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import TypeAdapter

from labapp.modalities.base import Imported, Modality, Wavefield
from labapp.storage.recorder import Capture
from labapp.storage.stored import StoredFile
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry, plane_wave_geometry
from labapp_recon.hologram.planes import Focus, Planes
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.pixel_noise import mean_signal, shot_noise

if TYPE_CHECKING:
    from labapp.jobs.requests.data import FramesRequest
    from labapp.modalities.importing import ImportedFrames
    from labapp.storage.dataset import Dataset
    from labapp.storage.result import Result
    from labapp_recon.hologram.measurement import HologramMeasurement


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
        "numerical_aperture",
        "source_distance_m",
        "region",
        "background",
        "dark",
        "units",
    )

    geometry: Geometry  # at the first distance
    planes: Planes
    focus: Focus | None = None  # if that gave the distance

    @classmethod
    def load(cls, stored: StoredFile) -> Self:
        return cls(
            stored.record("instrument/geometry", Geometry),
            stored.record("instrument/planes", Planes),
            stored.record("instrument/focus", Focus) if stored.has("instrument/focus") else None,
        )

    def optics(self) -> dict[str, Any]:
        return {"geometry": self.geometry, "planes": self.planes} | (
            {"focus": self.focus} if self.focus else {}
        )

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
    def wavelength_m(self) -> float:
        return self.geometry.wavelength_m

    def object_pitch_m(self, shape: tuple[int, ...]) -> float:
        return self.camera_pitch_m / self.planes.magnification

    @property
    def white(self) -> None:
        return None

    def facts(self, stored: StoredFile) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "geometry": TypeAdapter(Geometry).dump_python(self.geometry) | asdict(self.planes)
        }
        return facts | ({"autofocus_confidence": self.focus.confidence} if self.focus else {})

    def summary(self) -> str:
        distances_mm = ", ".join(f"{distance_m * 1e3:.4g}" for distance_m in self.planes.distances_m)
        found = f" (autofocus, confidence {self.focus.confidence:.1f})" if self.focus else ""
        return (
            f"{super().summary()}, pixel {self.camera_pitch_m * 1e6:.5g} um, defocus {distances_mm} mm{found}"
        )

    def measurement_of(self, capture: Capture) -> HologramMeasurement:
        from labapp_recon.hologram.measurement import HologramMeasurement

        return HologramMeasurement(
            self.geometry, self.planes, np.stack(list(capture.frames)), capture.conditions
        )

    def wavefield(self, stored: Dataset | Result, index: int) -> Wavefield:
        """A result's field; or a dataset's first plane, with the phase of the bare beam."""
        from labapp.storage.result import Result

        wavelength_m = self.geometry.wavelength_m / self.geometry.medium_index
        pitch_m = self.object_pitch_m(self.frame_shape)
        if isinstance(stored, Result):
            return Wavefield(stored.estimate(index).field, wavelength_m, pitch_m)
        intensity = self.measurement_of(stored.capture(index)).cleaned.intensity[0].numpy()
        distance_m = self.geometry.distance_m / self.planes.magnification
        return Wavefield(np.sqrt(intensity.clip(0)).astype(np.complex64), wavelength_m, pitch_m, distance_m)

    @classmethod
    def claims(cls, request: FramesRequest[Any]) -> bool:
        return any(value is not None for value in (request.wavelength_m, request.pixel_m, request.distance_m))

    @classmethod
    @contextmanager
    def imported(cls, request: FramesRequest[Any]) -> Iterator[Imported]:
        """With several distances, the frames run through them for each object in turn."""
        from labapp.modalities.importing import imported_frames

        if request.distance_m is None:
            raise LabError(
                "--distance must be given too. --distance auto finds it; an LED array takes --leds."
            )
        with imported_frames(request) as source:
            if isinstance(request.distance_m, str):
                modality = _focused(source)
            else:
                modality = _stated(source, np.atleast_1d(request.distance_m).tolist())
            count, left_over = divmod(source.stack.count, modality.exposure_count)
            if left_over:
                raise LabError(
                    f"{source.stack.path} holds {source.stack.count} frames, which is not one for each of "
                    f"{modality.exposure_count} distances, nor a multiple of that."
                )
            capture = _captures(source, modality.exposure_count)
            yield source.plan(modality, capture(0), count), map(capture, range(count))


def plane_of(source: ImportedFrames) -> HologramMeasurement:
    """The first frame alone, at a distance that stands for one not yet known."""
    return _stated(source, [1.0]).measurement_of(_captures(source, 1)(0))


def focus_of(source: ImportedFrames) -> Focus:
    from labapp_recon.hologram.autofocus import autofocus

    return autofocus(plane_of(source), source.request.progress)


def _focused(source: ImportedFrames) -> Hologram:
    focus = focus_of(source)
    focus.require_settled("Give --distance.")
    stated = _stated(source, [focus.distance_m])
    planes = replace(stated.planes, side_known=stated.planes.source_distance_m is not None)
    return Hologram(stated.geometry, planes, focus)


def _stated(source: ImportedFrames, distances_m: Sequence[float]) -> Hologram:
    request, stack = source.request, source.stack
    if request.wavelength_m is None:
        raise LabError("--wavelength must be given too.")
    if (pixel_m := stack.pixel_m if request.pixel_m is None else request.pixel_m) is None:
        raise LabError(f"{stack.path} does not state its pixel size. Give --pixel.")
    planes = Planes(tuple(distances_m), request.numerical_aperture, request.source_distance_m)
    geometry = plane_wave_geometry(
        request.wavelength_m, pixel_m, distances_m[0], stack.shape, request.medium_index
    )
    return Hologram(geometry, planes)


def _captures(source: ImportedFrames, planes: int) -> Callable[[int], Capture]:
    """Frames with no light are kept, for reconstruction to name and skip, unless there are no others."""
    stack = source.stack
    stated_counts = stack.offset_counts if source.units == "counts" else None
    offset = (stated_counts or 0.0) if source.dark is None else source.dark
    flat = source.mean_of(source.request.background)
    if flat is not None:
        flat = (flat - offset) / mean_signal(flat - offset)
    signals = (stack.frame(number).astype(np.float32) - offset for number in range(stack.count))
    lit = next((signal for signal in signals if np.nansum(signal) > 0), None)
    if lit is None:
        raise LabError(f"{stack.path} holds no light: it is no brighter than the dark level.")
    shared = Conditions(
        noise=shot_noise(lit) if source.units == "photons" else None,
        offset_counts=offset,
        flat=flat,
        exposure_s=stack.exposure_s or math.nan,
        em_gain_setting=stack.em_gain or math.nan,
    )

    def capture(index: int) -> Capture:
        frames = np.stack([stack.frame(index * planes + plane) for plane in range(planes)])
        levels = [
            float(np.ma.masked_invalid(frame).mean() or 0) if shared.noise else math.nan for frame in frames
        ]
        return Capture(frames, [replace(shared, photons=level) for level in levels], levels[0])

    return capture
