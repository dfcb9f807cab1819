"""Records every object at every light level."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibration.light import Level, LightControl
from drivers.bench import Bench
from drivers.operator import Operator
from labapp.bench_file import BenchConfig, load_bench
from labapp.benches import open_bench, true_photons
from labapp.calibrating import calibration_for
from labapp.files import StrPath, atomic_output, check_output
from labapp.objects import BUILTIN, open_objects
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Outline, Recorder, create_dataset
from labapp.storage.reference import Reference
from labapp.units import checked_levels
from recon.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class RecordedFrame:
    """A frame that is already safe in the file."""

    outline: Outline
    index: int
    counts: NDArray[Any]
    greys: NDArray[np.uint8]
    photons: float  # NaN without a calibration
    reference: Reference


def acquire(
    output: StrPath,
    *,
    objects: StrPath = BUILTIN,
    photons: float | Sequence[float] | None = None,
    count: int | None = None,
    seed: int | None = None,
    bench: StrPath | BenchConfig | None = None,
    calibration: StrPath | None = None,
    notes: str = "",
    overwrite: bool = False,
    operator: Operator | None = None,
    progress: Progress = silent,
    on_frame: Callable[[RecordedFrame], None] | None = None,
) -> Path:
    """With no `bench`, the simulated standard bench. With no `photons`, 1.1 per pixel; or, on a bench with no
    calibration, whatever light there is, and no photon count is stored."""
    output, levels = Path(output), None if photons is None else checked_levels(photons)
    config = bench if isinstance(bench, BenchConfig) else load_bench(Path(bench) if bench else None)
    check_output(output, overwrite, (objects, config.source, calibration))
    shown = open_objects(objects, config.geometry.object_shape, count, seed or 0)
    record = calibration_for(config, Path(calibration) if calibration else None)
    levels = levels or ((1.1,) if record else ())
    progress("Connecting", 0, 1)
    with open_bench(config, seed, operator) as devices:
        control = LightControl(devices, record)
        control.check_reachable(levels)
        geometry_check = control.check_geometry()
        progress("Connecting", 1, 1)
        instrument = {
            "bench_file": config.text,
            "devices": json.dumps(devices.describe()),
            "seed": json.dumps(seed),
            "geometry_check": json.dumps(geometry_check),
        }
        outline = Outline(
            Origin("acquired", tuple(config.simulated_roles)),
            title=Path(objects).name,
            geometry=(record or config).geometry,
            modulation=(record or config).modulation,
            object_count=len(shown),
            levels=levels or (math.nan,),
            objects=shown,
            notes=notes,
            instrument=instrument | ({"calibration": record.to_json()} if record else {}),
        )
        with _new_dataset(output, outline, overwrite, progress), closing(Recorder(output)) as recorder:
            for frame in _record(devices, control, recorder, outline):
                if on_frame:
                    on_frame(frame)
                progress("Recording", frame.index + 1, outline.frame_count)
    return output


@contextmanager
def _new_dataset(output: Path, outline: Outline, overwrite: bool, progress: Progress) -> Iterator[None]:
    """A file that is overwritten stays beside the new one until that is complete."""
    replaced = None
    with atomic_output(output, overwrite) as scratch:
        create_dataset(scratch, outline, progress)
        if overwrite and output.exists():
            names = (output.with_stem(f"{output.stem}.replaced{number or ''}") for number in range(10**6))
            replaced = output.rename(next(name for name in names if not name.exists()))
    yield
    if replaced:
        replaced.unlink()


def _record(
    bench: Bench, control: LightControl, recorder: Recorder, outline: Outline
) -> Iterator[RecordedFrame]:
    for requested in outline.levels:
        level = None
        for _ in range(outline.object_count):
            greys = recorder.next_object()
            due, highest_gain = control.is_due(), math.inf
            # A pattern that focuses the light may not bear the level's usual gain.
            while level is None or due or (highest_gain := _safe_gain(bench, greys)) < bench.em_gain:
                before, due = level, False
                level = control.hold(None if math.isnan(requested) else requested, highest_gain)
                reference = _reference(bench, level)
                number = recorder.add_reference(reference, _same_settings(before, level))
            bench.show(greys)
            counts = bench.snap()
            recorder.add_frame(counts, number, level.photons, level.photons_uncertainty, true_photons(bench))
            yield RecordedFrame(outline, recorder.frames_done - 1, counts, greys, level.photons, reference)


def _same_settings(before: Level | None, level: Level) -> bool:
    return before is not None and all(
        getattr(before, name) == getattr(level, name) for name in ("exposure_s", "em_gain_setting")
    )


def _safe_gain(bench: Bench, greys: NDArray[np.uint8]) -> float:
    return math.inf if bench.em_gain == 1 else max(bench.highest_safe_gain(greys) or math.inf, 1)


def _reference(bench: Bench, level: Level) -> Reference:
    facts = {
        "exposure_s": level.exposure_s,
        "em_gain_setting": level.em_gain_setting,
        "level_origin": level.origin,
        "devices": bench.describe(),
    }
    return Reference(
        level.noise, level.offset_counts, level.bad_pixels, level.dark_frames, level.beam_frames, facts=facts
    )
