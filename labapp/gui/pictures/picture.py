"""One picture with its title and colour bar, in millimetres from its centre."""

from collections.abc import Callable
from functools import cache
from html import escape
from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QEvent, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QPainter
from PyQt6.QtWidgets import QSizePolicy

from labapp.gui.fields import plain_tip
from labapp.gui.pictures.marks import MarkItems
from labapp.gui.pictures.overlay import draw_overlay
from labapp.gui.theme import AMBER, BLUE
from labapp.views.measuring import binned
from labapp.views.panels import Panel, Point
from labapp.views.terms import explained

_SIMULATED = f'<span style="background: {AMBER}; color: black">&nbsp;SIMULATED&nbsp;</span> '
_TITLE_PX = 22
_BAR_BESIDE_PX = 82
_BAR_UNDER_PX = 56
_BAR_ENDS_PX = 20
_LOWEST_WITH_BAR_PX = 105  # in a lower view the bar's numbers would cover one another
_CRISP_FROM = 3  # screen pixels across one of the image's


@cache
def colour_map(name: str) -> Any:
    from matplotlib import colormaps

    return pg.ColorMap(None, colormaps[name].resampled(256)(range(256), bytes=True))


def point_of(position: QPointF) -> Point:
    return position.x(), position.y()


class _Box(pg.ViewBox):  # type: ignore[misc]
    """A drag pans, unless there is a `draw`, which gets its ends and whether it is over."""

    draw: Callable[[Point, Point, bool], None] | None = None

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if self.draw and event.button() == Qt.MouseButton.LeftButton:
            event.accept()
            start, end = (point_of(self.mapToView(each)) for each in (event.buttonDownPos(), event.pos()))
            self.draw(start, end, event.isFinish())
        else:
            super().mouseDragEvent(event, axis)


class _Title(pg.LabelItem):  # type: ignore[misc]
    """A long one loses its end. Left alone, it would push the picture out of its pane."""

    def updateMin(self) -> None:
        pass


class Picture:
    """An image finer than the screen is binned first, which is quicker to draw and shows faint light."""

    def __init__(self, layout: Any) -> None:
        layout.ci.setContentsMargins(4, 2, 4, 8)
        self._layout = layout
        self.view = _Box(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.image = pg.ImageItem(axisOrder="row-major")
        self.title = _Title("", justify="left")
        self.view.addItem(self.image)
        layout.addItem(self.title, row=0, col=0, colspan=2)
        layout.addItem(self.view, row=1, col=0)
        layout.ci.layout.setRowFixedHeight(0, _TITLE_PX)
        self.panel: Panel | None = None
        self._placed: tuple[object, int] = (None, 1)  # the image's size, and its binning
        self.view.sigTransformChanged.connect(self._zoomed)

    def show(self, panel: Panel, simulated: bool) -> None:
        before = self.panel
        self.panel = panel
        if (title := _SIMULATED * simulated + escape(panel.title)) != self.title.text:
            self.title.setText(title)
        if before is None or before.image is not panel.image or before.pitch_m != panel.pitch_m:
            self._draw()

    def fit(self) -> None:
        assert self.panel is not None
        self.view.setRange(whole_of(self.panel), padding=0)

    def _pixels_per_dot(self) -> float:
        assert self.panel is not None
        dots = max(self.view.width(), 1) * self._layout.devicePixelRatioF()
        return float(self.view.viewRect().width() / (self.panel.pitch_m * 1e3) / dots)

    def _binning(self) -> int:
        assert self.panel is not None
        shape = self.panel.image.shape
        return 1 if len(shape) == 3 else max(min(round(self._pixels_per_dot()), min(shape) // 8), 1)

    def _zoomed(self) -> None:
        if self.panel is not None:
            smooth = self._pixels_per_dot() > 1 / _CRISP_FROM
            self._layout.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
            if self._binning() != self._placed[1]:
                self._draw()

    def _draw(self) -> None:
        assert self.panel is not None
        panel = self.panel
        binning = self._binning()
        shown = binned(panel.image, binning)
        self.image.setImage(shown, levels=panel.levels)
        if (placed := ((panel.size_mm, panel.image.shape), binning)) != self._placed:
            self._placed = placed
            far_corner = panel.point_at(shown.shape[0] * binning, shown.shape[1] * binning)
            self.image.setRect(QRectF(whole_of(panel).topLeft(), QPointF(*far_corner)))


def whole_of(panel: Panel) -> QRectF:
    width_mm, height_mm = panel.size_mm
    return QRectF(-width_mm / 2, -height_mm / 2, width_mm, height_mm)


class PanelView(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    pressed = pyqtSignal()
    double_clicked = pyqtSignal()
    pointed = pyqtSignal(object)  # a point of the picture, or None

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(110, 60)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.picture = Picture(self)
        self.marks = MarkItems(self.picture.view)
        self.framed = False  # as the one that the tools act on
        self.curve: Any = None  # made when first needed
        self._label = ""
        self._bar: Any = None
        self.scene().sigMouseMoved.connect(
            lambda position: self.pointed.emit(point_of(self.picture.view.mapSceneToView(position)))
        )

    def show_panel(self, panel: Panel, simulated: bool) -> None:
        """Only what has changed is drawn again."""
        before = self.picture.panel
        self.picture.show(panel, simulated)

        def changed(*names: str) -> bool:
            return before is None or any(getattr(before, name) != getattr(panel, name) for name in names)

        if changed("colour_map", "units", "abscissa"):
            self.picture.image.setColorMap(colour_map(panel.colour_map))
            self._place_bar(anew=True)
        if changed("levels"):
            self.picture.image.setLevels(panel.levels)
            self._bar.setLevels(panel.levels)
        if changed("title"):
            self.picture.title.setToolTip(plain_tip(explained(panel.title) or panel.title))
        if changed("marks"):
            self.marks.show(panel.marks)
        if changed("marks", "warning", "sights"):
            self.picture.view.update()
        if panel.abscissa or changed("abscissa"):
            self._show_curve(panel)

    def _place_bar(self, anew: bool = False) -> None:
        """Beside the picture or under it, whichever leaves the picture larger."""
        if (panel := self.picture.panel) is None:
            return
        aspect = panel.image.shape[1] / len(panel.image)
        height_px = self.height() - _TITLE_PX
        beside_px = min(self.width() - _BAR_BESIDE_PX, height_px * aspect)
        under = min(self.width(), (height_px - _BAR_UNDER_PX) * aspect) > beside_px
        if self._bar is None or self._bar.horizontal != under:
            if self._bar is not None:
                self.removeItem(self._bar)
                self._bar.deleteLater()
            self._bar = pg.ColorBarItem(
                interactive=False, width=10, colorMapMenu=False, orientation="h" if under else "v"
            )
            self._bar.axis.enableAutoSIPrefix(False)  # before it has a range, or it keeps a factor of 1000
            self._bar.axis.setStyle(maxTickLevel=1)
            if under:
                self._bar.setContentsMargins(12, 0, 12, 0)
            else:
                self._bar.axis.setWidth(46)
            self.addItem(self._bar, row=1 + under, col=int(not under))
            anew = True
        self._bar.setVisible(
            not panel.abscissa and panel.image.ndim == 2 and self.height() >= _LOWEST_WITH_BAR_PX
        )
        if not anew and self._bar_label(panel, under) == self._label:
            return
        self._label = self._bar_label(panel, under)
        self._bar.setColorMap(colour_map(panel.colour_map))
        self._bar.setLevels(panel.levels)
        side = "bottom" if under else "left"
        self._bar.setLabel(side, self._label)
        self._bar.getAxis(side).resizeEvent()  # which centres the label

    def _bar_label(self, panel: Panel, under: bool) -> str:
        """The longest form that fits."""
        room_px = (self.width() if under else self.height() - _TITLE_PX) - _BAR_ENDS_PX
        forms = panel.units, panel.unit, panel.unit.partition(" ")[0]
        return next((form for form in forms if self.fontMetrics().horizontalAdvance(form) < room_px), "")

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        if event is not None and hasattr(self, "_bar"):  # the base class resizes itself while it is built
            self._place_bar()

    def _show_curve(self, panel: Panel) -> None:
        self.picture.view.setVisible(not panel.abscissa)
        if panel.abscissa:
            self.curve = self.curve or self.addPlot(row=3, col=0, colspan=2, enableMenu=False)
            self.curve.getAxis("left").enableAutoSIPrefix(False)
            self.curve.plot(
                range(1, panel.image.size + 1), panel.image[0], symbol="o", symbolSize=4, clear=True
            )
            self.curve.setLogMode(y=True)
            self.curve.setLabels(bottom=panel.abscissa, left=panel.units)
        if self.curve:
            self.curve.setVisible(bool(panel.abscissa))

    def set_framed(self, framed: bool) -> None:
        if framed != self.framed:
            self.framed = framed
            self.viewport().update()

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        if (panel := self.picture.panel) and not panel.abscissa:
            draw_overlay(painter, panel, self.picture.view)
        if self.framed:
            painter.setPen(pg.mkPen(BLUE))
            painter.drawRect(self.sceneRect().adjusted(0.5, 0.5, -1, -1))

    def mousePressEvent(self, event: Any) -> None:
        self.pressed.emit()
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: Any) -> None:
        self.double_clicked.emit()

    def leaveEvent(self, event: QEvent | None) -> None:
        self.pointed.emit(None)
        super().leaveEvent(event)
