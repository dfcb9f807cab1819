"""A step's plots, side by side: the points with their fit, the residuals beneath, and the legend below."""

from functools import cached_property
from html import escape

import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QHBoxLayout, QLabel, QSizePolicy, QVBoxLayout, QWidget

from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.theme import AMBER, BLUE, GREEN, RED
from labapp.views.panels import NO_SIZE_M, Panel
from labapp_calibration.plots import Plot, Series

_COLOURS = (BLUE, AMBER, GREEN, RED, "#bc8cff", "#39c5cf", "#ff9bce", "#b0b0b0", "#e3e36a", "#c98f65")
_AXIS_WIDTH_PX = 64  # the same for both plots, so that their points stand above one another


class PlotsView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plots: list[Plot] = []
        self._panes: list[_Pane] = []
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(0, 0, 0, 0)

    @cached_property
    def pictures(self) -> PanelGrid:
        grid = PanelGrid(3, "")
        self._row.addWidget(grid, 1)
        return grid

    def set_plots(self, plots: list[Plot], simulated: bool) -> None:
        had_pictures = any(plot.picture is not None for plot in self.plots)
        self.plots = plots
        curves = [plot for plot in plots if plot.picture is None]
        while len(self._panes) < len(curves):
            self._panes.append(_Pane())
            self._row.insertWidget(len(self._panes) - 1, self._panes[-1], 1)
        for index, pane in enumerate(self._panes):
            pane.setVisible(index < len(curves))
        for pane, plot in zip(self._panes, curves, strict=False):
            pane.draw(plot)
        panels = {panel.title: panel for plot in plots if (panel := _panel_of(plot))}
        if panels or had_pictures:
            self.pictures.show_panels(panels, simulated)
            self.pictures.setVisible(bool(panels))


def _panel_of(plot: Plot) -> Panel | None:
    if plot.picture is None:
        return None
    name = plot.title.partition(":")[0]  # the colour bar gives the range
    return Panel(
        name, plot.picture, "rad" if "(rad)" in name else "relative", plot.levels, NO_SIZE_M, spatial=False
    )


class _Axis(pg.AxisItem):  # type: ignore[misc]
    def logTickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        """Left alone, it labels every tick of a short logarithmic axis, one over the other."""
        labelled = "1" if abs(self.range[1] - self.range[0]) > 2.5 else "125"
        return [f"{10**value:.4g}" if f"{10**value:.0e}"[0] in labelled else "" for value in values]


class _Pane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._canvas = pg.GraphicsLayoutWidget()
        self._canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._main = _new_plot()
        self._residuals = _new_plot()
        self._canvas.addItem(self._main, 0, 0)
        self._canvas.ci.layout.setRowStretchFactor(0, 3)
        self._residuals.getViewBox().setBackgroundColor("#1f2124")
        self._residuals.setXLink(self._main)
        self.legend = QLabel()
        self.legend.setWordWrap(True)
        self.legend.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self._canvas, 1)
        layout.addWidget(self.legend)

    def draw(self, plot: Plot) -> None:
        main = self._main
        residuals = self._residuals
        has_residuals = bool(plot.residuals)
        for item, group, label in (
            (main, plot.series, plot.y_label),
            (residuals, plot.residuals, plot.residual_label),
        ):
            item.clear()
            item.setLabels(left=label, bottom=plot.x_label)
            item.setLogMode(plot.log_x, plot.log_y and item is main)
            for series in group:
                item.plot(series.x, series.y, **_style(series))
        main.setTitle(plot.title)
        main.showAxis("bottom", not has_residuals)
        residuals.addLine(y=0, pen="#666")
        if has_residuals and residuals.scene() is None:
            self._canvas.addItem(residuals, 1, 0)
            self._canvas.ci.layout.setRowStretchFactor(1, 2)
        elif not has_residuals and residuals.scene() is not None:
            self._canvas.removeItem(residuals)
        residuals.enableAutoRange(axis="y")
        main.enableAutoRange()
        named = [series for series in plot.series if series.name]
        self.legend.setText("&nbsp;&nbsp;&nbsp; ".join(map(_entry, named)) if len(named) > 1 else "")


def _new_plot() -> pg.PlotItem:
    axes = {side: _Axis(side) for side in ("left", "bottom")}
    for axis in axes.values():
        axis.enableAutoSIPrefix(False)
    axes["left"].setWidth(_AXIS_WIDTH_PX)
    return pg.PlotItem(enableMenu=False, axisItems=axes)


def _colour(series: Series) -> str:
    return _COLOURS[series.colour % len(_COLOURS)]


def _style(series: Series) -> dict[str, object]:
    if series.as_line:
        return {"pen": pg.mkPen(_colour(series), width=2)}
    size_px = 6 if len(series.x) < 50 else 3
    return {
        "pen": None,
        "symbol": "o",
        "symbolSize": size_px,
        "symbolPen": None,
        "symbolBrush": _colour(series),
    }


def _entry(series: Series) -> str:
    mark = "━" if series.as_line else "●"
    name = escape(series.name).replace(" ", "&nbsp;")
    return f'<span style="color: {_colour(series)}">{mark}</span>&nbsp;{name}'
