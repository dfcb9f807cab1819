"""What a file is and holds, as plain JSON values."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.jobs.requests.data import Info
from labapp.jobs.time_lapse import missed_intervals
from labapp.storage.checked import reading
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import file_kind
from labapp.storage.result import Result, open_stored
from labapp.storage.split import Split

_NOTED_FRAMES = 20


def run(request: Info) -> dict[str, Any]:
    path = Path(request.file)
    kind = stored_kind(path)
    return {"kind": kind} | {"model": _model, "generator": _generator, "calibration": _calibration}.get(
        kind, _measurements
    )(path)


def stored_kind(path: Path) -> str:
    if path.is_file():
        with reading(path), path.open("rb") as stream:
            start = stream.read(9)
        if start[8:] == b"{":  # safetensors: a length, then JSON
            from labapp_recon.tensor_file import kind_of

            return "generator" if kind_of(path) == "generator" else "model"
        if start.startswith(b"{"):
            return "calibration"
    return file_kind(path)


def _measurements(path: Path) -> dict[str, Any]:
    with open_stored(path) as stored:
        known = stored.photons[~np.isnan(stored.photons)]
        return {
            "format_version": int(stored.file.attrs["format_version"]),
            "layout": stored.modality.name,
            "data": str(stored.origin),
            "simulated_devices": list(stored.origin.simulated_devices),
            "started": stored.read("start_time"),
            "frames": len(stored),
            "exposures_each": stored.modality.exposure_count,
            "photons_requested": _distinct(stored.photons_requested),
            "photons_range": [round(float(end), 4) for end in (known.min(), known.max())]
            if len(known)
            else None,
            "frames_by_split": {part.name.lower(): int((stored.split == part).sum()) for part in Split},
            **stored.modality.facts(stored),
            **(_dataset(stored) if isinstance(stored, Dataset) else _result(stored)),
        }


def _distinct(values: NDArray[np.float64]) -> list[float]:
    return [float(value) for value in np.unique(values[~np.isnan(values)])]


def _dataset(dataset: Dataset) -> dict[str, Any]:
    states = dataset.read("data/camera_state")[: len(dataset)]
    return {
        "frames_planned": dataset.frames_planned,
        "complete": len(dataset) == dataset.frames_planned,
        "ended": dataset.read("end_time") or None,
        "interval_s": dataset.interval_s,
        "missed_intervals": missed_intervals(dataset.times_s, dataset.interval_s) or None,
        "has_objects": dataset.objects is not None,
        "units": dataset.units,
        **{name: _distinct(states[name]) for name in ("exposure_s", "em_gain_setting")},
        "sample": dataset.read("sample/name"),
        "notes": dataset.read("notes"),
        "devices": json.loads(dataset.instrument().get("devices", "{}")),
    }


def _result(result: Result) -> dict[str, Any]:
    residuals = result.residual[~np.isnan(result.residual)]
    return asdict(result.process) | {
        "note": " ".join(result.notes(*range(min(len(result), _NOTED_FRAMES)))),
        "image_shape": list(result.image_shape),
        "residual": float(residuals.mean()) if len(residuals) else None,
        "frames_judged": int((~np.isnan(result.misfit)).sum()),
        "frames_skipped": int(result.skipped.sum()),
        "frames_flagged": int(result.flagged.sum()),
    }


def _generator(path: Path) -> dict[str, Any]:
    from labapp_recon.ptychography.generators.generator import load_generator
    from labapp_recon.tensor_file import format_version_of

    generator = load_generator(path)
    parameters = sum(parameter.numel() for parameter in generator.network.parameters())
    facts = {"format_version": format_version_of(path), "parameters": parameters}
    return facts | generator.card.model_dump(mode="json", exclude={"seen_objects"})


def _model(path: Path) -> dict[str, Any]:
    from labapp_recon.defocus.model import load_model
    from labapp_recon.tensor_file import format_version_of

    model = load_model(path)
    card = model.card.model_dump(mode="json")
    return {
        "format_version": format_version_of(path),
        **card["architecture"],
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "geometry": card["geometry"],
        "valid_ranges": card["valid_ranges"],
        "dim_ranges": card["dim_ranges"] or None,
        "levels": {f"{level.pop('photons'):g}": level for level in card["levels"]},
        "history": {f"run {number}": run for number, run in enumerate(card["history"], start=1)},
    }


def _calibration(path: Path) -> dict[str, Any]:
    from labapp.bench.calibrations import load_calibration
    from labapp_calibration.summary import summary

    calibration = load_calibration(path)
    document = json.loads(path.read_text("utf-8", errors="replace"))  # loading has upgraded its version
    return {"format_version": document["version"], **summary(calibration)}
