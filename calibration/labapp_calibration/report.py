"""A calibration as one printable HTML page, plots included."""

import io
from html import escape

from matplotlib.figure import Figure, SubFigure

from labapp_calibration.plots import Plot, plots_of
from labapp_calibration.record import VERSION, Calibration
from labapp_calibration.steps.catalogue import steps_for
from labapp_calibration.summary import Facts, bench_facts, findings, reach_facts, uncertainty_budget

_STYLE = """
body { font: 10.5pt/1.4 sans-serif; max-width: 180mm; margin: 12mm auto; color: #111; }
h2 { border-bottom: 1px solid #999; margin: 1.4em 0 0.4em; }
section { break-inside: avoid; }
th { text-align: left; font-weight: normal; color: #555; padding-right: 1.5em; vertical-align: top; }
svg { width: 100%; height: auto; }
.simulated { border: 2px solid #b45309; padding: 0.5em; font-weight: bold; }
.passed b { color: #15803d; } .warning b, .skipped b { color: #b45309; }
"""


def report_html(record: Calibration) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta name="labapp-report-version" content="{VERSION}">',
        f"<title>Calibration report</title><style>{_STYLE}</style><h1>Calibration report</h1>",
    ]
    if simulated := record.bench.simulated_roles:
        names = escape(", ".join(simulated))
        parts.append(f'<p class="simulated">SIMULATED: {names}. This describes no real bench.</p>')
    parts += [
        _table(bench_facts(record) | reach_facts(record)),
        "<p>Uncertainties are one standard deviation.</p>",
    ]
    for step in steps_for(record.bench.scanning):
        parts.append(f"<section><h2>{escape(step.title)}</h2>")
        if verdict := record.verdicts.get(step.name):
            parts.append(
                f'<p class="{verdict.outcome}"><b>{verdict.outcome.capitalize()}</b> '
                f"({verdict.measured:%Y-%m-%d %H:%M}). {escape(verdict.reason)}</p>"
            )
        else:
            parts.append("<p>Not measured.</p>")
        parts += [_table(findings(step.name, record)), _svg(plots_of(step.name, record)), "</section>"]
    if budget := uncertainty_budget(record):
        parts.append(
            f"<section><h2>Uncertainty of a photon level</h2>{_table(budget)}<p>A level takes the weighted "
            "scale, its gain and the flicker from here. Each run adds the noise of its own reference "
            "frames, its smear and the drift between references, and stores the total with every "
            "frame.</p></section>"
        )
    return "\n".join([*parts, "</html>"])


def _table(facts: Facts) -> str:
    rows = (f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in facts.items())
    return f"<table>{''.join(rows)}</table>"


def _svg(plots: list[Plot]) -> str:
    plots = [plot for plot in plots if plot.series or plot.picture is not None]
    if not plots:
        return ""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for part, plot in zip(figure.subfigures(1, len(plots), squeeze=False)[0], plots, strict=True):
        _draw(part, plot)
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()[text.getvalue().index("<svg") :]


def _draw(part: SubFigure, plot: Plot) -> None:
    heights = [3, 1] if plot.residuals else [1]
    panes = part.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    panes[0].set(title=plot.title, ylabel=plot.y_label)
    panes[-1].set(xlabel=plot.x_label)
    if plot.picture is not None:
        panes[0].imshow(plot.picture, "gray", clim=plot.levels)
        return
    panes[0].set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
    for axes, group in zip(panes, (plot.series, plot.residuals), strict=False):
        axes.grid(alpha=0.3)
        for series in group:
            style = f"C{series.colour}{'-' if series.as_line else 'o'}"
            axes.plot(series.x, series.y, style, label=series.name, markersize=3, linewidth=1)
    if plot.residuals:
        panes[1].set(ylabel=plot.residual_label)
    if sum(bool(series.name) for series in plot.series) > 1:
        panes[0].legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
