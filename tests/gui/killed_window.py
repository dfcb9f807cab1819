"""A program: it queues three plans in the window, starts them, and dies without a word in the second."""

import os
import signal
import sys
from pathlib import Path

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from labapp.gui.main import open_window
from labapp.storage.recorder import Recorder


def click(widget):
    assert widget.isEnabled() and widget.isVisible()
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def type_in(widget, text):
    widget.selectAll()
    QTest.keyClicks(widget, f"{text}\r")


def add_or_die(recorder, *arguments):
    if recorder.frames_done == 4:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))  # on Windows, that is a kill
    add(recorder, *arguments)


if __name__ == "__main__":
    add = Recorder.add
    Recorder.add = add_or_die
    app = QApplication([])
    settings = QSettings(str(Path(sys.argv[1], "window.ini")), QSettings.Format.IniFormat)
    settings.setValue("folder", str(Path(sys.argv[1], "runs")))
    window = open_window(settings, Path(sys.argv[2]))
    form = window.acquire.form
    for sample, count, photons in zip("abc", (2, 10, 3), (30, 100, 300), strict=True):
        window.tabs.setCurrentWidget(window.acquire)
        type_in(form.sample, sample)
        type_in(form.count, count)
        type_in(form.photons, photons)
        click(window.acquire.add_to_queue)
        window.tabs.setCurrentWidget(window.queue)
        window.queue.method.setCurrentText("gerchberg-saxton")
    while not window.queue.total.text().startswith("15 frames"):
        QTest.qWait(20)
    print(window.queue.total.text(), flush=True)
    window.queue.job.ended.connect(lambda outcome: print(repr(outcome), file=sys.stderr) or app.exit(1))
    click(window.queue.controls.start)
    sys.exit(app.exec())
