"""Writes datasets, results and models in forms that other programs and people read."""

import csv
import math
from collections.abc import Iterator
from datetime import datetime
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.files import atomic_output
from labapp.formats.ome import Timing, write_ome
from labapp.jobs.evaluate import frame_scores
from labapp.jobs.info import stored_kind
from labapp.jobs.requests.data import Export
from labapp.jobs.requests.shared import OnDamage
from labapp.storage.checked import DamagedError
from labapp.storage.dataset import Dataset
from labapp.storage.result import Result, open_stored
from labapp.storage.split import Split
from labapp.views.facts import camera_settings, time_of
from labapp.views.page import FIGURE_SUFFIXES, FILM_DPI, FILM_SUFFIX, Page, in_rows
from labapp.views.review import ERROR_BARS, review_of
from labapp.views.series import stills
from labapp_recon.errors import LabError
from labapp_recon.metrics import SCORES
from labapp_recon.progress import Progress

_SUFFIXES = (".tif", ".tiff", *FIGURE_SUFFIXES, FILM_SUFFIX, ".csv")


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
            case suffix if suffix in (*FIGURE_SUFFIXES, FILM_SUFFIX):
                _draw(scratch, stored, request)
            case _:
                assert isinstance(stored, Dataset)
                modality.export(stored, index, scratch, request.progress)


def _draw(path: Path, stored: Dataset | Result, request: Export) -> None:
    """A film has the contrast of the request's frame."""
    from labapp.views.figures import save_figure

    is_film = path.suffix.lower() == FILM_SUFFIX
    width_mm = Page.width_mm if request.width_m is None else round(request.width_m * 1e3, 6)
    page = Page(width_mm, (FILM_DPI if is_film else Page.dpi) if request.dpi is None else request.dpi)
    shown = review_of(stored, request.frame, ())
    pictures, columns = shown.pictures(ERROR_BARS)
    if not pictures:
        raise LabError(" ".join(shown.notes))
    rows = in_rows(list(pictures.values()), columns)
    if is_film:
        from labapp.views.film import save_film

        frames = stills(stored.path, (), ERROR_BARS, pictures, request.progress)
        save_film(path, rows, frames, shown.simulated, page, request.fps)
    else:
        flagged = any(each.misfit > 1 for each in shown.compared)
        heading = shown.caption + ", FLAGGED: does not explain what was measured" * flagged
        save_figure(path, rows, heading, shown.simulated, page)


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
        facts["time_s"] = time_of(stored, index)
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
        timing=_timing(stored),
    )


def _timing(stored: Dataset | Result) -> Timing:
    """The exposures of one measurement have its time. A result has their sum, and their highest gain."""
    indices = range(len(stored))
    exposures_s, gains = np.stack([camera_settings(stored, index) for index in indices], 1)
    if isinstance(stored, Result):
        exposures_s = exposures_s.sum(1, keepdims=True)
        gains = gains.max(1, keepdims=True)
    times_s = np.array([time_of(stored, index) for index in indices])
    began_s = float(np.fmin.reduce(stored.unix_times_s - times_s))
    return Timing(
        times_s.repeat(gains.shape[1]).round(4).tolist(),
        exposures_s.ravel().tolist(),
        gains.ravel().tolist(),
        stored.photons.repeat(gains.shape[1]).tolist(),
        None if math.isnan(began_s) else datetime.fromtimestamp(began_s).astimezone(),
    )
