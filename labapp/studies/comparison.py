"""Deep Ptych's table and curves: every method's quality against the samples kept and against the noise."""

import csv
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labapp.files import atomic_output, check_output, name_of
from labapp.formats.objects import open_objects
from labapp.jobs.requests.learning import Compare
from labapp.jobs.requests.shared import MethodChoice
from labapp_recon.errors import LabError
from labapp_recon.methods import find_method
from labapp_recon.metrics import scores
from labapp_recon.ptychography.scan.apertures import as_scan
from labapp_recon.ptychography.scan.forward import Floats, check_sampling, simulate_stack
from labapp_recon.ptychography.scan.measurement import ScanMeasurement

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FRACTION_WITH_NOISE = 0.1
_FILES = ("table.md", "table.csv", "curves.png", "examples.png")


@dataclass(frozen=True)
class Cell:
    """Means over the objects, for one method in one case."""

    method: str
    fraction: float
    noise: float
    psnr_db: float
    psnr_db_std: float
    ssim: float
    cpu_s: float

    @property
    def case(self) -> str:
        return f"{100 * self.noise:g} % noise" if self.noise else f"{100 * self.fraction:g} % kept"


def run(request: Compare) -> list[Cell]:
    """All methods get the same simulated stacks. The noisy ones keep a tenth of their samples."""
    folder = Path(request.folder)
    scan = as_scan(request.scan)
    cases = [(fraction, 0.0) for fraction in sorted(set(request.fractions))]
    cases += [(FRACTION_WITH_NOISE, noise) for noise in sorted(set(request.noises) - {0})]
    if not (cases and request.methods):
        raise LabError("A comparison needs at least one method, and one fraction or noise level.")
    for case in cases:
        check_sampling(scan, *case)
    images = open_objects(request.objects, scan.image_shape, request.count, request.seed or 0)

    def simulated(
        index: int, fraction: float, noise: float, rng: np.random.Generator
    ) -> tuple[Floats, ScanMeasurement]:
        truth = np.asarray(images[index] / 255, np.float32)
        return truth, ScanMeasurement(scan, *simulate_stack(truth, scan, fraction, noise, rng), noise)

    example, sample = simulated(0, *cases[0], np.random.default_rng(0))
    solvers = {}
    for method in (find_method(each, sample.modality) for each in request.methods):
        trained: dict[str, Any] = (
            {"model": request.model, "published": request.published} if method.weights else {}
        )
        solvers[method.name] = MethodChoice(method=method, **trained).solver([sample])
    folder.mkdir(exist_ok=True)
    for name in _FILES:
        check_output(folder / name, request.overwrite, (request.objects, request.model))

    cells = []
    pictures = [example]
    for number, case in enumerate(cases):
        rows: dict[str, list[tuple[float, float, float]]] = {name: [] for name in solvers}
        for index, rng in enumerate(np.random.default_rng(request.seed).spawn(len(images))):
            truth, measurement = simulated(index, *case, rng)
            for name, solver in solvers.items():
                started_s = time.process_time()
                image = solver.solve_one(measurement).images["amplitude"]
                spent_s = time.process_time() - started_s
                found = scores(image, truth, 1.0)
                rows[name].append((found["psnr_db"], found["ssim"], spent_s))
                pictures += [image] if index == 0 else []
            request.progress("Comparing", number * len(images) + index + 1, len(cases) * len(images))
        for name, values in rows.items():
            psnr_db, ssim, cpu_s = np.mean(values, 0).tolist()
            cells.append(Cell(name, *case, psnr_db, float(np.std(values, 0)[0]), ssim, cpu_s))
    heading = (
        f"SIMULATED: {len(images)} images of {name_of(request.objects)}"
        + ", published optimiser" * request.published
    )
    _write_report(folder, cells, heading, pictures, request.overwrite)
    return cells


def markdown_table(cells: Sequence[Cell], quantity: str = "psnr_db", decimals: int = 2) -> str:
    methods, cases = (list(dict.fromkeys(getattr(cell, key) for cell in cells)) for key in ("method", "case"))
    values = {(cell.method, cell.case): f"{getattr(cell, quantity):.{decimals}f}" for cell in cells}
    rows = [["Method", *cases], ["---"] + ["---:"] * len(cases)]
    rows += [[f"`{method}`", *(values[method, case] for case in cases)] for method in methods]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _write_report(
    folder: Path, cells: list[Cell], heading: str, pictures: list[Floats], overwrite: bool
) -> None:
    sections = (("PSNR, dB", "psnr_db", 2), ("SSIM", "ssim", 3), ("CPU seconds for each image", "cpu_s", 2))
    tables = [f"## {title}\n\n{markdown_table(cells, *quantity)}" for title, *quantity in sections]  # type: ignore[arg-type]
    preamble = f"    {heading!a}\n\nThe noisy cases keep {100 * FRACTION_WITH_NOISE:g} % of the samples."
    with atomic_output(folder / "table.md", overwrite) as scratch:
        scratch.write_text("\n\n".join(["# Fourier ptychography", preamble, *tables]) + "\n", "utf-8")
    with atomic_output(folder / "table.csv", overwrite) as scratch, scratch.open("w", newline="") as stream:
        table = csv.DictWriter(stream, ["data", *asdict(cells[0])])
        table.writeheader()
        table.writerows({"data": "SIMULATED"} | asdict(cell) for cell in cells)
    for name, figure in (("curves.png", _curves(cells)), ("examples.png", _examples(cells, pictures))):
        figure.suptitle(heading, parse_math=False)
        with atomic_output(folder / name, overwrite) as scratch:
            figure.savefig(scratch, dpi=110)


def _curves(cells: list[Cell]) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 7.5), layout="constrained")
    for row, (label, quantity) in zip(
        figure.subplots(2, 2), (("PSNR, dB", "psnr_db"), ("SSIM", "ssim")), strict=True
    ):
        for axes, (swept, swept_label) in zip(
            row, (("fraction", "samples kept"), ("noise", "noise")), strict=True
        ):
            for method in dict.fromkeys(cell.method for cell in cells):
                own = [
                    cell for cell in cells if cell.method == method and (swept == "noise") == bool(cell.noise)
                ]
                across, up = ([getattr(cell, key) for cell in own] for key in (swept, quantity))
                axes.plot(100 * np.array(across), up, "o-", label=method)
            axes.set(xlabel=f"{swept_label}, %", ylabel=label)
            axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def _examples(cells: list[Cell], pictures: list[Floats]) -> Figure:
    """`pictures` holds the first object, then its reconstruction for each cell."""
    from matplotlib.figure import Figure

    columns = len({cell.method for cell in cells})
    rows = len(cells) // columns
    figure = Figure(figsize=(max(1.7 * (columns + 1), 6), 1.7 * rows + 0.6), layout="constrained")
    for number, row in enumerate(figure.subplots(rows, columns + 1, squeeze=False)):
        own = slice(number * columns, (number + 1) * columns)
        titles = ["object", *(cell.method for cell in cells[own])]
        for axes, title, picture in zip(row, titles, [pictures[0], *pictures[1:][own]], strict=True):
            axes.imshow(picture.clip(0, 1), "gray", clim=(0, 1))
            axes.set(xticks=[], yticks=[])
            axes.set_title("" if number else title, fontsize=10)
        row[0].set_ylabel(cells[own][0].case)
    return figure
