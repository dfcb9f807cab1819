"""Measurements over all frames of a stored file, as a table with its charts."""

import csv
import io
import math
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from labapp.jobs.requests.data import Evaluate, Reconstruct
from labapp.jobs.requests.shared import MethodChoice
from labapp.storage.checked import DamagedError
from labapp.storage.result import Result, open_stored
from labapp.views.measuring import region_statistics, statistic_units
from labapp.views.page import Chart, Curve
from labapp.views.panels import Panel, shown_like
from labapp.views.review import Choices, Review, method_label, place_of, review_of
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress

Row = dict[str, Any]

_SCORES = {"PSNR (dB)": "psnr_db", "correlation with the object (PCC)": "pcc", "SSIM": "ssim"}


@dataclass(frozen=True)
class Series:
    name: str  # for a file
    rows: list[Row]
    charts: list[Chart]
    note: str = ""


def as_text(rows: Sequence[Row], delimiter: str = ",") -> str:
    """With a header. What is not a number stays empty, and no text can pass for a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(tuple("=+-@")):
            return f"'{value}"
        return "" if value != value else value

    stream = io.StringIO()
    table = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    table.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)] if rows else [])
    return stream.getvalue()


def each_frame(
    path: Path, choices: Choices, lower_row: str, models: Mapping[str, Panel], progress: Progress
) -> Iterator[tuple[Review, list[Panel]]]:
    """Its pictures of these names, shown like the `models`. A frame that lacks one is passed over."""
    places = set(map(place_of, models))
    needed = [choice if place in places else None for place, choice in enumerate(choices)]
    with open_stored(path) as stored:
        stage = f"Going through the {stored.modality.noun}s"
        for index in range(len(stored)):

            def report(*_: object, index: int = index) -> None:
                progress(stage, index, len(stored))

            report()
            with suppress(DamagedError):
                found = review_of(stored, index, needed, progress=report)
                pictures, _ = found.pictures(lower_row)
                if models.keys() <= pictures.keys():
                    yield found, [shown_like(pictures[name], model) for name, model in models.items()]


def stills(
    path: Path, choices: Choices, lower_row: str, models: Mapping[str, Panel], progress: Progress
) -> Iterator[tuple[list[Panel], str]]:
    """For a film."""
    return (
        (panels, found.caption) for found, panels in each_frame(path, choices, lower_row, models, progress)
    )


def regions_over_time(
    path: Path, choices: Choices, lower_row: str, name: str, model: Panel, progress: Progress
) -> Series:
    """The `model`'s regions, in its units, on the picture of this name in every frame."""
    units = statistic_units(model)
    columns = {statistic: f"{statistic} ({unit})" for statistic, unit in units.items()}
    rows: list[Row] = []
    measured = 0
    for found, (panel,) in each_frame(path, choices, lower_row, {name: model}, progress):
        measured += 1
        about = {"frame": found.index, "time (s)": found.time_s, "photons per pixel": found.photons}
        source = {"picture": panel.title, "flagged": int(bool(panel.warning)), "data": str(found.origin)}
        rows += [
            about | {"region": region} | {columns[each]: value for each, value in figures.items()} | source
            for region, figures in region_statistics(panel).items()
        ]
    if not rows:
        raise LabError("No frame has this picture.")
    abscissa = "frame" if all(math.isnan(row["time (s)"]) for row in rows) else "time (s)"
    has_background = any(mark.kind == "background" for mark in model.marks)
    regions = [mark.name for mark in model.marks if mark.kind in ("box", "oval")] or ["Background"]
    quantity = model.units.partition(" (")[0]
    words = {"integral": f"summed {quantity} × area", "sum": f"summed {quantity}", "SD": f"SD of {quantity}"}

    def curve(region: str, column: str) -> Curve:
        own = [row for row in rows if row["region"] == region]
        x, y, flagged = ([row[key] for row in own] for key in (abscissa, column, "flagged"))
        return Curve(region, x, y, flagged=flagged)

    charts = [
        Chart(
            f"{found.origin}: {path.name}, {model.title}" + ", less the background" * has_background,
            abscissa,
            f"{words.get(statistic, f'{statistic} {quantity}')} ({units[statistic]})",
            [curve(region, columns[statistic]) for region in regions],
        )
        for statistic in ("sum", "integral", "mean", "SD", "min", "max")
    ]
    left_out = found.frames - measured
    note = f"Left out, as damaged or not reconstructed: {found.modality.counted(left_out)}." * bool(left_out)
    return Series("regions", rows, charts, note)


def scores_by_level(path: Path, choices: Collection[MethodChoice], progress: Progress) -> Series:
    """Of a result; or of a dataset, by each choice. Objects that a model has learned from are left out."""
    rows: list[Row] = []
    for label, result in _results(path, choices, progress):
        evaluation = Evaluate(result, progress=progress).run()
        rows += [
            {
                "method": label,
                "photons per pixel": level.photons,
                "frames": level.frames,
                "flagged": level.flagged,
            }
            | {
                name + suffix: getattr(level, key + end)
                for name, key in _SCORES.items()
                for suffix, end in _MEAN_AND_SD
            }
            | {"objects": evaluation.split, "data": evaluation.data}
            for level in evaluation.levels
        ]
    if not rows:
        raise LabError(f"{path.name} was not recorded at stated light levels.")

    def curve(method: str, score: str) -> Curve:
        own = [row for row in rows if row["method"] == method]
        x, y, spread = ([row[key] for row in own] for key in ("photons per pixel", score, f"{score}, SD"))
        return Curve(method, x, y, spread, [row["flagged"] > row["frames"] / 2 for row in own])

    methods = dict.fromkeys(row["method"] for row in rows)
    heading = f"{evaluation.data}: {path.name}, mean and SD over frames"
    charts = [
        Chart(heading, "photons per pixel", score, [curve(method, score) for method in methods], log_x=True)
        for score in _SCORES
    ]
    return Series("scores", rows, charts)


_MEAN_AND_SD = (("", ""), (", SD", "_std"))


def _results(path: Path, choices: Collection[MethodChoice], progress: Progress) -> Iterator[tuple[str, Path]]:
    """Each with its method's label. Those of a dataset last only until the next."""
    with open_stored(path) as stored:
        process = stored.process if isinstance(stored, Result) else None
    if process:
        yield method_label(process.method, process.settings.get("model")), path
        return
    for choice in dict.fromkeys(choices):
        with tempfile.TemporaryDirectory() as folder:
            output = reconstruction(path, Path(folder, "result.h5"), choice)(progress)
            with Result(output) as result:
                method = result.process.method
            yield method_label(method, choice.model, [each.model for each in choices]), output


def reconstruction(dataset: Path, output: Path, choice: MethodChoice) -> Callable[[Progress], Path]:
    request = Reconstruct(
        dataset, output, **{each.name: getattr(choice, each.name) for each in fields(choice)}
    )
    return lambda progress: replace(request, progress=progress).run()
