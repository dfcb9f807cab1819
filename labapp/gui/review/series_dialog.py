"""Measurements over all frames: their plot and their table."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QSize
from PyQt6.QtWidgets import (
    QComboBox,
    QDialog,
    QHBoxLayout,
    QHeaderView,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from labapp.files import atomic_output
from labapp.gui.fields import button, choose_output, number, plain_label, resize_within_screen, say
from labapp.gui.pictures.plots import CURVE_COLOURS, legend_text
from labapp.gui.pictures.readings import number_table
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.views.page import WIDTH_RANGE_MM, Chart, Page
from labapp.views.series import Series, as_text
from labapp.views.terms import explained
from labapp_recon.errors import LabError, message_of

_MOST_ROWS = 2000  # that are listed; all are saved
_COLUMN_MM = 86


class SeriesDialog(QDialog):
    def __init__(self, parent: QWidget, series: Series, source: Path, simulated: bool) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"{series.name.capitalize()} of {source.name}")
        resize_within_screen(self, QSize(940, 620))
        self.series = series
        self._stem = source.with_name(f"{source.stem}-{series.name}")
        self.heading = plain_label()
        self.message = plain_label()
        self.quantity = QComboBox()
        self.quantity.addItems([chart.y_label for chart in series.charts])
        self.plot = pg.PlotWidget(enableMenu=False)
        self.plot.showGrid(True, True, 0.15)
        for side in ("left", "bottom"):
            self.plot.getAxis(side).enableAutoSIPrefix(False)
        self.table = number_table()
        self.width_mm = number(*WIDTH_RANGE_MM, _COLUMN_MM, "mm wide")
        self.save_table = button("Save table…", "As CSV", self._save_table)
        self.save_plot = button("Save plot…", "As PDF, SVG or PNG", self._save_plot)
        top = QHBoxLayout()
        top.addWidget(self.heading, 1)
        top.addWidget(self.quantity)
        bottom = QHBoxLayout()
        bottom.addWidget(self.message, 1)
        for widget in (self.save_table, self.width_mm, self.save_plot, button("Close", "", self.reject)):
            bottom.addWidget(widget)
        layout = QVBoxLayout(self)
        layout.addLayout(top)
        layout.addWidget(self.plot, 3)
        layout.addWidget(self.table, 2)
        layout.addLayout(bottom)
        say(self.heading, self.chart.heading, AMBER if simulated else None)
        say(self.message, series.note, AMBER)
        self.quantity.currentIndexChanged.connect(self._draw)
        self._fill_table()
        self._draw()

    @property
    def chart(self) -> Chart:
        return self.series.charts[self.quantity.currentIndex()]

    def _fill_table(self) -> None:
        rows = self.series.rows[:_MOST_ROWS]
        self.table.setRowCount(len(rows))
        self.table.setColumnCount(len(rows[0]))
        self.table.setHorizontalHeaderLabels([name.replace(" (", "\n(") for name in rows[0]])
        for line, row in enumerate(rows):
            for column, value in enumerate(row.values()):
                text = "" if value != value else f"{value:.5g}" if isinstance(value, float) else str(value)
                self.table.setItem(line, column, QTableWidgetItem(text))
        across = self.table.horizontalHeader()
        down = self.table.verticalHeader()
        assert across is not None and down is not None
        across.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        across.setStretchLastSection(True)
        down.hide()

    def _draw(self) -> None:
        chart = self.chart
        self.quantity.setToolTip(explained(chart.y_label))
        self.plot.clear()
        legend = {}
        self.plot.setLogMode(x=chart.log_x)
        self.plot.setLabels(left=chart.y_label, bottom=chart.x_label)
        for index, curve in enumerate(chart.curves):
            colour = CURVE_COLOURS[index % len(CURVE_COLOURS)]
            dots = {"symbol": "o", "symbolSize": 6, "symbolPen": None, "symbolBrush": colour}
            self.plot.plot(curve.x, curve.y, pen=colour, **dots if len(curve.x) < _MOST_ROWS else {})
            legend[curve.name] = colour
            if curve.spread is not None:
                x = np.log10(curve.x) if chart.log_x else np.array(curve.x)
                height = 2 * np.array(curve.spread)
                self.plot.addItem(pg.ErrorBarItem(x=x, y=np.array(curve.y), height=height, pen=colour))
        if flagged := [point for curve in chart.curves for point in curve.flagged_points]:
            self.plot.plot(np.array(flagged), pen=None, symbol="x", symbolBrush=RED, symbolPen=None)
            legend["× flagged"] = RED
        self.plot.setTitle(legend_text(legend))
        if chart.log_x:
            self.plot.getAxis("bottom").setTicks([[(np.log10(x), f"{x:g}") for x in chart.abscissae]])
        self.plot.enableAutoRange()

    def _save_table(self) -> None:
        # Excel reads UTF-8 only behind its mark.
        self._save(
            ".csv", "Tables (*.csv)", lambda path: path.write_text(as_text(self.series.rows), "utf-8-sig")
        )

    def _save_plot(self) -> None:
        from labapp.views.figures import save_chart

        kinds = "PDF (*.pdf);;SVG (*.svg);;PNG (*.png)"
        self._save(".pdf", kinds, lambda path: save_chart(path, self.chart, Page(self.width_mm.value())))

    def _save(self, suffix: str, kinds: str, write: Callable[[Path], object]) -> None:
        if output := choose_output(self, "Save", self._stem.with_name(self._stem.name + suffix), kinds):
            try:
                with atomic_output(output, overwrite=True) as scratch:
                    write(scratch)
            except (LabError, OSError) as error:
                say(self.message, message_of(error), RED)
            else:
                say(self.message, f"Saved {output}.", GREEN)
