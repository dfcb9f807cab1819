"""Finishes a run that was cut off, and mends a damaged one, once it is sure that nothing has changed."""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.bench.calibrations import calibration_for
from labapp.bench_file import BenchConfig, load_bench, parse_bench
from labapp.benches import open_bench
from labapp.files import name_of, require_size_allowed, sole_writer
from labapp.formats.objects import open_objects
from labapp.jobs.acquire import is_specimen, record
from labapp.jobs.requests.bench import Resume
from labapp.jobs.verify import damaged_parts
from labapp.modalities.base import BenchModality
from labapp.storage.checked import CheckedStack, DamagedError, checksum, reading
from labapp.storage.dataset import Dataset
from labapp.storage.migrations import make_recordable
from labapp.storage.split import split_by_content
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
            again = _to_record_again(request, dataset)
            restored = _restored_objects(request, dataset, seed)
        if restored:
            require_size_allowed(output, output.stat().st_size)
            with reading(output), h5py.File(output, "r+") as file:
                for index, image in restored.items():
                    CheckedStack.of(file["entry/data"], "objects")[index] = image
        if len(dataset) == dataset.frames_planned and not again:
            return output
        assert isinstance(dataset.modality, BenchModality)
        with open_bench(config, seed, request.operator) as bench:
            _check_identities(json.loads(texts["devices"]), bench.describe(), output)
            with dataset.modality.recording(bench, config, calibration, resumed=True) as exposer:
                wait_until_cold(bench, request.progress)
                exposer.check(())
                make_recordable(output)
                record(request, exposer, seed, again)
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
        ("the count of patterns", dataset.modality.exposure_count, request.patterns),
        ("the interval in seconds", dataset.interval_s, request.interval_s),
        ("the sample", dataset.read("sample/name"), request.sample),
        ("the note", dataset.read("notes"), request.notes),
    ):
        _require_same(name, first, given, dataset.path)
    stored = (
        []
        if dataset.objects is None
        else np.take(_planned_objects(dataset).checksums(), object_starts).tolist()
    )
    # Version 1 did not keep the copies of an object together.
    if request.held_back and not any(
        np.array_equal(split_by_content(keys, request.held_back), dataset.read("data/split")[object_starts])
        for keys in (stored or range(count), range(count))
    ):
        raise LabError(f"{dataset.path} was started with other shares held back.")
    if request.objects is not None and list(map(checksum, _given_objects(request, dataset, seed))) != stored:
        raise LabError(f"{dataset.path} was started with other objects than {name_of(request.objects)}.")


def _planned_objects(dataset: Dataset) -> CheckedStack:
    """Also those that are still to be recorded."""
    return CheckedStack.of(dataset.file["entry/data"], "objects")


def _given_objects(request: Resume, dataset: Dataset, seed: int | None) -> Iterator[NDArray[Any]]:
    """As they would be stored."""
    if request.objects is None or is_specimen(request.objects):
        return iter(())
    shape = (16, 16) if dataset.objects is None else dataset.objects.shape[1:]
    count = int(dataset.read("data/object_index").max()) + 1
    return map(dataset.modality.stored_object, open_objects(request.objects, shape, count, seed or 0))


def _restored_objects(request: Resume, dataset: Dataset, seed: int | None) -> dict[int, NDArray[Any]]:
    """For each true object that is damaged, its copy at another level or among the objects given."""
    if dataset.objects is None:
        return {}
    planned = _planned_objects(dataset)
    checksums = planned.checksums()
    lost = {index for index in range(len(planned)) if not _can_read(planned.__getitem__, index)}
    if not lost:
        return {}
    wanted = {checksums[index] for index in lost}
    copies = (planned[index] for index, each in enumerate(checksums) if each in wanted and index not in lost)
    found = {
        key: image
        for image in chain(copies, _given_objects(request, dataset, seed))
        if (key := checksum(image)) in wanted
    }
    if missing := sorted(index for index in lost if checksums[index] not in found):
        raise LabError(
            f"The true object of {dataset.modality.noun} {missing[0]} in {dataset.path} is damaged. "
            "To restore it, name the run's --objects again."
        )
    return {index: found[checksums[index]] for index in lost}


def _to_record_again(request: Resume, dataset: Dataset) -> list[int]:
    damaged = damaged_parts(dataset, request.progress)
    if dataset.objects is None and dataset.interval_s:  # a moment cannot be measured again
        return []
    if dataset.objects is None:  # a specimen has changed since, so what can still be used is kept
        return [index for index in damaged if not _can_read(dataset.measurement, index)]
    return [index for index, parts in damaged.items() if parts != ["object"]]


def _can_read(read: Callable[[int], object], index: int) -> bool:
    try:
        read(index)
    except DamagedError:
        return False
    return True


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
