"""The line's profile and the regions' statistics, each of which can be copied into a spreadsheet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QHBoxLayout,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from labapp.gui.fields import button, plain_label, whole_number
from labapp.gui.pictures.plots import CURVE_COLOURS, hold_range, legend_text, set_label, small_plot
from labapp.views.measuring import length_unit, line_profile, region_statistics, statistic_units
from labapp.views.panels import Mark, Panel
from labapp.views.series import Row, as_text
from labapp_recon.pixel_map import MAX_SIDE_PX

_NARROWEST_CELL_PX = 50
_CELL_MARGINS_PX = 8
_STATISTIC_TIPS = {"SD": "Standard deviation over the pixels", "integral": "The sum times a pixel's area"}


class _Pane(QWidget):
    """Numbers to copy. Its `bar` has a heading and Copy, and a subclass puts that into the `column`."""

    def __init__(self, *extras: QWidget) -> None:
        super().__init__()
        self.heading = plain_label()
        self.heading.setWordWrap(False)
        self.heading.setMinimumWidth(1)
        self.copy = button("Copy", "Copy the numbers, to paste into a spreadsheet", self._copy)
        self.copy.setFixedWidth(56)
        self.bar = QHBoxLayout()
        self.bar.addWidget(self.heading, 1)
        for widget in (*extras, self.copy):
            self.bar.addWidget(widget)
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(2)
        self._simulated = False

    def rows(self) -> list[Row]:
        raise NotImplementedError

    def _copy(self) -> None:
        origin = {"data": "SIMULATED"} if self._simulated else {}
        clipboard = QApplication.clipboard()
        assert clipboard is not None
        clipboard.setText(as_text([row | origin for row in self.rows()], "\t"))


class ProfilePane(_Pane):
    def __init__(self) -> None:
        self.plot = small_plot()
        self.width_px = whole_number(1, MAX_SIDE_PX, 1, "px wide")
        self.width_px.setKeyboardTracking(False)
        self.width_px.setToolTip("The profile is the mean across this many pixels")
        super().__init__(self.width_px)
        self.legend = plain_label()
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.column.addWidget(self.legend)
        self.column.addWidget(self.plot, 1)
        self.column.addLayout(self.bar)  # where its heading names the abscissa
        self.heading.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.plot.setMouseEnabled(False, False)
        self.curves = [self.plot.plot(pen=colour, connect="finite") for colour in CURVE_COLOURS[:4]]
        self._bounds = [pg.PlotCurveItem(pen=pg.mkPen(88, 166, 255, 90), connect="finite") for _ in "+-"]
        for bound in self._bounds:
            self.plot.addItem(bound)
        self._columns: dict[str, Any] = {}

    def show_profiles(self, panels: Sequence[Panel], line: Mark, simulated: bool) -> None:
        """The first is the chosen picture's, which gets its error bars."""
        self._simulated = simulated
        first = panels[0]
        profiles = [line_profile(panel, line) for panel in panels[: len(self.curves)]]
        along, values, errors = profiles[0].along, profiles[0].values, profiles[0].errors
        for curve, profile in zip(self.curves, profiles, strict=False):
            curve.setData(profile.along, profile.values)
        for number, curve in enumerate(self.curves):
            curve.setVisible(number < len(profiles))
        for bound, sign in zip(self._bounds, (1, -1), strict=True):
            bound.setData(*(([], []) if errors is None else (along, values + sign * errors)))
        drawn = np.concatenate([each.values for each in profiles] + [bound.yData for bound in self._bounds])
        if (drawn := drawn[np.isfinite(drawn)]).size:
            hold_range(self.plot, float(drawn.min()), float(drawn.max()), axis=1)
        self.plot.setXRange(0, max(along[-1], 1e-9), padding=0)
        distance = f"along the line ({length_unit(first)[0]})"
        set_label(self.plot, "left", first.unit.removesuffix(" per pixel"))
        self.heading.setText(f"distance ({length_unit(first)[0]})")
        titles = [first.title + " ± σ" * (errors is not None), *(panel.title for panel in panels[1:])]
        self.legend.setText(legend_text(dict(zip(titles[: len(profiles)], CURVE_COLOURS, strict=False))))
        self._columns = {distance: along, f"{first.units} of {first.title}": values}
        if errors is not None:
            self._columns[f"standard deviation ({first.unit})"] = errors
        for panel, profile in zip(panels[1:], profiles[1:], strict=False):
            self._columns[f"{panel.units} of {panel.title}"] = np.interp(along, profile.along, profile.values)

    def rows(self) -> list[Row]:
        return [
            dict(zip(self._columns, row, strict=True)) for row in zip(*self._columns.values(), strict=True)
        ]


class RegionsPane(_Pane):
    def __init__(self) -> None:
        self.table = number_table()
        super().__init__()
        self.column.addLayout(self.bar)
        self.column.addWidget(self.table, 1)
        self.statistics: dict[str, dict[str, float]] = {}
        self._units: dict[str, str] = {}

    def show_regions(self, panel: Panel, simulated: bool) -> None:
        self._simulated = simulated
        statistics = region_statistics(panel)
        units = statistic_units(panel)
        across = self.table.horizontalHeader()
        assert across is not None
        if (units, list(statistics)) != (self._units, list(self.statistics)):
            across.setMinimumSectionSize(_NARROWEST_CELL_PX)
            self.table.setRowCount(len(statistics))
            self.table.setColumnCount(len(units))
            self.table.setVerticalHeaderLabels(list(statistics))
            for column, (name, unit) in enumerate(units.items()):
                item = QTableWidgetItem(f"{name}\n{unit.replace(' per pixel', '')}")
                item.setToolTip(_STATISTIC_TIPS.get(name, ""))
                self.table.setHorizontalHeaderItem(column, item)
        self.statistics = statistics
        self._units = units
        width_px = across.minimumSectionSize()
        for row, figures in enumerate(statistics.values()):
            for column, value in enumerate(figures.values()):
                text = f"{value:.4g}"
                self.table.setItem(row, column, QTableWidgetItem(text))
                width_px = max(width_px, self.fontMetrics().horizontalAdvance(text) + _CELL_MARGINS_PX)
        across.setMinimumSectionSize(width_px)  # the table scrolls rather than cut a number's exponent off
        less_background = any(mark.kind == "background" for mark in panel.marks)
        self.heading.setText(panel.title + ", less the background" * less_background)

    def rows(self) -> list[Row]:
        return [
            {"region": region} | {f"{name} ({self._units[name]})": value for name, value in figures.items()}
            for region, figures in self.statistics.items()
        ]


def number_table() -> QTableWidget:
    table = QTableWidget()
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    across = table.horizontalHeader()
    down = table.verticalHeader()
    assert across is not None and down is not None
    across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    across.setMinimumSectionSize(_NARROWEST_CELL_PX)
    down.setDefaultSectionSize(20)
    return table
