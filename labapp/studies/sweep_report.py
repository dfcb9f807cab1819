"""A sweep's report: one web page, its figures, and its table as CSV."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from labapp.files import atomic_output, content_crc32
from labapp.studies.sweep_figures import degrees_figure, examples_figure, probe_figure, spectra_figure
from labapp.studies.trial import SCORES, Findings, Trial
from labapp_recon.analysis.spectra import find_grid
from labapp_recon.errors import LabError

REPORT = "report.html"
_FILES = (REPORT, "scores.csv", "examples-at-*.png", "spectra-at-*.png", "degrees-at-*.png", "vgg1[69].png")
_MANIFEST = "models/report.json"
_TITLE = "<title>PLT-PhENN sweep</title>"
_STYLE = "body{font-family:sans-serif;margin:2em}img{max-width:100%}td,th{padding:.2em .8em;text-align:right}"


def require_own_files(folder: Path) -> dict[str, int]:
    """A report replaces only what an earlier report wrote. Returns those files' checksums."""
    manifest = folder / _MANIFEST
    written: dict[str, int] = json.loads(manifest.read_text("utf-8")) if manifest.exists() else {}
    found = {path.name: content_crc32(path) for pattern in _FILES for path in folder.glob(pattern)}
    if not written and REPORT in found and _TITLE.encode() in (folder / REPORT).read_bytes():
        return found  # version 0.1 kept no list
    if strangers := [name for name, crc32 in found.items() if written.get(name) != crc32]:
        raise LabError(
            f"{folder / strangers[0]} is not as a sweep wrote it, and would be replaced. "
            "Move it, or name another folder."
        )
    return found


def write_report(
    folder: Path, examples: str, findings: Mapping[Trial, Findings], probes: Mapping[str, Findings]
) -> None:
    rows = [_row(trial, found) for trial, found in findings.items()]
    written = require_own_files(folder)

    @contextmanager
    def replacing(name: str) -> Iterator[Path]:
        with atomic_output(folder / name, overwrite=True) as scratch:
            yield scratch
        written[name] = content_crc32(folder / name)
        with atomic_output(folder / _MANIFEST, overwrite=True) as scratch:
            scratch.write_text(json.dumps(written), "utf-8")

    with replacing("scores.csv") as path, path.open("w", newline="", encoding="utf-8") as stream:
        table = csv.DictWriter(stream, [*rows[0], "data"])
        table.writeheader()
        table.writerows(row | {"data": examples} for row in rows)

    def picture(name: str, title: str, figure: Figure) -> str:
        figure.suptitle(f"{title}{' (SIMULATED)' * ('SIMULATED' in examples)}")
        with replacing(f"{name}.png") as path:
            figure.savefig(path, dpi=110)
        return f'<p><img src="{name}.png" alt="{title}"></p>'

    parts = [
        f'<!doctype html><meta charset="utf-8">{_TITLE}<style>{_STYLE}</style>',
        f"<h1>PLT-PhENN sweep</h1><p>{escape(examples)}</p>",
        "<p>Means and standard deviations over the test objects, after the polynomial. The grid is the "
        "fundamental peak in their mean spectrum that chance cannot explain.</p><table>",
        "<tr>" + "".join(f"<th>{name}" for name in rows[0]),
        *("<tr>" + "".join(f"<td>{escape(value)}" for value in row.values()) for row in rows),
        "</table>",
    ]
    for photons in dict.fromkeys(trial.photons for trial in findings):
        by_loss = {trial.loss: found for trial, found in findings.items() if trial.photons == photons}
        parts.append(f"<h2>{photons:g} photons per pixel</h2>")
        for name, title, draw in (
            ("examples", "Test objects", examples_figure),
            ("spectra", "Power spectra", spectra_figure),
            ("degrees", "The polynomial's degree", degrees_figure),
        ):
            parts.append(picture(f"{name}-at-{photons:g}", f"{title} at {photons:g} photons", draw(by_loss)))
    for vgg, probe in probes.items():
        parts += [
            f"<h2>{vgg}</h2>",
            picture(vgg, f"Ripples as {vgg}'s ReLU-22 sees them", probe_figure(probe)),
        ]
    with replacing(REPORT) as path:
        path.write_text("\n".join(parts), "utf-8")


def _row(trial: Trial, findings: Findings) -> dict[str, str]:
    row = {"loss": trial.loss, "photons": f"{trial.photons:g}", "objects": str(len(findings["pcc"]))}
    for name in SCORES:
        row |= {name: f"{findings[name].mean():.3f}", f"{name}_std": f"{findings[name].std():.3f}"}
    grid = find_grid(findings["spectrum_db"].astype(float), len(findings["pcc"]))
    return row | {
        "grid_cycles_per_px": f"{grid.cycles_per_px:.4f}" if grid else "",
        "grid_db": f"{grid.strength_db:.1f}" if grid else "",
    }
