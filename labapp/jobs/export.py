"""Writes datasets, results and models in forms that other programs and people read."""

import csv
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.files import atomic_output
from labapp.formats.ome import write_ome
from labapp.jobs.evaluate import frame_scores
from labapp.jobs.info import stored_kind
from labapp.jobs.requests.data import Export
from labapp.jobs.requests.shared import OnDamage
from labapp.storage.checked import DamagedError
from labapp.storage.dataset import Dataset
from labapp.storage.result import Result, open_stored
from labapp.storage.split import Split
from labapp.views.panels import save_panels
from labapp.views.review import review
from labapp_recon.errors import LabError
from labapp_recon.metrics import SCORES
from labapp_recon.progress import Progress

_SUFFIXES = (".tif", ".tiff", ".png", ".csv")


def run(request: Export) -> Path:
    path, output = Path(request.file), Path(request.output)
    if (kind := stored_kind(path)) in ("dataset", "result"):
        with open_stored(path) as stored:
            _export_stored(request, stored, output)
        return output
    _require_suffix(kind, output, (".png",) if kind == "model" else ("nothing",))
    from labapp.views.model_figure import save_model_figure

    with atomic_output(output, request.overwrite, [path]) as scratch:
        save_model_figure(path, scratch)
    return output


def _require_suffix(kind: str, output: Path, allowed: tuple[str, ...]) -> None:
    if output.suffix.lower() not in allowed:
        raise LabError(f"A {kind} can be exported as {', '.join(allowed)}; {output.name} is not that.")


def _export_stored(request: Export, stored: Dataset | Result, output: Path) -> None:
    modality, index = stored.modality, request.frame
    _require_suffix(
        stored.kind, output, _SUFFIXES + (modality.export_suffixes if isinstance(stored, Dataset) else ())
    )
    stored.require_frame(index)
    with atomic_output(output, request.overwrite, [stored.path]) as scratch:
        match output.suffix.lower():
            case ".csv":
                _write_table(scratch, stored, request.progress)
            case ".tif" | ".tiff":
                _write_stack(scratch, stored, request.progress, request.on_damage)
            case ".png":
                shown = review(stored.path, index)
                flagged = any(each.misfit > 1 for each in shown.compared)
                warning = ", FLAGGED: does not explain what was measured" if flagged else ""
                save_panels(
                    scratch,
                    shown.figure_rows(),
                    f"{stored.origin}: {stored.path.name}, frame {index}{warning}",
                )
            case _:
                assert isinstance(stored, Dataset)
                modality.export(stored, index, scratch, request.progress)


def _write_table(path: Path, stored: Dataset | Result, progress: Progress) -> None:
    def row(index: int) -> dict[str, Any]:
        progress("Exporting", index + 1, len(stored))
        facts = {
            "frame": index,
            "data": "SIMULATED" if stored.origin.simulated_devices else str(stored.origin),
            "split": Split(stored.split[index]).name.lower(),
            "photons_requested": stored.photons_requested[index],
            "photons": stored.photons[index],
        }
        if isinstance(stored, Result):
            facts |= {
                "misfit": stored.misfit[index],
                "residual": stored.residual[index],
                "flagged": int(stored.flagged[index]),
            }
            facts |= {"skipped": int(stored.skipped[index]), "seen_by_model": int(stored.seen[index])}
            facts |= dict.fromkeys(SCORES if stored.objects is not None else (), "") | frame_scores(
                stored, index
            )
        return {name: "" if value != value else value for name, value in facts.items()}

    with path.open("w", newline="", encoding="utf-8") as stream:
        table = csv.DictWriter(stream, row(0))
        table.writeheader()
        table.writerows(map(row, range(len(stored))))


def _write_stack(path: Path, stored: Dataset | Result, progress: Progress, on_damage: OnDamage) -> None:
    """A dataset's exposures become times. A result's images become channels, and so do colours."""
    modality = stored.modality
    if isinstance(stored, Dataset):
        stacks = {"frames" if stored.units == "counts" else f"frames ({stored.units})": stored.frames}
        times, shape, pitch_m = (
            len(stored) * modality.exposure_count,
            modality.frame_shape,
            modality.camera_pitch_m,
        )
    else:
        ordered = sorted(stored.images, key=lambda name: name != modality.quantity)
        stacks = {name if name == "amplitude" else f"{name} (rad)": stored.images[name] for name in ordered}
        times, shape, pitch_m = len(stored), stored.image_shape, stored.pitch_m
    names = [
        name + colour for name in stacks for colour in ([", red", ", green", ", blue"] if shape[2:] else [""])
    ]

    dtype = next(iter(stacks.values())).dtype

    def images(index: int) -> Iterator[NDArray[Any]]:
        """What is damaged stays blank, so that the rest keep their numbers."""
        if isinstance(stored, Result) and stored.skipped[index]:
            on_damage(stored.notes(index)[-1])
        missing = times // len(stored) * len(stacks)
        try:
            for image in (
                stored.exposures(index)
                if isinstance(stored, Dataset)
                else (each[index] for each in stacks.values())
            ):
                missing -= 1
                yield image
        except DamagedError:
            on_damage(
                f"{modality.noun.capitalize()} {index} of {stored.path} is damaged, and was left blank."
            )
            yield from repeat(np.zeros(shape, dtype), missing)

    def planes() -> Iterator[NDArray[Any]]:
        for index in range(len(stored)):
            progress("Exporting", index + 1, len(stored))
            for image in images(index):
                yield from np.moveaxis(np.atleast_3d(image), -1, 0)

    write_ome(
        path,
        planes(),
        (times, len(names), *shape[:2]),
        dtype,
        names,
        stored.origin,
        pitch_m,
    )
