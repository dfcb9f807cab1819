"""An acquisition as the window describes it: kept in a file, costed, and written as a command."""

import math
import re
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict
from rich.filesize import decimal

from labapp.bench_file import BenchConfig
from labapp.formats.json_file import read_json, write_json
from labapp.formats.objects import BUILTIN
from labapp.jobs.acquire import exposure_of, plan_run, settling_of
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.bench import Acquire
from labapp.modalities.base import BenchModality
from labapp.units import counted, duration_text, split_list
from labapp_calibration.planning import Planner
from labapp_calibration.record import Calibration
from labapp_recon.errors import LabError

_READ_OUT_S = 0.05


def _as_typed(value: object) -> object:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else "" if value is None else value


class RunPlan(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    format: Literal["labapp-plan"] = "labapp-plan"
    version: Annotated[Literal[1, 2], AfterValidator(lambda _: 2)] = 2  # 2 added `patterns` and `interval`
    objects: str = BUILTIN
    photons: Annotated[str, BeforeValidator(_as_typed)] = "1.1"  # empty: the light stays as it is
    patterns: int | None = None
    count: int | None = None
    repeats: int = 1
    interval: Annotated[str, BeforeValidator(_as_typed)] = ""  # with its unit; empty: no time-lapse
    validation_percent: float = 4.5
    test_percent: float = 0.5
    sample: str = ""
    notes: str = ""

    def options(self) -> dict[str, object]:
        """As the command line takes it, leaving out what is its default."""
        values = self.model_dump(exclude_defaults=True) | {"objects": self.objects}
        values["photons"] = ",".join(split_list(self.photons))
        values["interval"] = re.sub(r" +(?=[a-zA-Z])", "", self.interval.strip())
        return {name.removesuffix("_percent"): value for name, value in values.items()}

    @property
    def description(self) -> str:
        parts = [self.sample, "generated objects" if self.objects == BUILTIN else Path(self.objects).name]
        parts.append(self.photons and f"{self.photons} photons per pixel")
        parts.append(self.interval and f"every {self.interval}")
        return "; ".join(" ".join(part.split()) for part in parts if part)

    def save(self, path: Path) -> None:
        write_json(path, self)

    @classmethod
    def load(cls, path: Path) -> RunPlan:
        return read_json(path, cls, "plan")


@dataclass(frozen=True)
class Cost:
    measurements: int = 0
    frames: int = 0
    size_bytes: int = 0
    duration_s: float = 0.0  # a rough one
    warning: str = ""

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.measurements + other.measurements,
            self.frames + other.frames,
            self.size_bytes + other.size_bytes,
            self.duration_s + other.duration_s,
            f"{self.warning}\n{other.warning}".strip(),
        )

    def __str__(self) -> str:
        frames = counted(self.frames, "frame")
        return f"{frames}, about {duration_text(self.duration_s)}, {decimal(self.size_bytes)}"


def cost_of(plan: RunPlan, config: BenchConfig, calibration: Calibration | None, pause_s: float = 0) -> Cost:
    """Raises if the plan cannot be run. `pause_s` follows each frame."""
    run = plan_run(from_options(Acquire, plan.options(), output=""), config, calibration)
    modality = run.modality
    assert isinstance(modality, BenchModality)
    camera = config.layout.camera
    exposure_count = run.modality.exposure_count
    levels = [level / (1 if modality.scanning else exposure_count) for level in run.levels]
    for level in filterfalse(math.isnan, levels):
        if calibration is None:
            raise LabError("This bench has no calibration. Calibrate it, or leave the light levels empty.")
        Planner(calibration).require_reachable(level)
    exposure_s = modality.exposure_stretch * fmean(
        exposure_of(level, config, calibration, modality.unhurried_s) for level in levels
    )
    snap_s = (exposure_s + _READ_OUT_S) * (1 + camera.stale_frames)
    settle_s = settling_of(config, calibration)
    if config.is_simulated:
        snap_s = modality.simulated_s_per_pixel * math.prod(camera.frame_shape)
    each_s = exposure_count * (modality.snaps_per_exposure * snap_s + settle_s + pause_s)
    references_s = len(levels) * modality.snaps_per_level * snap_s
    warning = ""
    if run.interval_s and run.interval_s < each_s:
        warning = (
            f"The interval may be missed: a {modality.noun} takes about {duration_text(each_s, exact=True)}."
        )
    duration_s = references_s + (run.count - 1) * max(each_s, run.interval_s or 0) + each_s
    return Cost(run.count, run.count * exposure_count, run.size_bytes, duration_s, warning)
