"""Requests of the jobs that work on frames and files."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Interval

from labapp.files import StrPath
from labapp.jobs.requests.base import Built, Option, Request
from labapp.jobs.requests.shared import (
    BenchFile,
    CalibrationFile,
    Count,
    MethodChoice,
    OnDamage,
    Output,
    Overwrite,
    Scan,
    Scheduler,
    Seed,
    log_damage,
)
from labapp.units import parse_length_m, parse_lengths_m
from labapp_recon.errors import LabError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from labapp.formats.led_table import LedGrid
    from labapp.jobs.evaluate import Evaluation  # noqa: F401
    from labapp.jobs.verify import Verification  # noqa: F401
    from labapp_recon.measurement import Estimate  # noqa: F401

StoredPath = Annotated[StrPath, Option("A file that labapp wrote.", positional=True)]


def _distances_m(text: str, flag: str) -> list[float] | str:
    return "auto" if text.strip().lower() == "auto" else parse_lengths_m(text, flag)


def _region(text: str, flag: str) -> tuple[int, ...]:
    if (match := re.fullmatch(r"(\d{1,9}):(\d{1,9}),(\d{1,9}):(\d{1,9})", text.replace(" ", ""))) is None:
        raise LabError(f"Cannot read the region {text!r}. Write rows, then columns, as in 280:720,225:665.")
    return tuple(map(int, match.groups()))


def _leds(
    leds: Annotated[str | None, Option("LED array: a table of na_row, na_col or x_mm, y_mm.")] = None,
    led_grid: Annotated[str | None, Option("LED array: rows x columns, such as 15x15.")] = None,
    led_pitch: Annotated[
        float | None, Option("The grid's spacing, such as 4mm.", parse=parse_length_m)
    ] = None,
    led_order: Annotated[
        str | None, Option("The grid's order: raster (the default), snake or spiral.")
    ] = None,
    led_centre: Annotated[
        list[float] | None,
        Option("The grid's middle off the axis, such as 0.35mm,0mm.", parse=parse_lengths_m),
    ] = None,
) -> "str | LedGrid":
    from labapp.formats.led_table import LedGrid

    if leds and (led_grid or led_pitch or led_order or led_centre):
        raise LabError("A grid's description does not apply to LEDs that a file lists.")
    if leds:
        return leds
    sides = re.fullmatch(r"\s*(\d{1,4})\s*(?:[x×*,]\s*(\d{1,4})\s*)?", (led_grid or "").lower())
    if sides is None or led_pitch is None:
        raise LabError("Describe the grid as in --led-grid 15x15 --led-pitch 4mm.")
    if len(centre_m := led_centre or [0.0, 0.0]) != 2:
        raise LabError("Give --led-centre along the rows and the columns, as in 0.35mm,0mm.")
    shape = int(sides[1]), int(sides[2] or sides[1])
    return LedGrid(shape, led_pitch, (led_order or "raster").lower(), (centre_m[0], centre_m[1]))


@dataclass(frozen=True, kw_only=True)
class FramesRequest[Outcome](Request[Outcome]):
    """How frames from elsewhere were taken. An array serves wherever a file of frames or a table does."""

    wavelength_m: Annotated[
        float | None, Option("In vacuum, such as 632.8nm.", "wavelength", parse_length_m)
    ] = None
    pixel_m: Annotated[
        float | None, Option("The pixel's size at the specimen, such as 8um.", "pixel", parse_length_m)
    ] = None
    distance_m: Annotated[
        float | Sequence[float] | Literal["auto"] | None,
        Option(
            "The defocus, such as 22.3mm; one for each plane, such as 55um,-45um; or auto.",
            "distance",
            _distances_m,
        ),
    ] = None
    medium_index: Annotated[float, Option("Refractive index between specimen and camera plane.")] = 1.0
    source_distance_m: Annotated[
        float | None,
        Option(
            "From a point source to the specimen. --pixel is then the sensor's.",
            "source_distance",
            parse_length_m,
        ),
    ] = None
    region: Annotated[
        tuple[int, int, int, int] | None,
        Option("Rows and columns to keep, such as 280:720,225:665.", parse=_region),
    ] = None
    background: Annotated["StrPath | ArrayLike | None", Option("Frames with no specimen, to divide by.")] = (
        None
    )
    dark: Annotated["StrPath | ArrayLike | None", Option("Frames with no light, to subtract.")] = None
    units: Annotated[
        str | None, Option("counts (the default), or photons. LED array: intensities or amplitudes.")
    ] = None
    em_gain: Annotated[float | None, Option("The bench camera's gain setting. Default: found.")] = None
    leds: Annotated["StrPath | ArrayLike | LedGrid | None", Built(_leds)] = None
    led_height_m: Annotated[
        float | None, Option("From the LEDs to the specimen, such as 90mm.", "led_height", parse_length_m)
    ] = None
    numerical_aperture: Annotated[float | None, Option("The objective's.", "na")] = None
    magnification: Annotated[float | None, Option("LED array: given, the pixel is the camera's.")] = None
    bench: BenchFile = None
    calibration: CalibrationFile = None
    dataset: Annotated[str | None, Option("Which array of a file, or which files of a folder: cell_*.")] = (
        None
    )
    frame_axis: Annotated[int | None, Option("The array's axis along which frames run, from 0.")] = None
    channel: Annotated[int | None, Option("Which colour or channel, from 0.")] = None
    gamma: Annotated[float | None, Option("Of the stored values. Default: as the file states, or 1.")] = None

    @property
    def source(self) -> object:
        """The frames themselves, or their file."""
        raise NotImplementedError


@dataclass(frozen=True)
class ImportFrames(FramesRequest[Path]):
    """Make a dataset of frames from elsewhere.

    With a wavelength and a distance they are holograms of a specimen. With LEDs, or in a PtyLab file, they
    are an LED-array microscope's stack. Otherwise they are the bench's.
    """

    job = "jobs.importing"
    file: Annotated["StrPath | ArrayLike", Option("A file of frames, or a folder of them.", positional=True)]
    output: Output
    _: KW_ONLY
    overwrite: Overwrite = False

    @property
    def source(self) -> object:
        return self.file


@dataclass(frozen=True)
class Retrieve(FramesRequest["Estimate"], MethodChoice):
    """Arrays in; `.phase` in radians, `.amplitude` and `.misfit` out. No file is written.

    The frames are (rows, columns), or (planes, rows, columns) with a distance in metres for each plane.
    Frames of several objects give images and misfits with a first axis for the objects.
    """

    job = "jobs.retrieve"
    frames: "ArrayLike | StrPath"

    @property
    def source(self) -> object:
        return self.frames


@dataclass(frozen=True)
class Simulate(Request[Path]):
    """Simulate Deep Ptych's subsampled stacks of a set of images."""

    job = "jobs.simulate"
    output: Output
    _: KW_ONLY
    objects: Annotated["StrPath | ArrayLike", Option("A folder or zip of images, an .npz, or builtin.")] = (
        "builtin"
    )
    count: Count = None
    fraction: Annotated[float, Option("The share of the samples kept: 0.01 is 1 %.")] = 1.0
    noise: Annotated[float, Option("The amplitudes' deviation: 0.01 is 1 % of white.")] = 0.0
    mask: Annotated[
        "StrPath | ArrayLike | None", Option("An .npy of booleans: the samples that may be kept.")
    ] = None
    scan: Scan = "digits"
    seed: Seed = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class Reconstruct(Request[Path], MethodChoice):
    """Reconstruct every measurement of a dataset. An interrupted job resumes when it is repeated."""

    job = "jobs.reconstruct"
    dataset: StoredPath
    output: Output
    _: KW_ONLY
    scheduler: Scheduler = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class Evaluate(Request["Evaluation"]):
    """Score a result against the true objects."""

    job = "jobs.evaluate"
    result: StoredPath
    _: KW_ONLY
    split: Annotated[
        str | None, Option("all, training, validation, test or unseen. Default: unseen by the model.")
    ] = None


@dataclass(frozen=True)
class Info(Request[dict[str, Any]]):
    """Describe a dataset, a result, a model or a calibration."""

    job = "jobs.info"
    file: StoredPath


@dataclass(frozen=True)
class Verify(Request["Verification"]):
    """Check every measurement of a dataset or result against its checksums."""

    job = "jobs.verify"
    file: StoredPath


@dataclass(frozen=True)
class Export(Request[Path]):
    """Write OME-TIFF (.tif), a figure (.pdf, .svg, .png), a film (.mp4), a table (.csv), or a stack for
    PtyLab (.hdf5)."""

    job = "jobs.export"
    file: StoredPath
    output: Output
    _: KW_ONLY
    frame: Annotated[int, Option("Which frame or stack a figure or .hdf5 takes, from 0.")] = 0
    width_m: Annotated[
        float | None, Option("Of a figure or a film, such as 86mm. Default: 180mm.", "width", parse_length_m)
    ] = None
    dpi: Annotated[int | None, Option("Of a .png or a film. Default: 300, and 200 for a film.")] = None
    fps: Annotated[float, Interval(ge=0.1, le=120), Option("A film's frames per second.")] = 10.0
    overwrite: Overwrite = False
    on_damage: OnDamage = log_damage
