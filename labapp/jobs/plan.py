"""An acquisition as the window describes it: kept in a file, costed, and written as a command."""

import math
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from labapp.bench_file import BenchConfig
from labapp.files import atomic_output
from labapp.formats.objects import BUILTIN
from labapp.jobs.acquire import exposure_of, plan_run, recorded_kind, settling_of
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.bench import Acquire
from labapp.units import duration_text
from labapp_calibration.planning import Planner
from labapp_calibration.record import Calibration
from labapp_recon.errors import LabError

_MAX_FILE_BYTES = 1_000_000
_READ_OUT_S = 0.05


class RunPlan(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Literal["labapp-plan"] = "labapp-plan"
    version: Annotated[Literal[1, 2], AfterValidator(lambda _: 2)] = (
        2  # which added `patterns` and `interval`
    )
    objects: str = BUILTIN
    photons: str = "1.1"  # empty: the light stays as it is
    patterns: int | None = None
    count: int | None = None
    repeats: int = 1
    interval: str = ""  # with its unit. Empty: as fast as the bench goes
    validation_percent: float = 4.5
    test_percent: float = 0.5
    sample: str = ""
    notes: str = ""

    def options(self) -> dict[str, object]:
        """As the command line takes it, leaving out what is its default."""
        values = self.model_dump(exclude_defaults=True) | {"objects": self.objects}
        values["photons"] = "".join(self.photons.split())
        values["interval"] = "".join(self.interval.split())
        return {name.removesuffix("_percent"): value for name, value in values.items()}

    def save(self, path: Path) -> None:
        with atomic_output(path, overwrite=True) as scratch:
            scratch.write_text(self.model_dump_json(indent=2), "utf-8")

    @classmethod
    def load(cls, path: Path) -> "RunPlan":
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise LabError(f"{path} is too large to be a plan.")
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
        except ValidationError as error:
            problem = error.errors()[0]
            where = " ".join(map(str, problem["loc"]))
            raise LabError(
                f"{path} is not a plan that this labapp reads. {where}: {problem['msg']}."
            ) from error


@dataclass(frozen=True)
class Cost:
    frames: int = 0
    size_bytes: int = 0
    duration_s: float = 0.0  # a rough one
    warning: str = ""


def cost_of(plan: RunPlan, config: BenchConfig, calibration: Calibration | None, pause_s: float = 0) -> Cost:
    """Raises if the plan cannot be run. `pause_s` follows each frame."""
    run = plan_run(from_options(Acquire, plan.options(), output=""), config, calibration)
    modality = recorded_kind(config, plan.objects)
    camera = config.layout.camera
    exposure_count = run.modality.exposure_count
    levels = [level / (1 if modality.scanning else exposure_count) for level in run.levels]
    for level in filterfalse(math.isnan, levels):
        if calibration is None:
            raise LabError("This bench has no calibration. Calibrate it, or leave the light levels empty.")
        Planner(calibration).require_reachable(level)
    exposure_s = modality.exposure_stretch * fmean(
        exposure_of(level, config, calibration) for level in levels
    )
    snap_s = (exposure_s + _READ_OUT_S) * (1 + camera.stale_frames)
    settle_s = settling_of(config, calibration)
    if config.is_simulated:
        snap_s = modality.simulated_s_per_pixel * math.prod(camera.frame_shape)
        settle_s = 0
    each_s = exposure_count * (modality.snaps_per_exposure * snap_s + settle_s + pause_s)
    references_s = len(levels) * modality.snaps_per_level * snap_s
    warning = ""
    if run.interval_s and run.interval_s < each_s:
        warning = (
            f"The interval may be missed: a {modality.noun} takes about {duration_text(each_s, exact=True)}."
        )
    duration_s = references_s + (run.count - 1) * max(each_s, run.interval_s or 0) + each_s
    return Cost(run.count * exposure_count, run.size_bytes, duration_s, warning)
