"""The camera's frame, with the tools for aligning by it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import QPointF
from PyQt6.QtWidgets import QCheckBox, QComboBox, QVBoxLayout, QWidget
from scipy import ndimage

from labapp.gui.fields import plain_label, row, say
from labapp.gui.image_view import Picture, colour_map
from labapp.gui.theme import BLUE, GREEN, RED
from labapp.modalities.base import Exposure
from labapp.views.panels import frame_panel

_MOST_MARKS = 500


class CameraView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.saturation_counts = np.inf
        self.units = QComboBox()
        self.auto_levels = QCheckBox("Auto contrast")
        self.units.addItems(["photons", "counts"])
        self.units.setToolTip("Photons need a calibrated light level; without one, counts are shown")
        self.auto_levels.setToolTip("Untick to set the contrast by dragging in the histogram")
        self.auto_levels.setChecked(True)
        self.line_tool, self.region_tool = QCheckBox("Line profile"), QCheckBox("Region")
        self.line_tool.setToolTip("Plot the frame along a line that you drag")
        self.region_tool.setToolTip("Give the mean, spread and peak inside a box that you drag")
        self.canvas = pg.GraphicsLayoutWidget()
        self.profile = pg.PlotWidget(enableMenu=False)
        self.picture = Picture(self.canvas)
        self.histogram = pg.HistogramLUTItem(self.picture.image)
        self.histogram.gradient.setColorMap(colour_map("gray"))
        self.histogram.gradient.showTicks(False)
        self.canvas.addItem(self.histogram, row=1, col=1)
        self.marks = pg.ScatterPlotItem(symbol="s", size=5, pen=None, brush="r")
        self.line = pg.LineSegmentROI([(-1, 0), (1, 0)], pen=BLUE)
        self.region = pg.RectROI((-0.5, -0.5), (1, 1), pen=GREEN)
        for item in (self.marks, self.line, self.region):
            self.picture.view.addItem(item, ignoreBounds=True)
        self.curve = self.profile.plot(pen=BLUE)
        self.profile.setLabel("bottom", "along the line (mm)")
        self.profile.setFixedHeight(130)
        self.cursor_text, self.region_text, self.saturation_text = plain_label(), plain_label(), plain_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(row(self.units, self.auto_levels, self.line_tool, self.region_tool))
        layout.addWidget(self.canvas, 1)
        for widget in (self.profile, row(self.cursor_text, self.saturation_text), self.region_text):
            layout.addWidget(widget)
        self._shot: Exposure | None = None
        self._cursor: QPointF | None = None
        self.canvas.scene().sigMouseMoved.connect(self.point_at)
        self.units.currentIndexChanged.connect(lambda: self.show_shot(self._shot) if self._shot else None)
        for signal in (
            self.line_tool.toggled,
            self.region_tool.toggled,
            self.line.sigRegionChanged,
            self.region.sigRegionChanged,
        ):
            signal.connect(self._measure)
        self._measure()

    def show_shot(self, shot: Exposure) -> None:
        in_counts = self.units.currentText() == "counts"
        panel = frame_panel(
            shot.counts, replace(shot.conditions, noise=None) if in_counts else shot.conditions, shot.pitch_m
        )
        before = self.picture.panel
        self._shot = shot
        fixed = not self.auto_levels.isChecked() and before is not None and before.units == panel.units
        levels = self.histogram.getLevels() if fixed else panel.levels
        self.picture.show(panel, bool(shot.origin.simulated_devices), levels)
        self.histogram.setLevels(*levels)
        if before is None or before.units != panel.units:
            self.histogram.axis.setLabel(panel.units)
        if before is None or before.size_mm != panel.size_mm:
            self._place_tools(min(panel.size_mm))
        saturated = np.flatnonzero(shot.counts >= self.saturation_counts)
        rows, columns = np.divmod(saturated[:: len(saturated) // _MOST_MARKS + 1], shot.counts.shape[1])
        pitch_mm = panel.pitch_m * 1e3
        (width_mm, height_mm) = panel.size_mm
        self.marks.setData((columns + 0.5) * pitch_mm - width_mm / 2, (rows + 0.5) * pitch_mm - height_mm / 2)
        say(self.saturation_text, f"{len(saturated)} pixels saturated (red)" if len(saturated) else "", RED)
        self._measure()

    def point_at(self, scene_position: QPointF) -> None:
        self._cursor = scene_position
        self._measure()

    def _place_tools(self, side_mm: float) -> None:
        for handle, sign in zip(self.line.getHandles(), (-1, 1), strict=True):
            self.line.movePoint(handle, (sign * 0.4 * side_mm, 0))
        self.region.setPos((-side_mm / 8,) * 2)
        self.region.setSize((side_mm / 4,) * 2)

    def _measure(self) -> None:
        for widget in (self.line, self.profile):
            widget.setVisible(self.line_tool.isChecked())
        for widget in (self.region, self.region_text):
            widget.setVisible(self.region_tool.isChecked())
        if (panel := self.picture.panel) is None:
            return
        values = panel.image
        image = self.picture.image
        if self._cursor is not None:
            at = image.mapFromScene(self._cursor)
            inside = 0 <= at.y() < values.shape[0] and 0 <= at.x() < values.shape[1]
            y, x = int(at.y()), int(at.x())
            self.cursor_text.setText(
                f"row {y}, column {x}: {values[y, x]:.5g} {panel.units}" if inside else ""
            )
        if self.line_tool.isChecked():
            start, end = (self._pixel(self.line.mapToItem(image, point)) for point in self.line.listPoints())
            length_px = float(np.hypot(*(end - start)))
            along = np.linspace(0, 1, min(int(length_px), 10_000) + 2)
            samples = ndimage.map_coordinates(
                values, (start + along[:, None] * (end - start)).T - 0.5, float, 0, cval=np.nan
            )
            self.curve.setData(along * length_px * panel.pitch_m * 1e3, samples, connect="finite")
        if self.region_tool.isChecked():
            box = self.region.mapRectToItem(image, self.region.boundingRect())
            top, left, bottom, right = (
                max(round(edge), 0) for edge in (box.top(), box.left(), box.bottom(), box.right())
            )
            part = values[top:bottom, left:right]
            figures = (
                f"mean {part.mean():.4g}, spread {part.std():.3g}, peak {part.max():.5g}"
                if part.size
                else "no"
            )
            self.region_text.setText(f"Rows {top}:{bottom}, columns {left}:{right}: {figures} {panel.units}")

    @staticmethod
    def _pixel(point: QPointF) -> NDArray[Any]:
        return np.array([point.y(), point.x()])
