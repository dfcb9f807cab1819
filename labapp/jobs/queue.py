"""Runs a queue of plans. Its file is saved at every step, so that starting it again goes on from there."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from labapp.bench.calibrations import calibration_for
from labapp.bench.holder import holder_for
from labapp.bench_file import BenchConfig
from labapp.benches import hold_bench
from labapp.files import StrPath, atomic_output, check_output, require_space, sole_writer, unused_path
from labapp.formats.json_file import checked_fields
from labapp.jobs.acquire import is_specimen, recorded_kind
from labapp.jobs.plan import Cost, RunPlan, cost_of
from labapp.jobs.queue_file import Queue, QueuedRun, State
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.bench import Acquire, Resume, RunQueue
from labapp.jobs.requests.data import Reconstruct
from labapp.jobs.time_lapse import missed_intervals, staying_awake
from labapp.storage.dataset import Dataset
from labapp.storage.result import Result
from labapp_calibration.record import Calibration
from labapp_drivers.errors import DeviceError
from labapp_recon.errors import CancelledError, LabError, message_of
from labapp_recon.methods import find_method

_POLL_S = 0.2
_RESULT_BYTES_PER_PIXEL = 13  # at most: phase, its errors and amplitude, and the true object

log = logging.getLogger("labapp")


def run(request: RunQueue) -> Queue:
    path = Path(request.file).resolve()
    check_output(path, overwrite=True)
    with sole_writer(path):
        queue = _queue_of(request, path)
        config = queue.config(path.parent)
        calibration = calibration_for(config, _beside(path, queue.calibration))
        cost = total_cost(queue, config, calibration)
        require_space(path, cost.size_bytes)
        queue.save(path)
        request.on_start(queue, cost)
        if queue.unfinished and not request.dry_run:
            with staying_awake(), hold_bench(config):  # a missing device shows now, while somebody is here
                _Runner(request, queue, path, config).run_all()
    return queue


def summary_path(queue: Path) -> Path:
    return queue.with_name(f"{queue.stem}-summary.txt")


def _beside(path: Path, name: str | None) -> Path | None:
    return path.parent / name if name else None


def _queue_of(request: RunQueue, path: Path) -> Queue:
    """With the plans that it has already, it is the same queue, and goes on."""
    queue = Queue()
    if not isinstance(request.plans, list | tuple):
        raise LabError("Give the plans as a list.")
    for plan in request.plans:
        queue.add(_as_plan(plan))
    if not queue.runs or (path.exists() and not request.overwrite):
        stored = Queue.load(path)
        if queue.runs and [run.plan for run in queue.runs] != [run.plan for run in stored.runs]:
            raise LabError(f"{path} is a queue of other plans. Choose another name, or pass --overwrite.")
        queue = stored
    else:
        check_output(summary_path(path), request.overwrite)
    if request.bench is not None:
        queue.use_bench(request.config())
    elif request.simulate:
        queue.use_bench(queue.config(path.parent).with_simulated(request.simulate))
    if request.calibration:
        queue.calibration = str(Path(request.calibration).resolve())
    if request.start:
        queue.start = request.start
    for queued in queue.unfinished:
        queued.reconstruct = queued.reconstruct if request.reconstruct is None else request.reconstruct
        queued.method = request.method or queued.method
        queued.model = str(Path(request.model).resolve()) if request.model else queued.model
        if queued.model and not (path.parent / queued.model).is_file():
            raise LabError(f"There is no model {queued.model}.")
    return queue


def _as_plan(plan: StrPath | RunPlan | Mapping[str, Any]) -> RunPlan:
    if isinstance(plan, RunPlan):
        return plan
    return checked_fields(RunPlan, plan, "plan") if isinstance(plan, Mapping) else RunPlan.load(Path(plan))


def run_cost(queued: QueuedRun, config: BenchConfig, calibration: Calibration | None) -> Cost:
    """The time is that of recording. The space is what is still to be claimed, the result's too."""
    cost = cost_of(queued.plan, config, calibration)
    modality = recorded_kind(config, queued.plan.objects)
    size_bytes = cost.size_bytes if queued.dataset is None else 0
    if queued.reconstruct:
        size_bytes += cost.measurements * math.prod(config.object_shape) * _RESULT_BYTES_PER_PIXEL
        if queued.method:
            find_method(queued.method, modality.name)
    warnings = [cost.warning]
    has_samples = is_specimen(queued.plan.objects) or modality.scanning
    by_hand = {
        name for name, each in config.devices.items() if each.driver == "manual" and not each.simulated
    }
    if by_hand - {"meter"} or (has_samples and not config.devices["camera"].simulated):
        warnings.append("It needs somebody at the bench, and the queue waits for them.")
    return replace(cost, size_bytes=size_bytes, warning=" ".join(filter(None, warnings)))


def total_cost(queue: Queue, config: BenchConfig, calibration: Calibration | None) -> Cost:
    """Of what is left. Raises for a plan that cannot be run, so that this does not show only at night."""
    total = Cost()
    for number, queued in enumerate(queue.runs, start=1):
        if queued.state == "done":
            continue
        try:
            cost = run_cost(queued, config, calibration)
        except (LabError, OSError) as error:
            if queue.begun:  # it will fail in its turn, and must not hold up the others
                continue
            raise LabError(f"Run {number}: {message_of(error)}") from error
        total += replace(cost, warning=cost.warning and f"Run {number}: {cost.warning}")
    return total


class _Runner:
    def __init__(self, request: RunQueue, queue: Queue, path: Path, config: BenchConfig) -> None:
        self._request = request
        self._queue = queue
        self._path = path
        self._config = config
        self._number = 0
        self._since_s = time.monotonic()

    def run_all(self) -> None:
        queue = self._queue
        if queue.start and not queue.begun:
            self._wait_until(queue.start)
        for self._number, queued in enumerate(queue.runs, start=1):
            if queued.state != "done":
                self._run(queued)

    def _wait_until(self, start: datetime) -> None:
        total_s = math.ceil(start.timestamp() - time.time())
        while (left_s := start.timestamp() - time.time()) > 0:
            self._request.progress(
                f"Waiting until {start:%a %H:%M}", max(total_s - math.ceil(left_s), 0), total_s
            )
            time.sleep(min(left_s, _POLL_S))

    def _run(self, queued: QueuedRun) -> None:
        self._progress("starting", 0, 0)
        self._since_s = time.monotonic()
        queued.outcome = ""
        queued.warnings = []
        try:
            self._record(queued)
            if queued.reconstruct:
                self._reconstruct(queued)
        except (CancelledError, KeyboardInterrupt) as stop:
            self._enter(queued, queued.state)
            stop.add_note("Start the queue again to go on from here.")
            raise
        except Exception as error:
            log.error(
                "Run %d of %s failed.", self._number, self._path, exc_info=not isinstance(error, LabError)
            )
            queued.outcome = f"{queued.outcome}\n{message_of(error)}".strip()
            self._enter(queued, "failed")
            self._require_safe()
        else:
            self._enter(queued, "done")

    def _require_safe(self) -> None:
        holder = holder_for(self._config)
        assert holder is not None
        if (status := holder.status()).fault:
            raise DeviceError(f"The queue ends after run {self._number}. {status}")

    def _record(self, queued: QueuedRun) -> None:
        request = self._request
        path = _beside(self._path, queued.dataset)
        shared: dict[str, Any] = {
            "progress": self._progress,
            "operator": request.operator,
            "on_frame": request.on_frame,
        }
        if path is None or not path.exists():
            mark = "simulated-" if self._config.simulated_roles else ""
            path = unused_path(self._path.with_name(f"{mark}{self._path.stem}-run{self._number}.h5"))
            queued.dataset = path.name
            queued.result = None
        self._enter(queued, "recording")
        if path.exists():
            Resume(path, **shared).run()
        else:
            calibration = _beside(self._path, self._queue.calibration)
            options = queued.plan.options()
            from_options(
                Acquire, options, output=path, bench=self._config, calibration=calibration, **shared
            ).run()
        with Dataset(path) as dataset:
            queued.outcome = f"{dataset.modality.counted(len(dataset))}, {dataset.origin}."
            if missed := missed_intervals(dataset.times_s, dataset.interval_s):
                queued.warnings.append(missed)

    def _reconstruct(self, queued: QueuedRun) -> None:
        assert queued.dataset is not None
        dataset = self._path.parent / queued.dataset
        queued.result = queued.result or unused_path(dataset.with_suffix(".result.h5")).name
        path = self._path.parent / queued.result
        self._enter(queued, "reconstructing")
        if not path.exists():
            model = _beside(self._path, queued.model)
            Reconstruct(dataset, path, method=queued.method, model=model, progress=self._progress).run()
        with Result(path) as result:
            queued.outcome += f" Reconstructed by {result.process.method}."
            for count, fault in (
                (result.flagged.sum(), "Flagged, as not explaining their frames"),
                (result.skipped.sum(), "Not reconstructed"),
            ):
                if count:
                    queued.warnings.append(f"{fault}: {count} of {len(result)}.")

    def _progress(self, stage: str, done: int, total: int) -> None:
        self._request.progress(f"Run {self._number} of {len(self._queue.runs)}: {stage}", done, total)

    def _enter(self, queued: QueuedRun, state: State) -> None:
        now_s = time.monotonic()
        queued.spent_s = round(queued.spent_s + now_s - self._since_s, 1)
        queued.state = state
        self._since_s = now_s
        self._queue.save(self._path)
        with atomic_output(summary_path(self._path), overwrite=True) as scratch:
            scratch.write_text(f"{self._queue.summary()}\n", "utf-8")
        self._request.on_change(self._queue.model_copy(deep=True))
