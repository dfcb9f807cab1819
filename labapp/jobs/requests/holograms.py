"""Requests of the jobs that focus holograms."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Gt, Interval

from labapp.files import StrPath
from labapp.jobs.requests.base import Option, Request
from labapp.jobs.requests.data import FramesRequest
from labapp.jobs.requests.shared import Overwrite
from labapp.units import parse_lengths_m

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from labapp_recon.hologram.planes import Focus  # noqa: F401
    from labapp_recon.measurement import Estimate


@dataclass(frozen=True)
class Autofocus(FramesRequest["Focus"]):
    """Find the distance of a frame from its specimen, with the focus curve and the confidence."""

    job = "jobs.autofocus"
    file: Annotated["StrPath | ArrayLike", Option("A file of frames, or a folder of them.", positional=True)]
    _: KW_ONLY
    frame: Annotated[int, Option("Which frame, from 0.")] = 0

    @property
    def source(self) -> object:
        return self.file


@dataclass(frozen=True)
class Refocus(Request[Any]):
    """The complex field of a hologram at other distances: one, or a stack through focus.

    A result gives its reconstruction. A dataset gives its frame as measured, twin image and all, which shows
    particles at every depth. With no output, the function returns the array. It also takes an estimate or a
    complex image, given `wavelength_m` and `pixel_m`.
    """

    job = "jobs.refocus"
    file: Annotated["StrPath | Estimate | ArrayLike", Option("A result or a dataset.", positional=True)]
    output: Annotated[
        StrPath | None,
        Option("Amplitude and phase (.tif), complex numbers (.npy), or a figure (.png, .pdf)."),
    ] = None
    _: KW_ONLY
    distance_m: Annotated[
        float | Sequence[float],
        Option("From the specimen towards the camera, such as -20um,0um,20um.", "distance", parse_lengths_m),
    ]
    steps: Annotated[
        int | None, Interval(ge=2, le=10_000), Option("This many planes, from one distance to another.")
    ] = None
    frame: Annotated[int, Option("Which hologram, from 0.")] = 0
    wavelength_m: Annotated[float | None, Gt(0)] = None
    pixel_m: Annotated[float | None, Gt(0)] = None
    medium_index: Annotated[float, Gt(0)] = 1.0
    overwrite: Overwrite = False
