"""An LED-array microscope's stack: one frame for each LED."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labapp.files import as_path
from labapp.formats import ptylab
from labapp.formats.led_table import LedGrid, Leds, read_led_table
from labapp.formats.sources import as_array, open_frames
from labapp.formats.stack import FrameStack, Selection
from labapp.jobs.requests.data import FramesRequest
from labapp.modalities.base import Imported, Modality
from labapp.modalities.importing import ImportedFrames, selection_of
from labapp.storage.dataset import Dataset
from labapp.storage.recorder import Capture
from labapp.storage.result import Result
from labapp.storage.stored import StoredFile
from labapp.views.panels import Panel, curve_panel, mosaic_panel, pupil_panel
from labapp_recon.errors import LabError
from labapp_recon.measurement import Measurement
from labapp_recon.noise.conditions import Conditions
from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.geometry import Microscope, as_illumination, seen_from
from labapp_recon.ptychography.microscope.measurement import LedMeasurement

AMPLITUDES, INTENSITIES = "amplitudes", "intensities"
_CHUNKS = (1, 128, 128)  # the frames are read a tile at a time
_MOSAIC_PX = 1200
_UNITS = {
    **dict.fromkeys((AMPLITUDES, "amplitude"), AMPLITUDES),
    **dict.fromkeys((INTENSITIES, "intensity", "counts", "photons"), INTENSITIES),
}


@dataclass(frozen=True)
class LedArray(Modality):
    name = "led-array"
    noun = "stack"
    quantity = "amplitude"
    export_suffixes = (".hdf5", ".h5")
    import_options = (
        "leds",
        "led_height_m",
        "wavelength_m",
        "pixel_m",
        "magnification",
        "numerical_aperture",
        "units",
        "dark",
        "region",
    )

    microscope: Microscope

    @classmethod
    def load(cls, stored: StoredFile) -> Self:
        return cls(stored.record("instrument/microscope", Microscope))

    def optics(self) -> dict[str, Any]:
        return {"microscope": self.microscope}

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.microscope.frame_shape

    @property
    def exposure_axis(self) -> tuple[int, ...]:
        return (self.microscope.count,)

    @property
    def camera_pitch_m(self) -> float:
        return self.microscope.pixel_m

    @property
    def wavelength_m(self) -> float:
        return self.microscope.wavelength_m

    def object_pitch_m(self, shape: tuple[int, ...]) -> float:
        return self.microscope.pixel_m * self.frame_shape[0] / shape[0]

    @property
    def white(self) -> None:
        return None

    def facts(self, stored: StoredFile) -> dict[str, Any]:
        return {
            "geometry": {
                name: value for name, value in asdict(self.microscope).items() if name != "illumination"
            }
        }

    def measurement(self, dataset: Dataset, index: int) -> Measurement:
        return LedMeasurement(self.microscope, partial(_read_region, dataset.path.resolve(), index))

    def frames_panel(self, dataset: Dataset, index: int) -> Panel:
        """The field's middle."""
        half_px = _MOSAIC_PX // math.isqrt(4 * self.microscope.count)
        rows, columns = (slice(max(side // 2 - half_px, 0), side // 2 + half_px) for side in self.frame_shape)
        return mosaic_panel(_amplitudes(dataset, index, (rows, columns)))

    def result_panels(self, result: Result, index: int) -> list[Panel]:
        panels = []
        if result.has("reconstruction/pupil"):
            panels.append(pupil_panel(result.read("reconstruction/pupil")))
        if result.has("reconstruction/convergence"):
            residuals = result.read("reconstruction/convergence")
            panels.append(curve_panel("Convergence", residuals, "a typical frame's residual", "sweep"))
        return panels

    def export(self, dataset: Dataset, index: int, path: Path, progress: Progress) -> None:
        frames = (
            _amplitudes(dataset, index, np.s_[:, :], np.s_[led : led + 1])[0]
            for led in range(self.microscope.count)
        )
        ptylab.write_ptylab(path, self.microscope, frames, dataset.origin, progress)

    @classmethod
    def claims(cls, request: FramesRequest[Any]) -> bool:
        described = (request.leds, request.led_height_m, request.magnification)
        return any(value is not None for value in described) or ptylab.is_ptylab(request.source)

    @classmethod
    @contextmanager
    def imported(cls, request: FramesRequest[Any]) -> Iterator[Imported]:
        """What is given overrides a PtyLab file. Whole numbers are intensities by default."""
        if (units := request.units and _UNITS.get(request.units.lower(), "")) == "":
            raise LabError("The units of an LED-array stack are intensities or amplitudes.")
        header = (
            ptylab.read_header(as_path(request.source, "The file"))
            if ptylab.is_ptylab(request.source)
            else None
        )
        selection = Selection(ptylab.FRAMES, 0) if header else selection_of(request)
        lights = _lights(request.leds, request.led_height_m, header)
        wavelength_m, pixel_m, numerical_aperture, magnification = _objective(request, header)
        with open_frames(request.source, selection) as stored:
            units = _checked_units(stored, units or (INTENSITIES if header else None), len(lights.sines))
            source = ImportedFrames(request, header.oriented(stored) if header else stored, units)
            if request.dark is not None and (units == AMPLITUDES or (header and header.orientation)):
                raise LabError("--dark applies only to intensities, as the camera oriented them.")
            sines = lights.sines
            if request.region and lights.height_m:
                offset_px = np.reshape(request.region, (2, 2)).mean(1) - np.array(source.whole.shape) / 2
                sines = seen_from(sines, offset_px * pixel_m, 1 / lights.height_m)
            microscope = Microscope(
                wavelength_m,
                pixel_m,
                numerical_aperture,
                source.stack.shape,
                as_illumination(sines),
                lights.height_m,
                magnification,
            )
            exposures = np.ones(len(sines)) if lights.exposures is None else lights.exposures
            capture = Capture(
                _finite_frames(source.stack, request.progress),
                [Conditions(offset_counts=0.0 if source.dark is None else source.dark)],
                arrays={"relative_exposure": exposures / exposures.min()},
            )
            yield replace(source.plan(cls(microscope), capture, 1), chunks=_CHUNKS), [capture]


def _amplitudes(
    dataset: Dataset, index: int, region: tuple[slice, slice], leds: slice = slice(None)
) -> NDArray[np.float32]:
    """(LEDs, rows, columns), dark-corrected and at one exposure."""
    values = dataset.frames[index, leds, *region].astype(np.float32, copy=False)
    values -= np.broadcast_to(dataset.conditions(index)[0].offset_counts, dataset.modality.frame_shape)[
        region
    ]
    np.maximum(values, 0, out=values)
    if dataset.units == INTENSITIES:
        np.sqrt(values, out=values)
    values /= np.sqrt(dataset.stack("data/relative_exposure")[index][leds, None, None])
    return values


def _read_region(path: Path, index: int, region: tuple[slice, slice]) -> NDArray[np.float32]:
    """A measurement outlives the `with` block of its dataset."""
    with Dataset(path) as dataset:
        return _amplitudes(dataset, index, region)


def _finite_frames(stack: FrameStack, progress: Progress) -> Iterator[NDArray[Any]]:
    for number in range(stack.count):
        if not np.isfinite(frame := stack.frame(number)).all():
            raise LabError(f"Frame {number} of {stack.path} holds values that are not numbers.")
        progress("Importing", number + 1, stack.count)
        yield frame


def _objective(
    request: FramesRequest[Any], header: ptylab.PtyLabHeader | None
) -> tuple[float, float, float, float]:
    """The wavelength, the pixel at the specimen, the numerical aperture and the magnification."""
    wavelength_m, pixel_m, magnification = request.wavelength_m, request.pixel_m, request.magnification
    numerical_aperture = request.numerical_aperture
    if header:
        wavelength_m = header.wavelength_m if wavelength_m is None else wavelength_m
        numerical_aperture = header.numerical_aperture if numerical_aperture is None else numerical_aperture
        if pixel_m is None:
            pixel_m = header.camera_pixel_m
            magnification = header.magnification if magnification is None else magnification
    needed = {"--wavelength": wavelength_m, "--pixel": pixel_m, "--na": numerical_aperture}
    if wavelength_m is None or pixel_m is None or numerical_aperture is None:
        raise LabError(
            f"An LED-array stack needs {' and '.join(name for name in needed if needed[name] is None)}."
        )
    if magnification is not None and not magnification > 0:
        raise LabError(f"The magnification must be positive, not {magnification:g}.")
    return wavelength_m, pixel_m / (magnification or 1), numerical_aperture, magnification or 1.0


def _lights(leds: object, height_m: float | None, header: ptylab.PtyLabHeader | None) -> Leds:
    if height_m is not None and not height_m > 0:
        raise LabError("--led-height must be positive.")
    if leds is None:
        if header is None:
            raise LabError(
                "An LED-array stack needs its LEDs: a table with --leds, or --led-grid and --led-pitch."
            )
        if height_m is not None:
            raise LabError(
                "A PtyLab file states the LEDs' height; --led-height goes with --leds or --led-grid."
            )
        return header.leds
    height_m = height_m or (header.leds.height_m if header else None)
    if (sines := as_array(leds)) is not None:
        if sines.shape[1:] != (2,) or sines.dtype.kind != "f":
            raise LabError(f"An array of LEDs holds their direction sines as (LEDs, 2), not {sines.shape}.")
        return Leds(sines.astype(np.float64), height_m)
    return (
        leds.leds(height_m)
        if isinstance(leds, LedGrid)
        else read_led_table(as_path(leds, "The LEDs' table"), height_m)
    )


def _checked_units(stack: FrameStack, units: str | None, led_count: int) -> str:
    if stack.count != led_count:
        raise LabError(
            f"{stack.path} holds {stack.count} frames of {stack.shape[0]} x {stack.shape[1]}, but there are "
            f"{led_count} LEDs. If the frames run along another axis, name it with --frame-axis."
        )
    if units is None and stack.dtype.kind == "f":
        raise LabError(
            f"{stack.path} holds floats, which may or may not have had their square root taken. "
            "Say --units intensities or --units amplitudes."
        )
    return units or INTENSITIES
