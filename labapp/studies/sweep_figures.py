"""The figures of a sweep's report. `by_loss` holds one light level's findings."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from labapp.studies.trial import DEGREES, Findings
from labapp_recon.analysis.spectra import profiles
from labapp_recon.analysis.vgg_probe import DIRECTIONS, MINIMISED_CYCLES_PER_PX, SCAN_CYCLES_PER_PX

_FREQUENCY = "cycles per pixel"


def _with_truth(by_loss: Mapping[str, Findings], name: str) -> Findings:
    truth = next(iter(by_loss.values()))[f"true_{name}"]
    return {"truth": truth} | {loss: findings[name] for loss, findings in by_loss.items()}


def examples_figure(by_loss: Mapping[str, Findings]) -> Figure:
    columns = _with_truth(by_loss, "examples")
    figure = Figure(figsize=(2.6 * len(columns), 2.6 * len(columns["truth"]) + 0.6), layout="constrained")
    grid = figure.subplots(len(columns["truth"]), len(columns), squeeze=False)
    for column, (title, pictures) in zip(grid.T, columns.items(), strict=True):
        column[0].set_title(title)
        for axes, picture in zip(column, pictures, strict=True):
            axes.imshow(picture, "gray", clim=(0, 1), interpolation="nearest")
            axes.set_axis_off()
    return figure


def spectra_figure(by_loss: Mapping[str, Findings]) -> Figure:
    spectra = _with_truth(by_loss, "spectrum_db")
    figure = Figure(figsize=(max(2.6 * len(spectra), 12), 7), layout="constrained")
    upper, lower = figure.subfigures(2, squeeze=False)[:, 0]
    maps = upper.subplots(1, len(spectra))
    lines = lower.subplots(1, 3)
    top_db = spectra["truth"].max()
    for axes, (title, spectrum_db) in zip(maps, spectra.items(), strict=True):
        shown = axes.imshow(
            np.fft.fftshift(spectrum_db), extent=(-0.5, 0.5, 0.5, -0.5), clim=(top_db - 80, top_db)
        )
        axes.set(title=title, xlabel=_FREQUENCY, xticks=(-0.25, 0, 0.25), yticks=(-0.25, 0, 0.25))
        for line, (direction, profile) in zip(
            lines, profiles(spectrum_db.astype(float)).items(), strict=True
        ):
            line.plot(*profile, label=title, linewidth=1)
            line.set(title=direction, xlabel=_FREQUENCY, ylabel="power (dB)")
    upper.colorbar(shown, ax=maps, label="power (dB)", shrink=0.7)
    lines[0].legend()
    return figure


def degrees_figure(by_loss: Mapping[str, Findings]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for loss, findings in by_loss.items():
        errors_rad = findings["degree_errors_rad"]
        axes.plot(DEGREES, errors_rad / errors_rad[0], ".-", label=f"{loss} (1 = {errors_rad[0]:.3f} rad)")
    axes.set(xlabel="polynomial degree", ylabel="validation RMS error, relative to degree 1", xticks=DEGREES)
    axes.legend()
    return figure


def probe_figure(probe: Findings) -> Figure:
    figure = Figure(figsize=(13, 7), layout="constrained")
    axes = figure.subplot_mosaic("AABBCC;DDDEEE")
    midpoints = (SCAN_CYCLES_PER_PX[1:] + SCAN_CYCLES_PER_PX[:-1]) / 2
    for name, direction, losses in zip("ABC", DIRECTIONS, probe["scan"], strict=True):
        axes[name].plot(SCAN_CYCLES_PER_PX, losses, linewidth=1)
        axes[name].set(title=f"{direction} ripple, each object", xlabel=_FREQUENCY, ylabel="feature loss")
        slopes = np.diff(losses, axis=0) / np.diff(SCAN_CYCLES_PER_PX)[:, None]
        axes["D"].plot(midpoints, np.abs(slopes).mean(1), label=direction)
    axes["D"].set(xlabel=_FREQUENCY, ylabel="mean |d loss / d frequency|")
    axes["D"].legend()
    axes["E"].plot(MINIMISED_CYCLES_PER_PX, probe["removed"], ".-")
    axes["E"].set(xlabel=_FREQUENCY, ylabel="share of ripple removed", title="after minimising, diagonal")
    return figure
