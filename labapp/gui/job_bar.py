"""A job's buttons, progress, outcome and command line."""

import shlex
import subprocess
import sys
from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QHBoxLayout, QLineEdit, QProgressBar, QPushButton, QVBoxLayout, QWidget

from labapp.gui.fields import button, plain_label, say
from labapp.gui.jobs import Job, Pace, log
from labapp.gui.theme import AMBER, RED
from labapp.jobs.time_lapse import WAITING
from labapp.units import duration_text
from labapp_recon.errors import CancelledError, message_of

_STOPPING = "Stopping…"


def command_line(*words: object, **options: object) -> str:
    """Quoted for this system's shell. An option that is None, False or empty is left out."""
    parts = ["labapp", *map(str, words)]
    for name, value in options.items():
        flag = "-o" if name == "output" else f"--{name.replace('_', '-')}"
        if value is not None and value is not False and value != "":
            parts += [flag] if value is True else [flag, str(value)]
    return subprocess.list2cmdline(parts) if sys.platform == "win32" else shlex.join(parts)


def _relabel(widget: QPushButton, text: str) -> None:
    shortcut = widget.shortcut()  # which a new text would clear
    widget.setText(text)
    widget.setShortcut(shortcut)


class JobBar(QWidget):
    """It stands at the foot of its tab, and a long message grows upwards, so the buttons never move."""

    def __init__(
        self, job: Job, verb: str, tip: str, start: Callable[[], None], pausable: bool = False
    ) -> None:
        super().__init__()
        self._job = job
        self._pace = Pace()
        self._stage = ""
        self._counted = ""
        self.start = button(verb, tip, start, "F5")
        self.pause = button("Pause", "Hold the job after this frame; press again to go on", self._pause, "F6")
        self.stop = button("Stop", "End the job. What is finished is kept", job.cancel, "F7")
        self.pause.setCheckable(True)
        self.start.setStyleSheet("QPushButton:enabled {background: #26733a; color: white; font-weight: bold}")
        self.pause.setStyleSheet(f"QPushButton:checked {{background: {AMBER}; color: black}}")
        self.stop.setStyleSheet(f"QPushButton:enabled {{color: {RED}}}")
        self.bar = QProgressBar()
        self.message = plain_label()
        self.message.setAlignment(Qt.AlignmentFlag.AlignBottom)
        self.command = QLineEdit()
        self.command.setReadOnly(True)
        self.command.setToolTip("The same job as a command, to copy into a script")
        buttons = self.buttons = QHBoxLayout()
        layout = QVBoxLayout(self)
        for widget in (self.start, self.pause, self.stop):
            widget.setMinimumWidth(
                max(self.fontMetrics().horizontalAdvance(_STOPPING) + 24, widget.sizeHint().width())
            )
            buttons.addWidget(widget)
        buttons.addWidget(self.bar, 1)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.message)
        layout.addLayout(buttons)
        layout.addWidget(self.command)
        self.pause.setVisible(pausable)
        job.started.connect(self._started)
        job.progressed.connect(self._progressed)
        job.stopping.connect(self._show_state)
        job.ended.connect(self._ended)
        self._reset()

    def show_command(self, command: str) -> None:
        self.command.setText(command)
        self.command.setCursorPosition(0)

    def tell(self, text: str, colour: str | None = None) -> None:
        say(self.message, text, colour)
        if text:
            (log.error if colour == RED else log.info)("%s", self.message.text())

    def fail(self, error: BaseException) -> None:
        self.tell(message_of(error), AMBER if isinstance(error, CancelledError) else RED)

    def _reset(self) -> None:
        self._stage = ""
        self._pace.forget()
        self.bar.setRange(0, 1)
        self.bar.reset()
        self._show_state()

    def _show_state(self) -> None:
        job = self._job
        stopping = job.running and not job.going_on
        paused = self.pause.isChecked() and job.going_on
        self.start.setEnabled(not job.running)
        self.pause.setEnabled(job.going_on)
        self.pause.setChecked(paused)
        self.stop.setEnabled(job.going_on)
        _relabel(self.pause, "Go on" if paused else "Pause")
        _relabel(self.stop, _STOPPING if stopping else "Stop")
        self.bar.setFormat(_STOPPING if stopping else f"PAUSED. {self._stage}" if paused else self._stage)

    def _pause(self) -> None:
        self._job.pause(self.pause.isChecked())
        self._pace.forget()
        self._show_state()

    def _started(self) -> None:
        self._reset()
        self.tell("")
        log.info("%s", self.command.text())

    def _progressed(self, stage: str, done: int, total: int) -> None:
        if not self._job.running:
            return
        if stage.endswith(WAITING):  # the bar stays with the run as a whole
            self._pace.forget()
            self._stage = f"{self._counted}. The next in {duration_text(total - done)}"
        else:
            left_s = self._pace.left_s(stage, done, total)
            self._counted = stage + (
                f": {done} of {total}" if total > 1 and not stage.startswith("Waiting") else ""
            )
            self._stage = self._counted + (f", {duration_text(left_s)} left" if left_s else "")
            self.bar.setRange(0, max(total, 1))
            self.bar.setValue(done)
        self._show_state()

    def _ended(self, outcome: object) -> None:
        self._reset()
        if isinstance(outcome, BaseException):
            self.fail(outcome)
