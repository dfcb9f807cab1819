"""Pictures with a colour bar, a scale bar, and a mark if they are simulated."""

import math
from collections.abc import Mapping
from functools import cache
from html import escape
from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QRectF
from PyQt6.QtWidgets import QGridLayout, QWidget

from labapp.gui.theme import AMBER
from labapp.views.panels import Panel

_MARK = f' <span style="background: {AMBER}; color: black">&nbsp;SIMULATED&nbsp;</span>'


@cache
def colour_map(name: str) -> Any:
    from matplotlib import colormaps

    return pg.ColorMap(None, colormaps[name](range(256), bytes=True))


class Picture:
    """A view of one image, in millimetres from its centre."""

    def __init__(self, layout: Any) -> None:
        layout.ci.setContentsMargins(4, 2, 4, 8)
        self.view = layout.addViewBox(
            row=1, col=0, lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0
        )
        self.image = pg.ImageItem(axisOrder="row-major", autoDownsample=True)
        self.view.addItem(self.image)
        self.title = layout.addLabel("", row=0, col=0, colspan=2)
        layout.ci.layout.setRowFixedHeight(0, 22)
        self.title.updateMin = lambda: None  # or a long title would push the picture out of its pane
        self._scale = pg.ScaleBar(1, width=3, brush="w", offset=(-12, -24))
        self._scale.setParentItem(self.view)
        self._scale.text.fill = pg.mkBrush(0, 0, 0, 160)
        self._scale.hide()
        self.view.sigRangeChanged.connect(self._fit_scale_bar)
        self.panel: Panel | None = None

    def show(self, panel: Panel, simulated: bool, levels: tuple[float, float] | None = None) -> None:
        before = self.panel
        self.panel = panel
        self.image.setImage(panel.image, levels=levels or panel.levels)
        self._scale.setVisible(panel.spatial)
        if (title := escape(panel.title) + _MARK * simulated) != self.title.text:
            self.title.setText(title)
        if before is None or (before.size_mm, before.image.shape) != (panel.size_mm, panel.image.shape):
            width_mm, height_mm = panel.size_mm
            self.image.setRect(QRectF(-width_mm / 2, -height_mm / 2, width_mm, height_mm))
            self.view.setRange(self.image.mapRectToParent(self.image.boundingRect()))

    def _fit_scale_bar(self) -> None:
        length_mm = 10 ** math.floor(math.log10(max(self.view.viewRect().width(), 1e-9) / 3))
        self._scale.size = length_mm
        self._scale.text.setText(pg.siFormat(length_mm / 1e3, suffix="m"))
        self._scale.updateBar()


class PanelView(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(160, 120)
        self.setToolTip("Scroll to zoom, drag to pan, double-click to see it all")
        self.picture = Picture(self)
        self._bar = pg.ColorBarItem(interactive=False, width=10, colorMapMenu=False)
        self.addItem(self._bar, row=1, col=1)
        self._bar.setImageItem(self.picture.image)
        self.curve: Any = None  # made when first needed

    def show_panel(self, panel: Panel, simulated: bool) -> None:
        before = self.picture.panel
        if before is None or (before.colour_map, before.units) != (panel.colour_map, panel.units):
            self._bar.setColorMap(colour_map(panel.colour_map))
            self._bar.setLabel("left", panel.units)
        self.picture.show(panel, simulated)
        self._bar.setLevels(panel.levels)
        self.picture.view.setVisible(not panel.abscissa)
        self._bar.setVisible(not panel.abscissa)
        if panel.abscissa:
            self.curve = self.curve or self.addPlot(row=2, col=0, colspan=2, enableMenu=False)
            self.curve.plot(
                range(1, panel.image.size + 1), panel.image[0], symbol="o", symbolSize=4, clear=True
            )
            self.curve.setLogMode(y=True)
            self.curve.setLabels(bottom=panel.abscissa, left=panel.units)
            self.curve.getAxis("left").enableAutoSIPrefix(False)
        if self.curve:
            self.curve.setVisible(bool(panel.abscissa))

    def mouseDoubleClickEvent(self, event: Any) -> None:
        self.picture.view.autoRange(items=[self.picture.image])


class PanelGrid(QWidget):
    """Pictures of the same field zoom together."""

    def __init__(self, columns: int, placeholder: str) -> None:
        super().__init__()
        self.views: dict[str, PanelView] = {}
        self._columns = columns
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(3)
        self._placeholder = pg.GraphicsLayoutWidget()
        self._placeholder.addLabel(placeholder, size="12pt")
        self._grid.addWidget(self._placeholder, 0, 0)
        self._pool: list[PanelView] = []
        self._arrangement = 0, columns

    def show_panels(self, panels: Mapping[str, Panel], simulated: bool, columns: int | None = None) -> None:
        self._placeholder.setVisible(not panels)
        while len(self._pool) < len(panels):
            view = PanelView()
            view.picture.view.sigRangeChangedManually.connect(lambda *_, view=view: self.follow(view))
            view.scene().sigMouseClicked.connect(lambda *_, view=view: self.follow(view))
            self._pool.append(view)
        self.views = dict(zip(panels, self._pool, strict=False))
        if (arrangement := (len(panels), columns or self._columns)) != self._arrangement:
            self._arrangement = arrangement
            for number, view in enumerate(self._pool):
                self._grid.addWidget(view, *divmod(number, arrangement[1]))
                view.setVisible(number < len(panels))
            # Left alone, the layout favours the views that were once alone in their row.
            for column in range(self._grid.columnCount()):
                self._grid.setColumnStretch(column, int(column < min(arrangement)))
            for row in range(self._grid.rowCount()):
                self._grid.setRowStretch(row, int(row * arrangement[1] < len(panels)))
        for name, panel in panels.items():
            self.views[name].show_panel(panel, simulated)

    def follow(self, leader: PanelView) -> None:
        led = leader.picture.panel
        for view in self.views.values():
            panel = view.picture.panel
            if (
                view is not leader
                and led
                and panel
                and (panel.size_mm, panel.spatial) == (led.size_mm, led.spatial)
            ):
                view.picture.view.setRange(leader.picture.view.targetRect(), padding=0)
