"""Lines and regions that can be dragged on a picture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QObject, QSignalBlocker, pyqtSignal

from labapp.gui.theme import AMBER, BLUE, GREEN
from labapp.views.panels import Mark

COLOURS = {"line": BLUE, "ruler": AMBER, "box": GREEN, "oval": GREEN, "background": "#d2a8ff", "crop": AMBER}
_CORNERS = ((0, 0), (1, 1))


class _Oval(pg.EllipseROI):  # type: ignore[misc]
    def _addHandles(self) -> None:
        """Its own would turn it."""


class MarkItems(QObject):
    """Those of one picture."""

    moved = pyqtSignal(object)
    removed = pyqtSignal(str)

    def __init__(self, view: Any) -> None:
        super().__init__(view)
        self._view = view
        self.items: dict[str, Any] = {}
        self._shown: dict[str, Mark] = {}

    def show(self, marks: Sequence[Mark]) -> None:
        wanted = {mark.name: mark for mark in marks}
        for name, mark in self._shown.items():
            if name not in wanted or wanted[name].kind != mark.kind:
                self._view.removeItem(self.items[name])
                self.items.pop(name).deleteLater()  # left to the collector, it could die on any thread
        for name, mark in wanted.items():
            if name not in self.items:
                self.items[name] = self._new_item(mark)
            elif mark == self._shown[name]:
                continue
            self._place(self.items[name], mark)
        self._shown = wanted

    def set_passive(self, passive: bool) -> None:
        """While a mark is drawn, a drag that begins on another must not move that."""
        for item in self.items.values():
            item.translatable = not passive
            item.setEnabled(not passive)
            for handle in item.getHandles():
                handle.setVisible(not passive)

    def _new_item(self, mark: Mark) -> Any:
        options = {"pen": pg.mkPen(COLOURS[mark.kind], width=2), "removable": True, "rotatable": False}
        if not mark.is_line:
            item = (_Oval if mark.kind == "oval" else pg.ROI)((0, 0), (1, 1), **options)
            for corner, opposite in (_CORNERS, _CORNERS[::-1]):
                item.addScaleHandle(corner, opposite)
        else:
            item = pg.LineSegmentROI(_CORNERS, **options)
        item.setZValue(10)
        item.sigRegionChanged.connect(lambda: self._dragged(mark.name))
        item.sigRemoveRequested.connect(lambda: self.removed.emit(mark.name))
        self._view.addItem(item, ignoreBounds=True)
        return item

    @staticmethod
    def _place(item: Any, mark: Mark) -> None:
        with QSignalBlocker(item):
            if not mark.is_line:
                item.setPos(np.minimum(mark.start_mm, mark.end_mm))
                item.setSize(abs(np.subtract(mark.end_mm, mark.start_mm)).clip(1e-9))
                return
            item.setPos((0, 0))
            for handle, point in zip(item.getHandles(), (mark.start_mm, mark.end_mm), strict=True):
                item.movePoint(handle, point)

    def _dragged(self, name: str) -> None:
        item = self.items[name]
        mark = self._shown[name]
        if not mark.is_line:
            start, end = item.pos(), item.pos() + item.size()
        else:
            start, end = (item.mapToParent(handle.pos()) for handle in item.getHandles())
        self._shown[name] = replace(mark, start_mm=(start.x(), start.y()), end_mm=(end.x(), end.y()))
        self.moved.emit(self._shown[name])
