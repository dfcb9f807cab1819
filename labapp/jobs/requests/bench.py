"""Requests of the jobs that use a bench."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Interval

from labapp.files import StrPath
from labapp.jobs.requests.base import Built, Option, Request
from labapp.jobs.requests.shared import BenchFile, CalibrationFile, Count, Output, Overwrite, Seed
from labapp.units import parse_duration_s, parse_levels, parse_start, split_list
from labapp_drivers.operator import Operator
from labapp_recon.errors import LabError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from labapp.bench_file import BenchConfig
    from labapp.jobs.check import BenchReport  # noqa: F401
    from labapp.jobs.plan import RunPlan
    from labapp.jobs.queue_file import Queue  # noqa: F401
    from labapp.jobs.selftest import Check
    from labapp_calibration.existing.sources import TableSource

MAX_PATTERNS = 64
MAX_INTERVAL_S = 86_400

_OBJECTS = Option("A folder or zip of images, an .npz, builtin (the default), or specimen.")
_REPEATS = Option("Frames of each object at each level.")
_SAMPLE, _NOTES = Option("A name, stored with the data."), Option("Free text, stored with the data.")


def _held_back(
    validation: Annotated[float, Option("Percent of the objects held back to validate.")] = 4.5,
    test: Annotated[float, Option("Percent of the objects held back to test.")] = 0.5,
) -> tuple[float, float]:
    return validation / 100, test / 100


def _meter_logs(texts: Sequence[str], flag: str) -> dict[float, str]:
    matches = (re.fullmatch(r"(\d+\.?\d*|\.\d+)=(.+)", text) for text in texts)
    if len(logs := {float(match[1]): match[2] for match in matches if match}) < len(texts):
        raise LabError("Give each meter log a density of its own, as in --meter-log 0.5=log.csv.")
    return logs


@dataclass(frozen=True)
class Init(Request[Path]):
    """Write a bench file to edit."""

    job = "jobs.init"
    path: Annotated[StrPath, Option("The bench file to write.", positional=True)]
    _: KW_ONLY
    preset: Annotated[
        str, Option("standard, misaligned, realistic or aperture-scan (all simulated), or hardware.")
    ] = "standard"
    seed: Seed = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class BenchRequest[Outcome](Request[Outcome]):
    bench: BenchFile = None
    simulate: Annotated[
        str | Sequence[str], Option("Stand-ins for these devices: camera,slm,filter,shutter,meter or all.")
    ] = ""

    def config(self) -> "BenchConfig":
        from labapp.bench_file import load_bench

        return load_bench(self.bench).with_simulated(self.simulate)


@dataclass(frozen=True)
class CheckBench(BenchRequest["BenchReport"]):
    """Connect to each device of a bench and report.

    Nobody is asked, and nothing moves but a rotator with `home = true`, which is homed.
    """

    job = "jobs.check"
    bench: BenchFile = None
    _: KW_ONLY
    search: Annotated[
        bool, Option("Look for missing devices by sending a query to every free serial port.")
    ] = False
    report: Annotated[
        StrPath | None,
        Option(
            "Also write a file for a bug report: versions, bench file, properties, serial traffic and log."
        ),
    ] = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class _CalibrationSources[Outcome](BenchRequest[Outcome]):
    start_from: Annotated[
        StrPath | None, Option("An earlier calibration, to finish or to change.", "from")
    ] = None
    stacks: Annotated[
        StrPath | None, Option("A folder of stacks that give the camera's scale and gains.")
    ] = None
    filter_table: Annotated[
        "TableSource | None", Option("The maker's table for a filter between the meter and the camera.")
    ] = None
    report: Annotated[
        StrPath | None, Option("The printable report, in HTML. Default: beside the output.")
    ] = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class Calibrate(_CalibrationSources[Path]):
    """Measure the camera, the geometry, the SLM, the beam and the photon level, and write a report.

    From an earlier calibration it measures only the named steps, and whatever is then missing or stale.
    """

    job = "jobs.calibrate"
    output: Annotated[StrPath, Option("The file to write. Without it, the files named are only read.")]
    _: KW_ONLY
    steps: Annotated[
        Sequence[str],
        Option(
            "With --from, a step to repeat: camera, dark, meter, geometry, slm, beam or photons.",
            "step",
            lambda texts, _: split_list(",".join(texts)),
            repeated=True,
        ),
    ] = ()
    use_meter: Annotated[
        bool, Option("Rely on the camera's own scale.", "no_meter", lambda given, _: not given)
    ] = True
    camera_side: Annotated[
        str | None,
        Option(
            "before or after the focus. Default: with --from the earlier calibration's side, or else the "
            "sign of the bench file's defocus."
        ),
    ] = None
    meter_logs: Annotated[
        Mapping[float, Any] | None,  # each a file or an array
        Option(
            "DENSITY=FILE: the meter's log at this nominal density of the filters.",
            "meter_log",
            _meter_logs,
            repeated=True,
        ),
    ] = None
    seed: Seed = None
    operator: Operator | None = None


@dataclass(frozen=True, kw_only=True)
class ReadCalibrationData(_CalibrationSources[dict[str, Any]]):
    """Read a calibration, stacks, meter logs or a filter's table, and measure nothing."""

    job = "jobs.calibration_data"
    meter_logs: Annotated[
        Sequence[StrPath],
        Option(
            "", "meter_log", lambda texts, _: [re.sub(r"^[\d.]+=", "", text) for text in texts], repeated=True
        ),
    ] = ()


@dataclass(frozen=True)
class RecordingRequest(BenchRequest[Path]):
    output: Output
    _: KW_ONLY
    photons: Annotated[
        float | Sequence[float] | None,
        Option("Light levels in photons per pixel, such as 1.1,10. Default: 1.1.", parse=parse_levels),
    ] = None
    patterns: Annotated[
        int | None,
        Interval(ge=1, le=MAX_PATTERNS),
        Option("A specimen's coded patterns, which share the light. Default: 4. 1 is one blank frame."),
    ] = None
    count: Count = None
    interval_s: Annotated[
        float | None,
        Option(
            "A time-lapse: from the start of one measurement to the next, such as 1.5s or 10min.",
            "interval",
            parse_duration_s,
        ),
    ] = None
    seed: Seed = None
    calibration: CalibrationFile = None
    operator: Operator | None = None
    on_frame: Callable[[Any], None] | None = None  # sees each `Exposure`


@dataclass(frozen=True, kw_only=True)
class Acquire(RecordingRequest):
    """Record every object at every light level.

    A bench with no calibration records whatever light there is, and stores no photon count.
    """

    job = "jobs.acquire"
    objects: Annotated["StrPath | ArrayLike", _OBJECTS] = "builtin"
    repeats: Annotated[int, _REPEATS] = 1
    held_back: Annotated[tuple[float, float], Built(_held_back)] = _held_back()
    sample: Annotated[str, _SAMPLE] = ""
    notes: Annotated[str, _NOTES] = ""
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class Resume(RecordingRequest):
    """Finish a run that was cut off, and record damaged frames again. What is given must agree with it."""

    job = "jobs.resume"
    objects: Annotated["StrPath | ArrayLike | None", _OBJECTS] = None
    repeats: Annotated[int | None, _REPEATS] = None
    held_back: Annotated[tuple[float, float] | None, Built(_held_back)] = None
    sample: Annotated[str | None, _SAMPLE] = None
    notes: Annotated[str | None, _NOTES] = None


def _unheard(*news: Any) -> None:
    pass


@dataclass(frozen=True)
class RunQueue(BenchRequest["Queue"]):
    """Record a list of plans one after another, and reconstruct each. Repeating it goes on where it ended.

    A run that fails is noted, and the next one starts. What is given here is stored in the queue.
    """

    job = "jobs.queue"
    file: Annotated[StrPath, Option("The queue's file. The runs are saved beside it.", positional=True)]
    plans: Annotated[
        "Sequence[StrPath | RunPlan | Mapping[str, Any]]",
        Option("A plan's file, for a new queue. Repeat it for each run.", "plan", repeated=True),
    ] = ()
    _: KW_ONLY
    calibration: CalibrationFile = None
    start: Annotated[
        datetime | None, Option("When the first run starts, such as 22:00, or now.", parse=parse_start)
    ] = None
    reconstruct: Annotated[
        bool | None, Option("After each run. Default: yes.", opposite="no_reconstruct")
    ] = None
    method: Annotated[str | None, Option("Of the reconstructions. Default: the best valid.")] = None
    model: Annotated[StrPath | None, Option("A file from `labapp train`, for the reconstructions.")] = None
    dry_run: Annotated[bool, Option("Only check and save the queue, and give its time and disk space.")] = (
        False
    )
    overwrite: Overwrite = False
    operator: Operator | None = None
    on_start: Callable[[Any, Any], None] = _unheard  # sees the `Queue` and its `Cost`, once they are checked
    on_change: Callable[[Any], None] = _unheard  # sees the `Queue` after each step
    on_frame: Callable[[Any], None] | None = None


@dataclass(frozen=True)
class Selftest(Request[list["Check"]]):
    """Run the whole pipeline on the simulator and check its result."""

    job = "jobs.selftest"
    folder: Annotated[StrPath | None, Option("A folder in which to keep the files.", "keep")] = None


@dataclass(frozen=True)
class OpenWindow(Request[int]):
    """Open the window. With no display, the command runs its job on the simulator and saves the picture."""

    job = "gui.main"
    bench: Annotated[StrPath | None, Option("Bench file. Default: that of last time.")] = None
    calibration: CalibrationFile = None
    folder: Annotated[StrPath | None, Option("Where runs are saved. Default: labapp in Documents.")] = None
