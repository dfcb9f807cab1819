"""The parts that the wizard's pages are made of."""

from html import escape

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QHBoxLayout, QLabel, QTextBrowser, QWidget

from labapp.gui.theme import AMBER, BLUE, GREEN, RED
from labapp_calibration.plots import Plot
from labapp_calibration.summary import Facts
from labapp_drivers.protocols import Frame

_COLOURS = (BLUE, AMBER, GREEN, RED, "#bc8cff", "#39c5cf", "#ff9bce", "#b0b0b0")
_VERDICT_COLOURS = {"passed": GREEN, "warning": AMBER, "skipped": AMBER, "failed": RED}


class Banner(QLabel):
    """A verdict and its reason."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.hide()

    def say(self, outcome: str, text: str) -> None:
        colour = _VERDICT_COLOURS[outcome]
        self.setStyleSheet(f"color: {colour}; border: 1px solid {colour}; padding: 7px;")
        self.setText(text)
        self.show()


class FactsView(QTextBrowser):
    def set_facts(self, facts: Facts) -> None:
        rows = (
            f"<tr><td>{escape(name)}&emsp;</td><td><b>{escape(value)}</b></td></tr>"
            for name, value in facts.items()
        )
        self.setHtml(f"<table>{''.join(rows)}</table>")


class FrameView(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._image = pg.ImageItem(axisOrder="row-major")
        self._caption = self.addLabel("", row=0, col=0)
        self.addViewBox(row=1, col=0, lockAspect=True, invertY=True, enableMenu=False).addItem(self._image)

    def set_frame(self, frame: Frame) -> None:
        low, high = np.quantile(frame, (0.001, 0.999))
        self._image.setImage(frame, levels=(low, high + 1))
        self._caption.setText(f"Last frame: {low:.0f} to {high:.0f} counts")


class PlotsView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plots: list[Plot] = []
        self._panes: list[pg.PlotWidget] = []
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(0, 0, 0, 0)

    def set_plots(self, plots: list[Plot]) -> None:
        self.plots = plots
        while len(self._panes) < len(plots):
            self._panes.append(_new_pane())
            self._row.addWidget(self._panes[-1])
        for index, pane in enumerate(self._panes):
            pane.setVisible(index < len(plots))
        for pane, plot in zip(self._panes, plots, strict=False):
            _draw(pane, plot)


class _Axis(pg.AxisItem):  # type: ignore[misc]
    def logTickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        """Left alone, it labels every tick of a short logarithmic axis, one over the other."""
        labelled = "1" if abs(self.range[1] - self.range[0]) > 2.5 else "125"
        return [f"{10**value:.4g}" if f"{10**value:.0e}"[0] in labelled else "" for value in values]


def _new_pane() -> pg.PlotWidget:
    axes = {side: _Axis(side) for side in ("left", "bottom")}
    pane = pg.PlotWidget(enableMenu=False, axisItems=axes)
    pane.addLegend(verSpacing=-8)
    for axis in axes.values():
        axis.enableAutoSIPrefix(False)
    return pane


def _draw(pane: pg.PlotWidget, plot: Plot) -> None:
    pane.clear()
    pane.setTitle(plot.title)
    pane.setLabels(left=plot.y_label, bottom=plot.x_label)
    pane.setLogMode(plot.log_x, plot.log_y)
    pane.setAspectLocked(plot.picture is not None)
    pane.invertY(plot.picture is not None)
    if plot.picture is not None:
        pane.addItem(
            pg.ImageItem(plot.picture, axisOrder="row-major", levels=plot.levels, autoDownsample=True)
        )
    for index, series in enumerate(plot.series):
        colour = _COLOURS[index % len(_COLOURS)]
        dots = {"pen": None, "symbol": "o", "symbolSize": 6, "symbolPen": None, "symbolBrush": colour}
        style = {"pen": pg.mkPen(colour)} if series.as_line else dots
        pane.plot(series.x, series.y, name=series.name if len(plot.series) > 1 else None, **style)
    if plot.series:  # the legend goes to the corner that the data leave free
        first = plot.series[0]
        falling = first.y[int(np.argmin(first.x))] > first.y[int(np.argmax(first.x))]
        pane.getPlotItem().legend.setOffset((-5 if falling else 5, 5))
    pane.enableAutoRange()
