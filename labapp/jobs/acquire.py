"""Records every object at every light level."""

import json
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from labapp.bench.calibrations import calibration_for
from labapp.bench_file import BenchConfig
from labapp.benches import open_bench, simulator_of
from labapp.files import atomic_output, check_output, name_of, require_space, sole_writer, unused_path
from labapp.formats.objects import checked_count, open_objects
from labapp.jobs.requests.bench import MAX_INTERVAL_S, Acquire, RecordingRequest
from labapp.jobs.time_lapse import WAITING, Beat, missed_intervals, staying_awake
from labapp.modalities import bench_modality
from labapp.modalities.base import BenchModality, Exposer
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture, DatasetPlan, Recorder, create_dataset
from labapp.storage.split import check_shares
from labapp.units import checked_levels, duration_text
from labapp_calibration.planning import Planner
from labapp_calibration.readiness import wait_until_cold
from labapp_calibration.record import Calibration
from labapp_recon.errors import LabError

SPECIMEN = "specimen"
DEFAULT_PHOTONS = 1.1
_LONG_WAIT_S = 5

log = logging.getLogger("labapp")


def run(request: Acquire) -> Path:
    output = Path(request.output)
    config = request.config()
    check_output(output, request.overwrite, (request.objects, config.source, request.calibration))
    calibration = calibration_for(config, request.calibration)
    modality = run_modality(request, config, calibration)
    plan = plan_run(request, config, calibration)
    require_space(output, plan.size_bytes)
    with sole_writer(output):
        request.progress("Connecting", 0, 1)
        with (
            open_bench(config, request.seed, request.operator) as bench,
            modality.recording(bench, config, calibration) as exposer,
        ):
            request.progress("Connecting", 1, 1)
            wait_until_cold(bench, request.progress)
            facts = {
                "geometry_check": exposer.check(plan.levels),
                "devices": bench.describe(),
                "seed": request.seed,
                "stand_ins": [name for name, options in config.devices.items() if options.simulated],
            }
            texts = {name: json.dumps(value) for name, value in facts.items()}
            texts |= {"bench_file": config.text, "bench_path": str(config.source or "")}
            texts |= {"calibration": calibration.to_json()} if calibration else {}
            with _new_dataset(request, replace(plan, instrument=texts)):
                record(request, exposer, request.seed)
    return output


def plan_run(request: Acquire, config: BenchConfig, calibration: Calibration | None) -> DatasetPlan:
    """Checks a request without touching the bench."""
    check_shares(request.held_back)
    usual_level = DEFAULT_PHOTONS if calibration else math.nan
    levels = (usual_level,) if request.photons is None else checked_levels(request.photons)
    objects = None
    if not is_specimen(request.objects):
        objects = open_objects(request.objects, config.object_shape, request.count, request.seed or 0)
    modality = run_modality(request, config, calibration)
    if request.interval_s is not None:
        _check_interval(request.interval_s, modality, levels, config, calibration)
    return DatasetPlan(
        Origin("acquired", tuple(config.simulated_roles)),
        name_of(request.objects),
        modality,
        Capture((), [modality.level_conditions()], arrays=modality.capture_arrays()),
        (checked_count(request.count) or 1) if objects is None else len(objects),
        objects,
        levels,
        request.repeats,
        request.held_back,
        interval_s=request.interval_s,
        sample=request.sample,
        notes=request.notes,
    )


def _check_interval(
    interval_s: float,
    modality: BenchModality,
    levels: Sequence[float],
    config: BenchConfig,
    calibration: Calibration | None,
) -> None:
    """Refuses only what is surely too short. How quick the devices are shows in the run."""
    if not 0 < interval_s <= MAX_INTERVAL_S:
        raise LabError(
            f"The interval must be above 0 and at most {MAX_INTERVAL_S // 3600} h, not {interval_s:g} s."
        )
    count = modality.exposure_count
    exposure_s = max(exposure_of(level / count, config, calibration) for level in levels)
    if interval_s < (least_s := count * (exposure_s + settling_of(config, calibration))):
        raise LabError(
            f"An interval of {duration_text(interval_s, exact=True)} cannot be kept: the exposures and the "
            f"SLM's settling alone take {duration_text(least_s, exact=True)} for each {modality.noun}."
        )


def exposure_of(
    photons: float, config: BenchConfig, calibration: Calibration | None, unhurried_s: float = 0.0
) -> float:
    """In seconds, for one frame at this level or the nearest within reach."""
    if calibration is None or math.isnan(photons):
        return config.layout.camera.exposure_ms / 1e3
    planner = Planner(calibration)
    least, most = planner.reachable
    return planner.settings(min(max(photons, least), most), unhurried_s=unhurried_s).exposure_s


def settling_of(config: BenchConfig, calibration: Calibration | None) -> float:
    """Of the SLM, in seconds. A wholly simulated bench waits for nothing."""
    if config.is_simulated:
        return 0.0
    return (
        calibration.slm.settling_s if calibration and calibration.slm else config.layout.slm.settle_ms / 1e3
    )


def run_modality(request: Acquire, config: BenchConfig, calibration: Calibration | None) -> BenchModality:
    modality = recorded_kind(config, request.objects).on_bench(config, calibration)
    modality = modality if request.patterns is None else modality.with_patterns(request.patterns)
    return modality if request.interval_s is None else modality.within(request.interval_s)


def recorded_kind(config: BenchConfig, objects: object) -> type[BenchModality]:
    kind = bench_modality(config)
    return kind.for_specimens() if is_specimen(objects) else kind


def is_specimen(objects: object) -> bool:
    return isinstance(objects, str) and objects == SPECIMEN


@contextmanager
def _new_dataset(request: Acquire, plan: DatasetPlan) -> Iterator[None]:
    """A file that is overwritten stays beside the new one until that is complete.

    A run that fails before its first frame leaves everything as it was.
    """
    output = Path(request.output)
    replaced = None
    with atomic_output(output, request.overwrite) as scratch:
        create_dataset(scratch, plan, request.progress)
        if request.overwrite and output.exists():
            replaced = output.rename(unused_path(output.with_stem(f"{output.stem}.replaced")))
    try:
        yield
    except BaseException as error:
        with Dataset(output) as dataset:
            done = len(dataset)
        if done:
            error.add_note(
                f"{output} holds {plan.modality.counted(done)}. Resume it to record the rest (--resume)."
            )
            if replaced:
                error.add_note(f"The file that it was to replace is now {replaced}.")
        elif replaced:
            replaced.replace(output)
        else:
            output.unlink()
        raise
    if replaced:
        replaced.unlink()


def record(request: RecordingRequest, exposer: Exposer, seed: int | None, again: Sequence[int] = ()) -> None:
    """Fills the dataset from where it stands. A measurement that is cut off is taken again from its start."""
    simulator = simulator_of(exposer.bench)
    with Dataset(request.output) as dataset:
        exposure_count = dataset.modality.exposure_count
        beat = Beat(dataset.interval_s, dataset.unix_times_s.tolist()) if dataset.interval_s else None

    def restart_noise(*key: int) -> None:
        # Each measurement's noise hangs on its number alone, so that a resumed run repeats an unbroken one.
        if simulator and seed is not None:
            simulator.scene.restart_noise([seed, *key])

    def report(done: int) -> None:
        request.progress("Recording, behind time" if beat and beat.is_late else "Recording", done, total)

    def report_wait(done: int, left_s: float) -> None:
        assert beat is not None
        total_s = math.ceil(beat.interval_s)
        if total_s < _LONG_WAIT_S:
            report(done)
        else:
            request.progress(WAITING, max(total_s - math.ceil(left_s), 0), total_s)

    with staying_awake(), closing(Recorder(Path(request.output), again)) as recorder:
        total = recorder.frames_planned * exposure_count
        report(total - len(recorder.pending) * exposure_count)
        while recorder.pending:
            before = total - len(recorder.pending) * exposure_count
            if beat:
                exposures = beat.measure(
                    exposer, recorder.next_slot(), restart_noise, partial(report_wait, before)
                )
            else:
                exposures = exposer.measure(recorder.next_slot(), restart_noise)
            started_s = time.time()
            for done, exposure in enumerate(exposures, start=before + 1):
                if exposure.capture:
                    recorder.add(exposure.capture, started_s)
                if request.on_frame:
                    request.on_frame(exposure)
                report(done)
    with Dataset(request.output) as dataset:
        if missed := missed_intervals(dataset.times_s, dataset.interval_s):
            log.warning("%s", missed)
