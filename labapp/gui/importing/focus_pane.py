"""A focus slider under its curve."""

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtWidgets import QGridLayout, QPushButton, QSlider, QWidget

from labapp.gui.pictures.plots import small_plot
from labapp.gui.theme import AMBER, BLUE
from labapp.views.focusing import FocusCurve

_PLOT_PX = 104
_TICKS = (0.04, 0.19, 0.34, 0.5, 0.66, 0.81, 0.96)  # shares of the slider's travel
_HANDLE_PX = 7


def distance_text(distance_m: float, digits: int = 4) -> str:
    value, unit = (distance_m * 1e3, "mm") if abs(distance_m) >= 1e-3 else (distance_m * 1e6, "µm")
    return f"{float(f'{value:.{digits}g}'):g} {unit}"


class FocusPane(QWidget):
    """The plot's abscissa is the slider's own."""

    moved = pyqtSignal(float)  # metres

    def __init__(self, autofocus: QPushButton) -> None:
        super().__init__()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setToolTip("Focus. The arrow keys take the finest steps")
        self.plot = small_plot()
        self.plot.setFixedHeight(_PLOT_PX)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideAxis("left")
        self.plot.getAxis("bottom").setTicks([[]])
        self.plot.getPlotItem().setContentsMargins(_HANDLE_PX, 2, _HANDLE_PX, 0)
        self.plot.setToolTip("The autofocus curve: how hard the frames are to explain at each distance")
        self.curve = self.plot.plot(
            pen=BLUE, symbol="o", symbolSize=4, symbolPen=None, symbolBrush=BLUE, connect="finite"
        )
        self._line = pg.InfiniteLine(pen=pg.mkPen(AMBER, width=2), movable=True)
        self.plot.addItem(self._line, ignoreBounds=True)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(0)
        layout.addWidget(autofocus, 0, 0, 2, 1)
        layout.addWidget(self.plot, 0, 1)
        layout.addWidget(self.slider, 1, 1)
        self.distance_m = 0.0
        self._stops_m: NDArray[np.float64] = np.zeros(1)
        self.slider.valueChanged.connect(lambda stop: self.moved.emit(self._stops_m[stop]))
        self._line.sigDragged.connect(lambda: self.slider.setValue(round(self._line.value())))

    def set_stops(self, stops_m: NDArray[np.float64]) -> None:
        self._stops_m = stops_m
        last = len(stops_m) - 1
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, last)
            self.slider.setPageStep(last // 100)
        self.plot.setXRange(0, last, padding=0)
        self._line.setBounds((0, last))
        marked_m = [float(f"{np.interp(share * last, range(last + 1), stops_m):.1g}") for share in _TICKS]
        ticks = [(self._place(each), distance_text(round(each, 12))) for each in marked_m]
        self.plot.getAxis("bottom").setTicks([ticks])

    def show_distance(self, distance_m: float) -> None:
        self.distance_m = distance_m
        self._line.setValue(self._place(distance_m))
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(self._place(distance_m)))

    def show_curve(self, curve: FocusCurve | None) -> None:
        self.curve.setData(*((list(map(self._place, curve.distances_m)), curve.costs) if curve else ([], [])))

    def _place(self, distance_m: float) -> float:
        return float(np.interp(distance_m, self._stops_m, range(len(self._stops_m))))
