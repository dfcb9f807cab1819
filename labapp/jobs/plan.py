"""An acquisition as the window describes it: kept in a file, costed, and written as a command."""

import math
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from labapp.bench_file import BenchConfig
from labapp.files import atomic_output
from labapp.formats.objects import BUILTIN
from labapp.jobs.acquire import plan_run, recorded_kind
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.bench import Acquire
from labapp_calibration.planning import Planner
from labapp_calibration.record import Calibration
from labapp_recon.errors import LabError

_MAX_FILE_BYTES = 1_000_000
_READ_OUT_S = 0.05


class RunPlan(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Literal["labapp-plan"] = "labapp-plan"
    version: Annotated[Literal[1, 2], AfterValidator(lambda _: 2)] = 2  # which added `patterns`
    objects: str = BUILTIN
    photons: str = "1.1"  # empty: the light stays as it is
    patterns: int | None = None
    count: int | None = None
    repeats: int = 1
    validation_percent: float = 4.5
    test_percent: float = 0.5
    sample: str = ""
    notes: str = ""

    def options(self) -> dict[str, object]:
        """As the command line takes it, leaving out what is its default."""
        values = self.model_dump(exclude_defaults=True) | {"objects": self.objects}
        values["photons"] = "".join(self.photons.split())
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


def cost_of(
    plan: RunPlan, config: BenchConfig, calibration: Calibration | None, pause_s: float
) -> tuple[int, int, float]:
    """Frames, bytes, and a rough duration in seconds."""
    run = plan_run(from_options(Acquire, plan.options(), output=""), config, calibration)
    modality = recorded_kind(config, plan.objects)
    camera = config.layout.camera
    levels = [level for level in run.levels if not math.isnan(level)]
    if levels and calibration is None:
        raise LabError("This bench has no calibration. Calibrate it, or leave the light levels empty.")
    exposures_s = [camera.exposure_ms / 1e3]
    if calibration:
        planner = Planner(calibration)
        for level in levels:
            planner.require_reachable(level)
        exposures_s = [planner.settings(level).exposure_s for level in levels]
    exposure_s = modality.exposure_stretch * sum(exposures_s) / len(exposures_s)
    snap_s = (exposure_s + _READ_OUT_S) * (1 + camera.stale_frames)
    settle_s = (
        calibration.slm.settling_s if calibration and calibration.slm else config.layout.slm.settle_ms / 1e3
    )
    if config.is_simulated:
        snap_s = modality.simulated_s_per_pixel * math.prod(camera.frame_shape)
        settle_s = 0
    frames = run.count * run.modality.exposure_count
    references_s = len(exposures_s) * modality.snaps_per_level * snap_s
    return (
        frames,
        run.size_bytes,
        frames * (modality.snaps_per_exposure * snap_s + settle_s + pause_s) + references_s,
    )
