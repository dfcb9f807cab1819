"""A queue of plans as it is stored: what is to be run, and how far it has come."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from labapp.bench_file import BenchConfig, load_bench
from labapp.formats.json_file import read_json, write_json
from labapp.formats.objects import BUILTIN
from labapp.jobs.acquire import SPECIMEN
from labapp.jobs.plan import RunPlan
from labapp.units import counted, duration_text
from labapp_recon.errors import LabError

MAX_RUNS = 200

State = Literal["waiting", "recording", "reconstructing", "done", "failed"]
LocalTime = Annotated[datetime, AfterValidator(datetime.astimezone)]  # one with no zone is this computer's


class QueuedRun(BaseModel):
    """A file's name is taken from the queue's folder."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    plan: RunPlan
    reconstruct: bool = True
    method: str | None = None
    model: str | None = None
    state: State = "waiting"
    dataset: str | None = None
    result: str | None = None
    spent_s: float = 0.0
    outcome: str = ""  # what came of it, or why it failed
    warnings: list[str] = []


class Queue(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    format: Literal["labapp-queue"] = "labapp-queue"
    version: Literal[1] = 1
    bench: str | None = None  # None: the simulated standard bench
    simulate: list[str] = []
    calibration: str | None = None
    start: LocalTime | None = None  # it holds back only the first run
    runs: Annotated[list[QueuedRun], Field(max_length=MAX_RUNS)] = []

    @classmethod
    def load(cls, path: Path) -> Queue:
        queue = read_json(path, cls, "queue")
        if "runs" not in queue.model_fields_set:
            raise LabError(f"{path} is not a queue: it lists no runs.")
        return queue

    def save(self, path: Path) -> None:
        write_json(path, self)

    def add(self, plan: RunPlan) -> QueuedRun:
        """Its objects are found again whichever folder the queue is started from."""
        if len(self.runs) == MAX_RUNS:
            raise LabError(f"A queue holds at most {MAX_RUNS} runs.")
        if plan.objects not in (BUILTIN, SPECIMEN):
            plan = plan.model_copy(update={"objects": str(Path(plan.objects).resolve())})
        self.runs.append(QueuedRun(plan=plan))
        return self.runs[-1]

    def use_bench(self, config: BenchConfig) -> None:
        if config.source is None and not config.is_same_bench(load_bench()):
            raise LabError("A queue needs its bench in a file, to find it again after a restart.")
        self.bench = str(config.source) if config.source else None
        self.simulate = config.added_stand_ins

    def config(self, folder: Path) -> BenchConfig:
        return load_bench(folder / self.bench if self.bench else None).with_simulated(self.simulate)

    @property
    def begun(self) -> bool:
        return any(run.state != "waiting" for run in self.runs)

    @property
    def unfinished(self) -> list[QueuedRun]:
        return [run for run in self.runs if run.state != "done"]

    def headline(self) -> str:
        done = len(self.runs) - len(self.unfinished)
        failed = sum(run.state == "failed" for run in self.runs)
        warned = sum(bool(run.warnings) for run in self.runs)
        parts = [f"{done} of {counted(len(self.runs), 'run')} done"]
        parts += [f"{failed} failed"] if failed else []
        parts += [f"{warned} with a warning"] if warned else []
        return f"{', '.join(parts)}."

    def summary(self) -> str:
        lines = [self.headline()]
        for number, run in enumerate(self.runs, start=1):
            state = f"{run.state} after {duration_text(run.spent_s)}" if run.spent_s else run.state
            files = ", ".join(filter(None, (run.dataset, run.result)))
            details = [files, *run.outcome.splitlines(), *(f"Warning: {each}" for each in run.warnings)]
            lines += [
                f"{number}. {run.plan.description}: {state}",
                *(f"   {each}" for each in details if each),
            ]
        return "\n".join(lines)
