"""Finishes a run that was cut off, once it is sure that nothing has changed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from labapp.bench.calibrations import calibration_for
from labapp.bench_file import BenchConfig, load_bench, parse_bench
from labapp.benches import open_bench
from labapp.files import name_of, sole_writer
from labapp.formats.objects import open_objects
from labapp.jobs.acquire import is_specimen, record
from labapp.jobs.requests.bench import Resume
from labapp.modalities import bench_modality
from labapp.storage.checked import CheckedStack, checksum
from labapp.storage.dataset import Dataset
from labapp.storage.migrations import make_recordable
from labapp.storage.split import split_objects
from labapp.units import checked_levels
from labapp_calibration.readiness import wait_until_cold
from labapp_calibration.record import Calibration
from labapp_recon.errors import LabError

_FREE_TO_CHANGE = {"port", "deadline_s", "folder"}  # a device that was plugged in again may have another port


def run(request: Resume) -> Path:
    output = Path(request.output)
    if not output.is_file():
        raise LabError(f"There is no dataset {output} to resume.")
    with sole_writer(output):
        with Dataset(output) as dataset:
            texts = dataset.instrument()
            if "bench_file" not in texts:
                raise LabError(f"{output} was not acquired on a bench, so it cannot be resumed.")
            seed = json.loads(texts["seed"])
            _check_plan(request, dataset, seed)
            config = _same_bench(request, texts)
            calibration = (
                Calibration.from_json(texts["calibration"], str(output)) if "calibration" in texts else None
            )
            given = calibration_for(config, request.calibration) if request.calibration else None
            if given and given.to_json() != texts.get("calibration"):
                raise LabError(f"{output} was started with another calibration than {request.calibration}.")
            if len(dataset) == dataset.frames_planned:
                return output
        with open_bench(config, seed, request.operator) as bench:
            _check_identities(json.loads(texts["devices"]), bench.describe(), output)
            exposer = bench_modality(config).exposer(bench, config, calibration)
            wait_until_cold(bench, request.progress)
            exposer.check(())
            make_recordable(output)
            record(request, exposer, seed, dataset.modality.exposure_count)
    return output


def _require_same(name: str, first: object, given: object, output: Path) -> None:
    if given is not None and given != first:
        raise LabError(f"{output} cannot be resumed so: {name} was {first}, and is now {given}.")


def _check_plan(request: Resume, dataset: Dataset, seed: int | None) -> None:
    _, level_starts = np.unique(dataset.read("data/level_index"), return_index=True)
    _, object_starts = np.unique(dataset.read("data/object_index"), return_index=True)
    levels = tuple(dataset.read("data/photons_requested")[level_starts].tolist())
    count = len(object_starts)
    for name, first, given in (
        ("the seed", seed, request.seed),
        ("the light", levels, None if request.photons is None else checked_levels(request.photons)),
        ("the count of objects", count, request.count),
        ("the count of repeats", dataset.frames_planned // (len(levels) * count), request.repeats),
        ("the sample", dataset.read("sample/name"), request.sample),
        ("the note", dataset.read("notes"), request.notes),
    ):
        _require_same(name, first, given, dataset.path)
    if request.held_back and not np.array_equal(
        split_objects(count, request.held_back), dataset.read("data/split")[object_starts]
    ):
        raise LabError(f"{dataset.path} was started with other shares held back.")
    if request.objects is None:
        return
    planned = None if dataset.objects is None else CheckedStack.of(dataset.file["entry/data"], "objects")
    stored = [] if planned is None else [checksum(planned[start]) for start in object_starts]
    shape = (16, 16) if dataset.objects is None else dataset.objects.shape[1:]
    objects = () if is_specimen(request.objects) else open_objects(request.objects, shape, count, seed or 0)
    if [checksum(dataset.modality.stored_object(greys)) for greys in objects] != stored:
        raise LabError(f"{dataset.path} was started with other objects than {name_of(request.objects)}.")


def _same_bench(request: Resume, texts: Mapping[str, str]) -> BenchConfig:
    """The bench file as it is now, if it is still there; otherwise the dataset's copy."""
    path = Path(texts["bench_path"]) if texts["bench_path"] else None
    simulated = json.loads(texts["stand_ins"])
    config = first = parse_bench(texts["bench_file"], path).with_simulated(simulated)
    if request.bench is not None:
        config = request.config()
    elif path and path.is_file():
        config = load_bench(path).with_simulated(simulated)
    before, after = _settings(first), _settings(config)
    for key in sorted(before.keys() | after.keys()):
        _require_same(f"the bench's {key}", before.get(key), after.get(key, "absent"), Path(request.output))
    return config


def _settings(config: BenchConfig) -> dict[str, Any]:
    tables = {"optics": config.optics, "scan": config.scan, "simulation": config.simulation, **config.devices}
    return {
        f"[{name}] {key}": str(value)
        for name, table in tables.items()
        if table
        for key, value in table.model_dump(exclude=_FREE_TO_CHANGE).items()
    }


def _check_identities(first: Mapping[str, Any], now: Mapping[str, Any], output: Path) -> None:
    for name, facts in first.items():
        for key in ("model", "serial"):
            _require_same(f"the {name}'s {key}", facts[key], now[name][key], output)
