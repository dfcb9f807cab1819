"""The aids for aligning by the camera, and their trends."""

import math
import time
from collections import deque
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QBoxLayout, QCheckBox, QComboBox, QGroupBox, QSizePolicy, QVBoxLayout, QWidget

from labapp.gui.fields import Form, plain_label, row, whole_number
from labapp.gui.pictures.plots import CURVE_COLOURS, hold_range, trend_plot
from labapp.views.alignment import MOST_AVERAGED, Aids, BeamReading, CameraPicture

_TREND_S = 30.0
_TREND_PX = 92
_COMPACT_TREND_PX = 40
_ACROSS = QBoxLayout.Direction.LeftToRight
_DOWN = QBoxLayout.Direction.TopToBottom
_PHOTONS, _COUNTS = "photons", "counts"


class Trend(QWidget):
    """A reading, above its last half minute."""

    def __init__(self, curves: int, tip: str) -> None:
        super().__init__()
        self.reading = plain_label()
        self.reading.setWordWrap(False)
        self.reading.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.plot = trend_plot()
        self.plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.plot.getAxis("left").setWidth(44)
        self.plot.setXRange(-_TREND_S, 0, padding=0)
        self.curves = [pg.PlotCurveItem(pen=colour, connect="finite") for colour in CURVE_COLOURS[:curves]]
        for curve in self.curves:
            self.plot.addItem(curve)
        self.history: deque[Sequence[float]] = deque()  # the time, and each curve's value
        layout = self._layout = QBoxLayout(_DOWN, self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(1)
        layout.addWidget(self.reading)
        layout.addWidget(self.plot, 1)
        self.setFixedHeight(_TREND_PX)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setToolTip(f"{tip}. The plot spans {_TREND_S:g} s")
        self.hide()

    def add(self, text: str, *values: float) -> None:
        now_s = time.monotonic()
        self.reading.setText(text)
        self.history.append((now_s, *values))
        while self.history[0][0] < now_s - _TREND_S:
            self.history.popleft()
        times_s, *columns = np.transpose(self.history)
        for curve, column in zip(self.curves, columns, strict=True):
            curve.setData(times_s - now_s, column)
        if (known := np.array(columns)[np.isfinite(columns)]).size:
            hold_range(self.plot, float(known.min()), float(known.max()), axis=1)

    def set_compact(self, compact: bool) -> None:
        """The reading beside a plot with no axis."""
        self._layout.setDirection(_ACROSS if compact else _DOWN)
        self._layout.setStretchFactor(self.reading, 2 if compact else 0)
        self.plot.showAxis("left", not compact)
        self.setFixedHeight(_COMPACT_TREND_PX if compact else _TREND_PX)

    def switch(self, on: bool) -> None:
        self.history.clear()
        self.setVisible(on)


class CameraAids(QGroupBox):
    """`trends` belongs in the pictures' drawer."""

    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__("Alignment")
        self.units = QComboBox()
        self.units.addItems([_PHOTONS, _COUNTS])
        self.average = whole_number(1, MOST_AVERAGED, 1, "frames", "off")
        self.average.setKeyboardTracking(False)
        self.crosshair = QCheckBox("Crosshair")
        self.beam_centre = QCheckBox("Beam centre")
        self.focus = QCheckBox("Focus measure")
        self.meter = QCheckBox("Meter")
        self.centre_trend = Trend(
            2, "The light's centroid, from the sensor's centre: x (blue) right, y (amber) down"
        )
        self.focus_trend = Trend(
            1, "The frame's sharpness: greatest with an absorbing target in focus, and least with a clear one"
        )
        self.meter_trend = Trend(1, "The power meter, read twice a second. Its head must be in the light")
        self.trends = QWidget()
        trends = self._trends_layout = QBoxLayout(_ACROSS, self.trends)
        trends.setContentsMargins(0, 0, 0, 0)
        pairs = (
            (self.beam_centre, self.centre_trend),
            (self.focus, self.focus_trend),
            (self.meter, self.meter_trend),
        )
        for box, trend in pairs:
            trends.addWidget(trend, 1)
            box.setToolTip(trend.toolTip())
            box.toggled.connect(trend.switch)
        self.crosshair.setToolTip("Through the sensor's centre")
        form = Form()
        form.add("Units", self.units, "Photons need a calibration")
        form.add(
            "Average", self.average, "The running mean of the last frames. A reconstruction takes one alone"
        )
        form.add("", row(self.crosshair, self.beam_centre))
        form.add("", row(self.focus, self.meter))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(form)
        self._wants_counts = False
        self._beam: BeamReading | None = None  # the last one in the trends
        self.aids = Aids()  # any thread may read it
        self.units.currentTextChanged.connect(self._units_chosen)
        self.average.valueChanged.connect(self._changed)
        for box in (self.crosshair, self.beam_centre, self.focus, self.meter):
            box.toggled.connect(self._changed)

    @property
    def has_trends(self) -> bool:
        return any(box.isChecked() for box in (self.beam_centre, self.focus, self.meter))

    def set_compact(self, compact: bool) -> None:
        """The trends above one another, to fit the sidebar."""
        self._trends_layout.setDirection(_DOWN if compact else _ACROSS)
        for trend in (self.centre_trend, self.focus_trend, self.meter_trend):
            trend.set_compact(compact)

    def offer_photons(self, possible: bool) -> None:
        """The list always names the units that are shown."""
        self.units.setEnabled(possible)
        with QSignalBlocker(self.units):
            self.units.setCurrentText(_PHOTONS if possible and not self._wants_counts else _COUNTS)

    def show_readings(self, picture: CameraPicture) -> None:
        if (beam := picture.beam) is self._beam:
            return
        self._beam = beam
        if self.aids.beam_centre:
            pitch_mm = picture.panel.pitch_m * 1e3
            x_px, y_px = (each / pitch_mm for each in beam.centre_mm or (math.nan, math.nan))
            text = f"x {x_px:+.1f}, y {y_px:+.1f} px" if beam.centre_mm else "no beam"
            self.centre_trend.add(f"Beam centre: {text}", x_px, y_px)
        if self.aids.focus:
            text = "no beam" if math.isnan(beam.focus) else f"{beam.focus:.3f}"
            self.focus_trend.add(f"Focus measure: {text}", beam.focus)

    def show_power(self, power_w: float) -> None:
        self.meter_trend.add(f"Meter: {pg.siFormat(power_w, 4, 'W')}", power_w)
        self.meter_trend.plot.getAxis("left").setScale(pg.siScale(power_w)[0])

    def _units_chosen(self, units: str) -> None:
        self._wants_counts = units == _COUNTS
        self._changed()

    def _changed(self) -> None:
        self.aids = Aids(
            self._wants_counts,
            self.average.value(),
            self.crosshair.isChecked(),
            self.beam_centre.isChecked(),
            self.focus.isChecked(),
        )
        self.changed.emit()
