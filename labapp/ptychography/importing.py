"""Turns an LED-array microscope's stack into a dataset."""

from pathlib import Path

import numpy as np

from labapp.files import StrPath, atomic_output, check_output
from labapp.formats import ptylab
from labapp.formats.frames import open_stack
from labapp.formats.led_table import LedGrid, Leds, read_led_table
from labapp.formats.stack import FrameStack, Selection
from labapp.jobs.import_frames import Region, cropped, mean_frame
from labapp.ptychography.datasets import AMPLITUDES, INTENSITIES, StackOutline, create_stacks
from labapp.storage.nexus import Origin
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.microscope.geometry import Microscope, as_illumination
from labapp_recon.ptychography.microscope.leds import seen_from

_UNITS = {
    **dict.fromkeys((AMPLITUDES, "amplitude"), AMPLITUDES),
    **dict.fromkeys((INTENSITIES, "intensity", "counts", "photons"), INTENSITIES),
}


def import_led_stack(
    file: StrPath,
    output: StrPath,
    *,
    leds: StrPath | LedGrid | None = None,
    led_height_m: float | None = None,
    wavelength_m: float | None = None,
    pixel_m: float | None = None,
    magnification: float | None = None,
    numerical_aperture: float | None = None,
    units: str | None = None,
    dark: StrPath | None = None,
    region: Region | None = None,
    selection: Selection | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """`pixel_m` is at the specimen, or with a `magnification` at the camera.

    `units` is intensities or amplitudes; whole numbers are intensities unless it says otherwise.
    What is given overrides a PtyLab file.
    """
    path = Path(file)
    output = Path(output)
    selection = selection or Selection()
    if units is not None and (units := _UNITS.get(units.lower(), "")) == "":
        raise LabError("The units of an LED-array stack are intensities or amplitudes.")
    check_output(output, overwrite, (file, dark, None if isinstance(leds, LedGrid) else leds))
    header = ptylab.read_header(path) if ptylab.is_ptylab(path) else None
    if header:
        selection = Selection(ptylab.FRAMES, 0)
        units = units or INTENSITIES
        wavelength_m = header.wavelength_m if wavelength_m is None else wavelength_m
        numerical_aperture = header.numerical_aperture if numerical_aperture is None else numerical_aperture
        if pixel_m is None:
            pixel_m = header.camera_pixel_m
            magnification = header.magnification if magnification is None else magnification
    lights = _lights(leds, led_height_m, header)
    needed = {"--wavelength": wavelength_m, "--pixel": pixel_m, "--na": numerical_aperture}
    if wavelength_m is None or pixel_m is None or numerical_aperture is None:
        raise LabError(
            f"An LED-array stack needs {' and '.join(name for name in needed if needed[name] is None)}."
        )
    if magnification is not None and not magnification > 0:
        raise LabError(f"The magnification must be positive, not {magnification:g}.")
    pixel_m /= magnification or 1

    with open_stack(path, selection) as stored:
        whole = header.oriented(stored) if header else stored
        stack = cropped(whole, region)
        units = _checked_units(whole, units, len(lights.sines))
        if dark and (units == AMPLITUDES or (header and header.orientation)):
            raise LabError("--dark applies only to intensities, as the camera oriented them.")
        dark_counts = mean_frame(dark, whole, region, selection.channel)
        sines = lights.sines
        if region and lights.height_m:
            offset_px = np.reshape(region, (2, 2)).mean(1) - np.array(whole.shape) / 2
            sines = seen_from(sines, offset_px * pixel_m, 1 / lights.height_m)
        microscope = Microscope(
            wavelength_m, pixel_m, numerical_aperture, stack.shape, as_illumination(sines),
            lights.height_m, magnification or 1.0
        )  # fmt: skip
        origin = Origin("imported", whole.simulated_devices)
        dtype = stack.dtype.newbyteorder("=")
        outline = StackOutline(origin, path.name, microscope, units, dtype=dtype)
        with (
            atomic_output(output, overwrite) as scratch,
            create_stacks(scratch, outline, progress) as written,
        ):
            data = written["entry/data"]
            exposures = np.ones(stack.count) if lights.exposures is None else lights.exposures
            data["relative_exposure"] = exposures / exposures.min()
            if dark_counts is not None:
                data["dark"] = dark_counts
            for number in range(stack.count):
                if not np.isfinite(frame := stack.frame(number)).all():
                    raise LabError(f"Frame {number} of {path} holds values that are not numbers.")
                data["frames"][0, number] = frame
                progress("Importing", number + 1, stack.count)
            data["frames_done"][()] = 1
    return output


def _lights(
    leds: StrPath | LedGrid | None, height_m: float | None, header: ptylab.PtyLabHeader | None
) -> Leds:
    if height_m is not None and not height_m > 0:
        raise LabError("--led-height must be positive.")
    if leds is not None:
        height_m = height_m or (header.leds.height_m if header else None)
        return leds.leds(height_m) if isinstance(leds, LedGrid) else read_led_table(Path(leds), height_m)
    if header is None:
        raise LabError(
            "An LED-array stack needs its LEDs: a table with --leds, or --led-grid and --led-pitch."
        )
    if height_m is not None:
        raise LabError("A PtyLab file states the LEDs' height; --led-height goes with --leds or --led-grid.")
    return header.leds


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
