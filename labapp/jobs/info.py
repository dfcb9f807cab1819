"""What a file is and holds, as plain JSON values."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from labapp.files import StrPath
from labapp.ptychography.datasets import StackFile, is_ptychographic
from labapp.ptychography.results import StackResult, open_stack_file
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import FORMAT_VERSION, file_kind, read_text, reading
from labapp.storage.result import Result
from labapp.storage.split import Split
from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.apertures import ApertureScan


def info(file: StrPath) -> dict[str, Any]:
    """Describes a dataset, a result, a model or a calibration."""
    path = Path(file)
    if not path.is_file():
        raise LabError(f"{path} is a folder, not a file." if path.is_dir() else f"{path} does not exist.")
    with path.open("rb") as stream:
        start = stream.read(9)
    if start[8:] == b"{":  # safetensors: a length, then JSON
        return _model(path)
    if start.startswith(b"{"):
        return _calibration(path)
    if is_ptychographic(path):
        return _stacks(path)
    kind = file_kind(path)
    return {"kind": kind, "format_version": FORMAT_VERSION} | (
        _dataset(path) if kind == "dataset" else _result(path)
    )


def _frames(stored: Dataset | Result | StackFile) -> dict[str, Any]:
    known = stored.photons[~np.isnan(stored.photons)]
    return {
        "data": str(stored.origin),
        "simulated_devices": list(stored.origin.simulated_devices),
        "started": read_text(stored.file, "entry/start_time"),
        "frames": len(stored),
        "photons_requested": [
            level for level in np.unique(stored.photons_requested).tolist() if not math.isnan(level)
        ],
        "photons_range": [round(float(end), 4) for end in (known.min(), known.max())] if len(known) else None,
        "frames_by_split": {part.name.lower(): int((stored.split == part).sum()) for part in Split},
        "geometry": _optics(stored) if isinstance(stored, StackFile) else asdict(stored.geometry),
    }


def _dataset(path: Path) -> dict[str, Any]:
    with Dataset(path) as dataset, reading(path):
        devices = dataset.file.get("entry/instrument/devices")
        return _frames(dataset) | {
            "frames_planned": dataset.frames_planned,
            "complete": len(dataset) == dataset.frames_planned,
            "has_objects": dataset.has_objects,
            **_camera(dataset),
            "sample": read_text(dataset.file, "entry/sample/name"),
            "notes": read_text(dataset.file, "entry/notes"),
            "devices": json.loads(devices[()]) if devices else {},
        }


def _camera(dataset: Dataset) -> dict[str, list[float]]:
    states = dataset.file["entry/data/camera_state"][: len(dataset)]
    columns = {name: states[name] for name in ("exposure_s", "em_gain_setting")}
    return {name: np.unique(values[~np.isnan(values)]).tolist() for name, values in columns.items()}


def _result(path: Path) -> dict[str, Any]:
    with Result(path) as result, reading(path):
        judged = int((~np.isnan(result.misfit)).sum())
        return (
            asdict(result.process)
            | _frames(result)
            | {"frames_judged": judged, "frames_flagged": int(result.flagged.sum())}
        )


def _optics(stored: StackFile) -> dict[str, Any]:
    facts = asdict(stored.optics) | {"frames_in_a_stack": stored.optics.count}
    facts.pop("illumination", None)
    return facts


def _stacks(path: Path) -> dict[str, Any]:
    with open_stack_file(path) as stored, reading(path):
        facts = {
            "kind": "result" if isinstance(stored, StackResult) else "dataset",
            "format_version": FORMAT_VERSION,
            "layout": "aperture-scan" if isinstance(stored.optics, ApertureScan) else "led-array",
        }
        return facts | _frames(stored) | stored.facts()


def _generator(path: Path) -> dict[str, Any]:
    from labapp_recon.ptychography.generators.generator import load_generator
    from labapp_recon.tensor_file import FORMAT_VERSION

    generator = load_generator(path)
    parameters = sum(parameter.numel() for parameter in generator.network.parameters())
    facts = {"kind": "generator", "format_version": FORMAT_VERSION, "parameters": parameters}
    return facts | generator.card.model_dump(mode="json")


def _model(path: Path) -> dict[str, Any]:
    from labapp_recon.defocus.model import load_model
    from labapp_recon.ptychography.generators.generator import KIND
    from labapp_recon.tensor_file import FORMAT_VERSION, kind_of

    if kind_of(path) == KIND:
        return _generator(path)
    model = load_model(path)
    card = model.card.model_dump(mode="json")
    return {
        "kind": "model",
        "format_version": FORMAT_VERSION,
        **card["architecture"],
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "geometry": card["geometry"],
        "valid_ranges": card["valid_ranges"],
        "levels": {f"{level.pop('photons'):g}": level for level in card["levels"]},
        "history": {f"run {number}": run for number, run in enumerate(card["history"], start=1)},
    }


def _calibration(path: Path) -> dict[str, Any]:
    from labapp.jobs.calibrate import load_calibration
    from labapp_calibration.summary import summary

    calibration = load_calibration(path)
    return {"kind": "calibration", "format_version": calibration.version, **summary(calibration)}
