"""The chosen picture's histogram, contrast and colour map."""

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QWidget

from labapp.gui.fields import number
from labapp.gui.pictures.plots import hold_range, small_plot
from labapp.gui.theme import BLUE
from labapp.views.panels import Panel, sample_of

_COLOUR_MAPS = {
    "Grey": "gray",
    "Inverted": "gray_r",
    "Inferno": "inferno",
    "Magma": "magma",
    "Viridis": "viridis",
    "Turbo": "turbo",
    "Blue-red": "berlin",
    "Cyclic": "twilight",
}
_FIELD_PX = 104
_BINS = 128
_SAMPLED_SIDE_PX = 300


class ContrastPane(QWidget):
    levels_set = pyqtSignal(object)  # black and white, or None for automatic ones
    colour_map_set = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.plot = small_plot()
        self.plot.hideAxis("left")
        self.plot.setMouseEnabled(False, False)
        self.plot.setToolTip("Drag the two lines to set black and white")
        self.histogram = self.plot.plot(stepMode="center", fillLevel=0, brush="#74777c", pen=None)
        self.span = pg.LinearRegionItem(pen=pg.mkPen(BLUE, width=2), brush=pg.mkBrush(88, 166, 255, 30))
        self.plot.addItem(self.span, ignoreBounds=True)
        self.automatic = QCheckBox("Auto")
        self.automatic.setToolTip("Follow each picture. Untick to hold the contrast")
        self.logarithmic = QCheckBox("Log")
        self.logarithmic.setToolTip(
            "Count the pixels on a logarithmic scale, on which a few bright ones show"
        )
        self.logarithmic.setChecked(True)
        self.colours = QComboBox()
        self.colours.setToolTip("Colour map")
        for label, name in _COLOUR_MAPS.items():
            self.colours.addItem(label, name)
        self.black = number(-1e9, 1e9, 0, "", 4)
        self.white = number(-1e9, 1e9, 0, "", 4)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.plot, 0, 0, 4, 1)
        layout.addWidget(self.automatic, 0, 1)
        layout.addWidget(self.logarithmic, 0, 2)
        for line, (widget, tip) in enumerate(((self.white, "White"), (self.black, "Black")), start=1):
            widget.setToolTip(tip)
            widget.setFixedWidth(_FIELD_PX)
            widget.setStepType(widget.StepType.AdaptiveDecimalStepType)
            widget.valueChanged.connect(lambda: self._set(self.black.value(), self.white.value()))
            layout.addWidget(widget, line, 1, 1, 2)
        layout.addWidget(self.colours, 3, 1, 1, 2)
        layout.setColumnStretch(0, 1)
        self._panel: Panel | None = None
        self.span.sigRegionChanged.connect(lambda: self._set(*self.span.getRegion()))
        self.automatic.toggled.connect(lambda on: self.levels_set.emit(None if on else self.span.getRegion()))
        self.logarithmic.toggled.connect(self._count)
        self.colours.currentIndexChanged.connect(lambda: self.colour_map_set.emit(self.colours.currentData()))

    def show_panel(self, panel: Panel, automatic: bool) -> None:
        self._panel = panel
        with QSignalBlocker(self.automatic), QSignalBlocker(self.colours), QSignalBlocker(self.span):
            self.automatic.setChecked(automatic)
            self.colours.setCurrentIndex(self.colours.findData(panel.colour_map))
            if not self._dragging:
                self.span.setRegion(panel.levels)
        for box, level in zip((self.black, self.white), panel.levels, strict=True):
            if not box.hasFocus():
                with QSignalBlocker(box):
                    box.setValue(level)
        self._count()

    @property
    def _dragging(self) -> bool:
        return any(part.moving for part in (self.span, *self.span.lines))

    def _set(self, black: float, white: float) -> None:
        if white > black:
            self.levels_set.emit((float(black), float(white)))

    def _count(self) -> None:
        """A sample gives the shape. The ends are those of all pixels, so that the brightest always shows."""
        if self._panel is None or not (values := sample_of(self._panel.image, _SAMPLED_SIDE_PX)).size:
            return
        image = self._panel.image
        ends = np.nan_to_num([np.nanmin(image), np.nanmax(image)], posinf=values.max(), neginf=values.min())
        low, high = ends.tolist()
        bins = _BINS
        if values.dtype.kind in "iu":  # each bin holds as many whole numbers as the next
            width = (high - low) // _BINS + 1
            bins = (high - low) // width + 1
            high = low + bins * width
        counts, edges = np.histogram(values.astype(np.float64), bins, (low, high))
        counts[[0, -1]] = counts[[0, -1]].clip(1)
        self.histogram.setData(edges, np.log10(counts + 1) if self.logarithmic.isChecked() else counts)
        if not self._dragging:
            hold_range(self.plot, min(low, self._panel.levels[0]), max(high, self._panel.levels[1]))
