"""Finishes a run that was cut off, once it is sure that nothing has changed."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labapp.bench_file import BenchConfig, load_bench, parse_bench
from labapp.benches import open_bench
from labapp.files import StrPath, sole_writer
from labapp.formats.objects import open_objects
from labapp.jobs.acquire import SPECIMEN, OnFrame, exposer_for, record_frames
from labapp.jobs.calibrate import calibration_for
from labapp.ptychography.datasets import StackDataset, as_greys
from labapp.storage.checked import checksum
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import read_text, reading
from labapp.storage.opening import open_dataset
from labapp.units import checked_levels
from labapp_calibration.record import Calibration
from labapp_drivers.operator import Operator
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent

_FREE_TO_CHANGE = {"port", "deadline_s", "folder"}  # a device that was plugged in again may have another port


def resume(
    output: StrPath,
    *,
    objects: StrPath | None = None,
    photons: float | Sequence[float] | None = None,
    count: int | None = None,
    repeats: int | None = None,
    seed: int | None = None,
    bench: StrPath | BenchConfig | None = None,
    calibration: StrPath | None = None,
    operator: Operator | None = None,
    progress: Progress = silent,
    on_frame: OnFrame | None = None,
) -> Path:
    """The dataset holds all that is needed. Whatever else is given must agree with it."""
    output = Path(output)
    if not output.is_file():
        raise LabError(f"There is no dataset {output} to resume.")
    with sole_writer(output):
        with open_dataset(output) as dataset, reading(output):
            instrument = dataset.file["entry/instrument"]
            if "bench_file" not in instrument:
                raise LabError(f"{output} was not acquired on a bench, so it cannot be resumed.")
            texts = {name: read_text(instrument, name) for name in instrument}
            first_seed = json.loads(texts["seed"])
            _require_same("the seed", first_seed, seed, output)
            _check_plan(dataset, objects, photons, count, repeats, first_seed)
            config = _same_bench(dataset, texts, bench)
            record = (
                Calibration.from_json(texts["calibration"], str(output)) if "calibration" in texts else None
            )
            given = calibration_for(config, calibration) if calibration else None
            if given and given.to_json() != texts.get("calibration"):
                raise LabError(f"{output} was started with another calibration than {calibration}.")
            if len(dataset) == dataset.frames_planned:
                return output
        with open_bench(config, first_seed, operator) as devices:
            _check_identities(json.loads(texts["devices"]), devices.describe(), output)
            exposer = exposer_for(devices, config, record)
            exposer.check(())
            record_frames(exposer, output, first_seed, progress, on_frame)
    return output


def _require_same(name: str, first: object, given: object, output: Path) -> None:
    if given is not None and given != first:
        raise LabError(f"{output} cannot be resumed so: {name} was {first}, and is now {given}.")


def _check_plan(
    dataset: Dataset | StackDataset,
    objects: StrPath | None,
    photons: float | Sequence[float] | None,
    count: int | None,
    repeats: int | None,
    seed: int | None,
) -> None:
    data = dataset.file["entry/data"]
    _, level_starts = np.unique(data["level_index"][()], return_index=True)
    _, object_starts = np.unique(data["object_index"][()], return_index=True)
    levels = tuple(data["photons_requested"][()][level_starts].tolist())
    first_repeats = dataset.frames_planned // (len(levels) * len(object_starts))
    _require_same("the light", levels, None if photons is None else checked_levels(photons), dataset.path)
    _require_same("the count of objects", len(object_starts), count, dataset.path)
    _require_same("the count of repeats", first_repeats, repeats, dataset.path)
    if objects is None:
        return
    stored: list[int] = []
    shape = data["objects"].shape[1:] if "objects" in data else (16, 16)
    if isinstance(dataset, Dataset):
        stored = data["objects_crc32"][()][object_starts].tolist() if dataset.has_objects else []
    elif dataset.objects is not None:
        stored = [checksum(as_greys(dataset.objects[start])) for start in object_starts]
    given = () if objects == SPECIMEN else open_objects(objects, shape, len(object_starts), seed or 0)
    if list(map(checksum, given)) != stored:
        raise LabError(f"{dataset.path} was started with other objects than {objects}.")


def _same_bench(
    dataset: Dataset | StackDataset, texts: Mapping[str, str], bench: StrPath | BenchConfig | None
) -> BenchConfig:
    """The bench file as it is now, if it is still there; otherwise the dataset's copy."""
    path = Path(texts["bench_path"]) if texts["bench_path"] else None
    simulated = json.loads(texts["stand_ins"])
    first = parse_bench(texts["bench_file"], path).with_simulated(simulated)
    if bench is None:
        config = load_bench(path).with_simulated(simulated) if path and path.is_file() else first
    else:
        config = bench if isinstance(bench, BenchConfig) else load_bench(bench)
    before, after = _settings(first), _settings(config)
    for key in sorted(before.keys() | after.keys()):
        _require_same(f"the bench's {key}", before.get(key), after.get(key, "absent"), dataset.path)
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
