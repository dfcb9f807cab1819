"""Make safe, and the bench's true state, in the window and in every dialog."""

from itertools import filterfalse

from PyQt6 import sip
from PyQt6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QDialog, QHBoxLayout, QWidget

from labapp.bench.status import BenchStatus
from labapp.gui.fields import button, plain_label, say
from labapp.gui.theme import AMBER, RED
from labapp.gui.workspace import Workspace

_KEY_EVENTS = (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress)
_APPEARING_EVENTS = (QEvent.Type.Polish, QEvent.Type.Show)


class SafetyStrip(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.state = plain_label()
        self.button = button(
            "Make safe", "Cut the EM gain, close the shutter and stop the bench (Esc)", workspace.make_safe
        )
        self.button.setStyleSheet("background: #b3261e; color: white; font-weight: bold; padding: 5px 18px")
        self.button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(8, 4, 8, 0)
        layout.addWidget(self.state, 1)
        layout.addWidget(self.button)
        workspace.status_changed.connect(self._show)
        self._show(workspace.status)

    def _show(self, status: BenchStatus) -> None:
        has_gain = status.em_gain is not None and status.em_gain > 1
        say(self.state, str(status), RED if status.fault else AMBER if has_gain else None)


class SafetyEverywhere(QObject):
    """A modal dialog shuts out its window's buttons and shortcuts, so this sees the events before it does."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._strips: list[SafetyStrip] = []  # or those in Qt's own dialogs would be collected, and go dead
        self._pressed = QTimer(self)  # one press passes here many times, on its way from widget to widget
        self._pressed.setSingleShot(True)
        # The system's own dialogs keep their keys to themselves, and have no room for the button.
        QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
        self._app = QCoreApplication.instance()
        assert self._app is not None
        self._app.installEventFilter(self)

    def remove(self) -> None:
        assert self._app is not None
        self._app.removeEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        kind = event.type() if event else None
        if kind in _KEY_EVENTS and isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:
            if not self._pressed.isActive():
                self._pressed.start(0)
                self._workspace.make_safe()
        elif kind in _APPEARING_EVENTS and isinstance(watched, QDialog):
            layout = watched.layout()
            if layout is not None and layout.menuBar() is None:
                strip = SafetyStrip(self._workspace)
                layout.setMenuBar(strip)
                self._strips = [strip, *filterfalse(sip.isdeleted, self._strips)]
        return False
