"""The mouse on a picture. Places are (row, column)."""

import numpy as np
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

_LEFT = Qt.MouseButton.LeftButton
_PAUSE_MS = 15  # pyqtgraph passes over moves that come sooner


def on_screen(view, place):
    QApplication.processEvents()
    return view.mapFromScene(view.picture.view.mapViewToScene(QPointF(*view.picture.panel.point_at(*place))))


def move(view, place):
    QTest.qWait(_PAUSE_MS)
    QTest.mouseMove(view.viewport(), on_screen(view, place))


def press(grid, action):
    QTest.mouseClick(grid.tools.button(action), _LEFT)


def drag(grid, name, start, end, tool=None):
    view = grid.views[name]
    if tool:
        press(grid, grid.tools.draw[tool])
    move(view, start)
    QTest.mousePress(view.viewport(), _LEFT, pos=on_screen(view, start))
    for place in np.linspace(start, end, 3)[1:]:
        move(view, place)
    QTest.mouseRelease(view.viewport(), _LEFT, pos=on_screen(view, end))


def scroll(view, place, notches):
    at = QPointF(on_screen(view, place))
    nothing = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(view.viewport(), QWheelEvent(at, at, QPoint(), QPoint(0, 120 * notches), *nothing))


def save_figure(user, grid, path, form, width_mm=86):
    """Returns the dialog's message."""
    press(grid, grid.tools.figure)
    dialog = grid.figure_dialog
    dialog.format.setCurrentText(form)
    dialog.width_mm.setValue(width_mm)
    user.will_pick(path)
    message = user.run(dialog)
    user.wait(lambda: not dialog.previewing.busy)
    dialog.reject()
    return message
