"""Gets a frame's pictures away from the window's thread: the frame at once, then each as it improves."""

from dataclasses import replace
from pathlib import Path

from PyQt6.QtCore import QTimer, pyqtSignal
from PyQt6.QtWidgets import QHBoxLayout, QProgressBar, QWidget

from labapp.gui.fields import button
from labapp.gui.jobs import Latest
from labapp.views.review import Choices, Review, review
from labapp_recon.errors import CancelledError

_PATIENCE_MS = 400  # a quicker picture replaces the last frame's directly, so a series does not flicker


class ReviewLoader(QWidget):
    """Its widget is the progress, with Stop."""

    loaded = pyqtSignal(object)  # a `Review`, finished or not, or the error

    def __init__(self) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.stop = button("Stop", "Stop working on this frame, and keep the picture so far", self.cancel)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 1)
        layout.addWidget(self.stop)
        self._reading = Latest(self._frame_read, self)  # it need not wait for a method that is slow to stop
        self._solving = Latest(self._solved, self)
        self._working = False
        self._so_far: Review | None = None
        self._patience = QTimer(self)
        self._patience.setSingleShot(True)
        self._patience.timeout.connect(self._show_so_far)
        self._rest()

    @property
    def busy(self) -> bool:
        return self._working or self._reading.busy or self._solving.busy

    def load(self, path: Path, index: int, choices: Choices, at_once: bool) -> None:
        """With no `choices` it only reads."""
        self._working = True
        self._so_far = None
        if at_once:
            self._patience.stop()
        elif not self._patience.isActive():
            self._patience.start(_PATIENCE_MS)
        self._show_progress("Reading", 0, 0)
        self.setEnabled(True)
        tell = self._solving.show_early
        self._reading.ask(lambda: replace(review(path, index), finished=False) if choices else None)
        self._solving.ask(lambda: review(path, index, choices, tell, lambda *report: tell(report)))

    def cancel(self) -> None:
        if self._working:
            self._solving.ask(lambda: None)
            self._rest()
            self._show_so_far()
            self.loaded.emit(CancelledError())

    def _rest(self) -> None:
        self._working = False
        self._patience.stop()
        self.setEnabled(False)
        self._show_progress("Idle", 0, 0)

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self.bar.setFormat(stage + ": %p %" * (total > 1))
        self.bar.setRange(0, max(total, 1))
        self.bar.setValue(done)

    def _frame_read(self, outcome: Review | Exception | None) -> None:
        if isinstance(outcome, Review) and self._working and self._so_far is None:
            self._improved(outcome)

    def _solved(self, outcome: Review | Exception | tuple[str, int, int] | None) -> None:
        if isinstance(outcome, tuple):
            self._show_progress(*outcome)
        elif isinstance(outcome, Review) and not outcome.finished:
            self._improved(outcome)
        elif outcome is not None:
            self._rest()
            self.loaded.emit(outcome)

    def _improved(self, found: Review) -> None:
        self._so_far = found
        if not self._patience.isActive():
            self._show_so_far()

    def _show_so_far(self) -> None:
        if self._so_far:
            self.loaded.emit(self._so_far)
