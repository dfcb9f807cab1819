"""Records every object at every light level."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from labapp.bench_file import BenchConfig, load_bench
from labapp.benches import open_bench, simulator_of, true_photons
from labapp.exposing import Exposer, Shot
from labapp.files import StrPath, atomic_output, check_output, sole_writer, unused_path
from labapp.formats.objects import BUILTIN, checked_count, open_objects
from labapp.jobs.calibrate import calibration_for
from labapp.ptychography.datasets import COUNTS, StackOutline
from labapp.ptychography.exposing import ScanExposer
from labapp.ptychography.recording import calibrated_scan, create_scan_dataset, record_scans
from labapp.storage.nexus import Origin, require_space
from labapp.storage.opening import open_dataset
from labapp.storage.recorder import Outline, Recorder, create_dataset
from labapp.storage.split import USUAL_SHARES, check_shares
from labapp.units import checked_levels
from labapp_calibration.record import Calibration
from labapp_calibration.references import KEPT_FRAMES
from labapp_drivers.bench import Bench
from labapp_drivers.operator import Operator
from labapp_recon.progress import Progress, silent

SPECIMEN = "specimen"
DEFAULT_PHOTONS = 1.1

OnFrame = Callable[[Shot], None]


def acquire(
    output: StrPath,
    *,
    objects: StrPath = BUILTIN,
    photons: float | Sequence[float] | None = None,
    count: int | None = None,
    repeats: int = 1,
    held_back: tuple[float, float] = USUAL_SHARES,
    seed: int | None = None,
    bench: StrPath | BenchConfig | None = None,
    calibration: StrPath | None = None,
    sample: str = "",
    notes: str = "",
    overwrite: bool = False,
    operator: Operator | None = None,
    progress: Progress = silent,
    on_frame: OnFrame | None = None,
) -> Path:
    """With no `bench`, the simulated standard bench. With no `photons`, 1.1 per pixel; or, on a bench with no
    calibration, whatever light there is, and no photon count is stored. `objects="specimen"` leaves the SLM
    blank. `held_back` gives the shares of the objects for validation and for testing."""
    output = Path(output)
    config = bench if isinstance(bench, BenchConfig) else load_bench(bench)
    check_output(output, overwrite, (objects, config.source, calibration))
    record = calibration_for(config, calibration)
    outline = plan_run(config, record, objects, photons, count, repeats, held_back, seed)
    require_space(output, outline.size_bytes)
    with sole_writer(output):
        progress("Connecting", 0, 1)
        with open_bench(config, seed, operator) as devices:
            exposer = exposer_for(devices, config, record)
            facts = {
                "geometry_check": exposer.check(outline.levels),
                "devices": devices.describe(),
                "seed": seed,
                "stand_ins": [name for name, options in config.devices.items() if options.simulated],
            }
            progress("Connecting", 1, 1)
            texts = {name: json.dumps(value) for name, value in facts.items()}
            texts |= {"bench_file": config.text, "bench_path": str(config.source or "")}
            texts |= {"calibration": record.to_json()} if record else {}
            outline = replace(outline, sample=sample, notes=notes, instrument=texts)
            with _new_dataset(output, outline, overwrite, progress):
                record_frames(exposer, output, seed, progress, on_frame)
    return output


def exposer_for(bench: Bench, config: BenchConfig, calibration: Calibration | None) -> Exposer | ScanExposer:
    return (
        ScanExposer(bench, config, calibration)
        if config.scan and calibration
        else Exposer(bench, config, calibration)
    )


def plan_run(
    config: BenchConfig,
    calibration: Calibration | None,
    objects: StrPath,
    photons: float | Sequence[float] | None,
    count: int | None,
    repeats: int,
    held_back: tuple[float, float],
    seed: int | None,
) -> Outline | StackOutline:
    """Checks a request without touching the bench."""
    check_shares(held_back)
    levels = (DEFAULT_PHOTONS if calibration else math.nan,) if photons is None else checked_levels(photons)
    known = calibration or config
    shown = None if objects == SPECIMEN else open_objects(objects, config.object_shape, count, seed or 0)
    origin = Origin("acquired", tuple(config.simulated_roles))
    title = Path(objects).name
    object_count = (checked_count(count) or 1) if shown is None else len(shown)
    if config.scan:
        scan = calibrated_scan(config, calibration)
        frame_shape = config.layout.camera.frame_shape
        return StackOutline(
            origin, title, scan, COUNTS, object_count, shown, levels, repeats, held_back,
            frame_shape, np.uint16
        )  # fmt: skip
    return Outline(
        origin,
        title=title,
        geometry=known.geometry,
        modulation=known.modulation,
        object_count=object_count,
        levels=levels,
        objects=shown,
        repeats=repeats,
        held_back=held_back,
        reference_frames=KEPT_FRAMES,
    )


@contextmanager
def _new_dataset(
    output: Path, outline: Outline | StackOutline, overwrite: bool, progress: Progress
) -> Iterator[None]:
    """A file that is overwritten stays beside the new one until that is complete.

    A run that fails before its first frame leaves everything as it was.
    """
    replaced = None
    with atomic_output(output, overwrite) as scratch:
        if isinstance(outline, StackOutline):
            create_scan_dataset(scratch, outline, progress)
        else:
            create_dataset(scratch, outline, progress)
        if overwrite and output.exists():
            replaced = output.rename(unused_path(output.with_stem(f"{output.stem}.replaced")))
    try:
        yield
    except BaseException as error:
        with open_dataset(output) as dataset:
            frames_done = len(dataset)
        if frames_done:
            things = "stacks" if isinstance(outline, StackOutline) else "frames"
            error.add_note(f"{output} holds {frames_done} {things}. Resume it to record the rest (--resume).")
            if replaced:
                error.add_note(f"The file that it was to replace is now {replaced}.")
        elif replaced:
            replaced.replace(output)
        else:
            output.unlink()
        raise
    if replaced:
        replaced.unlink()


def record_frames(
    exposer: Exposer | ScanExposer,
    output: Path,
    seed: int | None,
    progress: Progress,
    on_frame: OnFrame | None,
) -> None:
    """Fills the dataset from where it stands. `on_frame` sees each frame once it is safe in the file.

    A scan's frames are seen as they come, and are safe once their stack is whole.
    """
    if isinstance(exposer, ScanExposer):
        record_scans(exposer, output, seed, progress, on_frame)
        return
    simulator = simulator_of(exposer.bench)

    def restart_noise(*key: int) -> None:
        # Each frame's noise hangs on its number alone, so that a resumed run repeats an unbroken one.
        if simulator and seed is not None:
            simulator.scene.restart_noise([seed, *key])

    with closing(Recorder(output)) as recorder:
        for index in range(recorder.frames_done, recorder.frames_planned):
            progress("Recording", index, recorder.frames_planned)
            photons = None if math.isnan(recorder.next_level) else recorder.next_level
            if recorder.starts_level:
                exposer.forget_level()
            restart_noise(index, 1)
            exposer.prepare(photons)
            restart_noise(index, 2)
            shot = exposer.take(recorder.next_object(), photons)
            recorder.add_frame(
                shot.counts,
                shot.reference,
                shot.photons,
                shot.photons_uncertainty,
                true_photons(exposer.bench),
            )
            if on_frame:
                on_frame(shot)
        progress("Recording", recorder.frames_planned, recorder.frames_planned)
