"""The bench's questions in the window: prompts for the operator, and the offer of stand-ins."""

import math
from concurrent.futures import Future

from PyQt6.QtCore import QEventLoop, QObject, Qt, QThread, pyqtSignal
from PyQt6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QMessageBox, QVBoxLayout, QWidget

from labapp.bench.answers import parse_answer
from labapp.bench_file import BenchConfig
from labapp.gui.fields import plain_label
from labapp.gui.jobs import log
from labapp.gui.wording import in_window_words
from labapp_drivers.errors import ConnectError
from labapp_drivers.operator import Prompt
from labapp_recon.errors import CancelledError, LabError

_MOST_TOLD_FAILURES = 2  # more would push the buttons off a low screen, as a message box does not scroll


class PromptDialog(QDialog):
    def __init__(self, parent: QWidget | None, prompt: Prompt, wants_number: bool) -> None:
        super().__init__(parent)
        self.setWindowTitle("At the bench")
        self.setMinimumWidth(380)
        self._prompt, self._wants_number = prompt, wants_number
        self.number = math.nan
        self.entry = QLineEdit()
        self.problem = plain_label("")
        buttons = QDialogButtonBox()
        buttons.addButton("Done", QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.addButton("Stop", QDialogButtonBox.ButtonRole.RejectRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        for widget in (plain_label(prompt.text), self.entry, self.problem, buttons):
            layout.addWidget(widget)
        self.entry.setVisible(wants_number)
        self.problem.hide()

    def accept(self) -> None:
        try:
            if self._wants_number:
                self.number = parse_answer(self.entry.text(), self._prompt)
        except LabError as error:
            self.problem.setText(str(error))
            self.problem.show()
            self.resize(self.width(), self.heightForWidth(self.width()))
        else:
            super().accept()


class DialogOperator(QObject):
    """Made on the window's thread; asked from any thread, which waits for the answer."""

    _asked = pyqtSignal(object, bool, object)

    def __init__(self, window: QWidget | None = None) -> None:
        super().__init__(window)
        self._window = window
        self._waiting: set[Future[float | None]] = set()
        self.dialog: PromptDialog | None = None
        self._asked.connect(self._show)

    def confirm(self, prompt: Prompt) -> None:
        self._ask(prompt, wants_number=False)

    def read_number(self, prompt: Prompt) -> float:
        return self._ask(prompt, wants_number=True)

    def cancel(self) -> None:
        """Release whoever is waiting, even if the prompt is not on the screen yet."""
        for answer in list(self._waiting):
            self._reply(answer, None)
        if self.dialog is not None:
            self.dialog.reject()

    def _ask(self, prompt: Prompt, wants_number: bool) -> float:
        answer: Future[float | None] = Future()
        self._waiting.add(answer)
        self._asked.emit(prompt, wants_number, answer)
        if QThread.currentThread() is self.thread():
            loop = QEventLoop()
            answer.add_done_callback(lambda _answer: loop.quit())
            loop.exec()
        number = answer.result()
        if number is None:
            raise CancelledError
        return number

    def _show(self, prompt: Prompt, wants_number: bool, answer: Future[float | None]) -> None:
        if answer.done():
            return
        dialog = self.dialog = PromptDialog(self._window, prompt, wants_number)

        def finish(accepted: int) -> None:
            self.dialog = None
            dialog.deleteLater()
            self._reply(answer, dialog.number if accepted else None)

        dialog.finished.connect(finish)
        dialog.open()

    def _reply(self, answer: Future[float | None], number: float | None) -> None:
        if answer in self._waiting:
            self._waiting.remove(answer)
            answer.set_result(number)


def warn(parent: QWidget | None, title: str, text: str) -> QMessageBox:
    """Logs the text, and returns a box to show."""
    log.warning("%s", text)
    box = QMessageBox(QMessageBox.Icon.Warning, title, in_window_words(text), parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box


def offer_stand_ins(parent: QWidget | None, config: BenchConfig, error: ConnectError) -> BenchConfig | None:
    """The bench with the failed devices simulated, if the operator says so. Enter and Escape say no."""
    box = QMessageBox(QMessageBox.Icon.Warning, "Not connected", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    failures = (f"{failure.device}: {failure.cause}\n{failure.advice}".strip() for failure in error.failures)
    closing = (
        "You can go on with simulated stand-ins. What is recorded is then no measurement, and is marked so."
    )
    story = in_window_words("\n\n".join(failures))
    if len(error.failures) > _MOST_TOLD_FAILURES:
        box.setDetailedText(story)
        story = "“Show Details” says why, and what to try."
    box.setText(f"These devices did not connect: {', '.join(error.devices)}.\n\n{story}\n\n{closing}")
    simulate = box.addButton(f"Simulate {', '.join(error.devices)}", QMessageBox.ButtonRole.AcceptRole)
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.exec()
    accepted = box.clickedButton() is simulate
    box.deleteLater()
    return config.with_simulated(error.devices) if accepted else None
