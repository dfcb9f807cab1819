"""Make safe, and the bench's true state, in the window and in every dialog."""

from itertools import filterfalse

from PyQt6 import sip
from PyQt6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QApplication, QDialog, QHBoxLayout, QWidget

from labapp.bench.status import BenchStatus
from labapp.gui.bench_dialogs import PromptDialog
from labapp.gui.fields import button, plain_label, say
from labapp.gui.theme import AMBER, RED
from labapp.gui.workspace import Workspace

_KEY_EVENTS = (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress)
_SAFETY_KEYS = (Qt.Key.Key_F12, Qt.Key.Key_Escape)
_APPEARING_EVENTS = (QEvent.Type.Polish, QEvent.Type.Show)


class SafetyStrip(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.state = plain_label()
        self.button = button(
            "Make safe (F12)",
            "Cut the EM gain, close the shutter and stop the bench (F12, or Esc)",
            workspace.make_safe,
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

    def _only_closes(self, watched: QObject | None, escape: QKeyEvent) -> bool:
        """Whoever backs out of a menu, or of a dialog beside a recording, does not mean to end the run."""
        if escape.isAutoRepeat() or QApplication.activePopupWidget():
            return True
        window = watched.window() if isinstance(watched, QWidget) else QApplication.activeWindow()
        is_aside = isinstance(window, QDialog) and not isinstance(window, PromptDialog)
        return is_aside and self._workspace.is_recording

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """Every event of the application passes here, so the cheapest tests come first."""
        if isinstance(event, QKeyEvent) and event.type() in _KEY_EVENTS and event.key() in _SAFETY_KEYS:
            if not self._pressed.isActive():
                self._pressed.start(0)
                if not (event.key() == Qt.Key.Key_Escape and self._only_closes(watched, event)):
                    self._workspace.make_safe()
        elif isinstance(watched, QDialog) and event and event.type() in _APPEARING_EVENTS:
            layout = watched.layout()
            if layout is not None and layout.menuBar() is None:
                strip = SafetyStrip(self._workspace)
                layout.setMenuBar(strip)
                self._strips = [strip, *filterfalse(sip.isdeleted, self._strips)]
        return False
