"""What is drawn over a picture. Text and the scale bar stand on dark plates, so they read on any picture."""

from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QLineF, QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPolygonF, QTransform

from labapp.gui.pictures.marks import COLOURS
from labapp.gui.theme import AMBER, GREEN
from labapp.views.measuring import length_text, mark_label, scale_bar_mm
from labapp.views.panels import Mark, Panel, Sights

_PLATE = QColor(0, 0, 0, 210)
_TEXT_FLAGS = Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop | Qt.TextFlag.TextWordWrap
_MARGIN_PX = 5.0
_BAR_PX = 3.0
_SMALLEST_PX = 80.0  # of a picture that has room for labels and a scale bar


def draw_overlay(painter: QPainter, panel: Panel, view: Any) -> None:
    to_screen: QTransform = view.childGroup.sceneTransform()
    width_mm, height_mm = panel.size_mm
    pane = view.mapRectToScene(view.rect())
    visible = to_screen.mapRect(QRectF(-width_mm / 2, -height_mm / 2, width_mm, height_mm)) & pane
    painter.save()
    painter.setClipRect(pane, Qt.ClipOperation.IntersectClip)
    if panel.sights:
        _draw_sights(painter, panel.sights, to_screen, visible)
    if visible.width() > _SMALLEST_PX:
        for mark in panel.marks:
            _draw_mark(painter, mark, panel, to_screen, pane)
        if panel.spatial:
            _draw_scale_bar(painter, panel, visible, to_screen.m11())
    if panel.warning:
        _draw_warning(painter, panel.warning, visible, pane)
    painter.restore()


def _draw_warning(painter: QPainter, text: str, visible: QRectF, pane: QRectF) -> None:
    """In several lines, where one would be cut short."""
    corner = visible.topLeft() + QPointF(_MARGIN_PX, _MARGIN_PX)
    room = QRectF(corner, pane.bottomRight()).adjusted(0, 0, -8, 0)
    plate = painter.boundingRect(room, _TEXT_FLAGS, text).adjusted(0, 0, 8, 2)
    plate.moveTopLeft(corner)
    _write(painter, plate, text, QColor("black"), QColor(AMBER))


def _plate(painter: QPainter, text: str) -> QRectF:
    metrics = painter.fontMetrics()
    return QRectF(0, 0, metrics.horizontalAdvance(text) + 8, metrics.height() + 2)


def _write(painter: QPainter, plate: QRectF, text: str, colour: QColor, ground: QColor = _PLATE) -> None:
    painter.fillRect(plate, ground)
    painter.setPen(colour)
    painter.drawText(plate.adjusted(0, 1, 0, 0), _TEXT_FLAGS, text)


def _draw_scale_bar(painter: QPainter, panel: Panel, visible: QRectF, px_per_mm: float) -> None:
    length_mm = scale_bar_mm(visible.width() / px_per_mm)
    length_px = length_mm * px_per_mm
    text = length_text(length_mm, panel)
    plate = _plate(painter, text).adjusted(0, 0, 0, 2 * _BAR_PX)
    plate.setWidth(max(plate.width(), length_px + 8))
    plate.moveBottomRight(visible.bottomRight() - QPointF(_MARGIN_PX, _MARGIN_PX))
    _write(painter, plate, text, QColor("white"))
    bar = QRectF(plate.center().x() - length_px / 2, plate.bottom() - 2 * _BAR_PX, length_px, _BAR_PX)
    painter.fillRect(bar, QColor("white"))


def _draw_mark(painter: QPainter, mark: Mark, panel: Panel, to_screen: QTransform, pane: QRectF) -> None:
    start, end = (to_screen.map(QPointF(*point)) for point in (mark.start_mm, mark.end_mm))
    colour = QColor(COLOURS[mark.kind])
    if mark.kind == "line":
        colour.setAlpha(70)
        band = pg.mkPen(colour, width=mark.width_px * panel.pitch_m * 1e3 * to_screen.m11())
        band.setCapStyle(Qt.PenCapStyle.FlatCap)
        band.setCosmetic(False)
        painter.setPen(band)
        painter.drawLine(QLineF(start, end))
        return
    label = mark_label(mark, panel)
    plate = _plate(painter, label)
    box = QRectF(start, end).normalized()
    plate.moveCenter(box.center())
    plate.moveBottom((box.center().y() if mark.is_line else box.top()) - 3)
    if plate.top() < pane.top():
        plate.moveTop(box.bottom() + 3)
    _write(painter, plate, label, colour)


def _draw_sights(painter: QPainter, sights: Sights, to_screen: QTransform, visible: QRectF) -> None:
    if sights.saturated_mm:
        painter.setPen(pg.mkPen("red", width=4))
        painter.drawPoints(to_screen.map(QPolygonF([QPointF(*point) for point in sights.saturated_mm])))
    if sights.crosshair:
        centre = to_screen.map(QPointF())
        painter.setPen(pg.mkPen("cyan"))
        painter.drawLine(QLineF(visible.left(), centre.y(), visible.right(), centre.y()))
        painter.drawLine(QLineF(centre.x(), visible.top(), centre.x(), visible.bottom()))
    if sights.beam_centre_mm:
        centre = to_screen.map(QPointF(*sights.beam_centre_mm))
        for pen in (pg.mkPen("black", width=4), pg.mkPen(GREEN, width=2)):
            painter.setPen(pen)
            painter.drawEllipse(centre, 7, 7)
            painter.drawPoint(centre)
