"""Small plots that are cheap to keep up to date."""

from collections.abc import Mapping
from html import escape
from typing import Any

import pyqtgraph as pg

from labapp.gui.theme import AMBER, BLUE, GREEN

CURVE_COLOURS = (BLUE, AMBER, GREEN, "#bc8cff", "#39c5cf", "#ff9bce")
_SLACK = 0.15


def small_plot() -> Any:
    plot = pg.PlotWidget(enableMenu=False)
    plot.hideButtons()
    plot.setMinimumSize(30, 40)
    for side in ("left", "bottom"):
        plot.getAxis(side).enableAutoSIPrefix(False)
        plot.getAxis(side).setStyle(maxTickLevel=1)
    return plot


def trend_plot() -> Any:
    """One with no abscissa."""
    plot = small_plot()
    plot.setMouseEnabled(False, False)
    plot.hideAxis("bottom")
    plot.getPlotItem().setContentsMargins(0, 7, 2, 7)  # or the outermost numbers are cut in half
    return plot


def hold_range(plot: Any, low: float, high: float, axis: int = 0) -> None:
    """Moves an axis only when the data leave it or shrink well inside it, so that it does not jitter."""
    shown_low, shown_high = plot.viewRange()[axis]
    span = (high - low) or abs(high) or 1.0
    if low < shown_low or high > shown_high or shown_high - shown_low > (1 + 4 * _SLACK) * span:
        margin = span * _SLACK / 2
        (plot.setXRange, plot.setYRange)[axis](low - margin, high + margin, padding=0)


def set_label(plot: Any, side: str, text: str) -> None:
    if plot.getAxis(side).labelText != text:
        plot.setLabel(side, text)


def legend_text(colours: Mapping[str, str]) -> str:
    """Each name in its colour. Standing above a plot, it covers no data."""
    return "&emsp;".join(f'<font color="{colour}">{escape(name)}</font>' for name, colour in colours.items())
