"""A program: it opens the window, starts the named job, and gets SIGTERM in the middle of it.

It prints the gain and the shutter at that moment, and again as each device is closed.
"""

import signal
import sys
import threading
from pathlib import Path

from PyQt6.QtCore import QSettings, QTimer
from PyQt6.QtWidgets import QApplication

from labapp.gui.main import open_window, run_to_the_end
from labapp_drivers.guard import Guard


def scene():
    connections = window.workspace.holder.connections
    return connections and connections.simulator.scene


def is_lit():
    return scene() and scene().em_gain_setting > 1 and scene().beam_open


def live():
    window.live.method.setCurrentText("approximant")
    window.live.controls.start.click()
    yield is_lit


def acquire():
    window.acquire.method.setCurrentText("approximant")
    window.acquire.form.repeats.setValue(500)
    window.acquire.controls.start.click()
    yield lambda: window.acquire.grid.views and is_lit()


def check():
    connect = Guard.__init__
    Guard.__init__ = lambda *arguments: (connect(*arguments), threading.Event().wait(0.3))[0]
    window.bench.controls.start.click()
    yield lambda: window.workspace.status.devices


def calibrate():
    window.bench.calibrate.click()
    wizard = window.bench.wizard
    yield lambda: not wizard.busy
    wizard.worker.session.show_frame = lambda frame: wizard.worker.rest(60 if is_lit() else 0)
    wizard.next_button.click()
    wizard.run_button.click()
    yield is_lit


def train():
    yield from live()
    window.train.form.loss.setCurrentText("npcc")
    window.train.form.fine_tune.setChecked(False)
    window.train.controls.start.click()
    yield lambda: window.train.job.running and is_lit()


def review():
    yield from live()
    window.open(Path(sys.argv[4]))
    yield lambda: window.review.shown
    window.review.methods.first.setCurrentText("poisson-tv")
    window.review.controls.start.click()
    yield lambda: window.review.job.running and is_lit()


def tell(event, seen):
    print(event, seen.em_gain_setting > 1, seen.beam_open, flush=True)


def advance():
    global awaited
    if awaited() and not (awaited := next(steps, None)):
        timer.stop()
        seen = scene()
        close = Guard.close
        Guard.close = lambda guard: (tell("closing", seen), close(guard))
        tell("signal", seen)
        signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    app = QApplication([])
    settings = QSettings(str(Path(sys.argv[2], "window.ini")), QSettings.Format.IniFormat)
    settings.setValue("folder", sys.argv[2])
    window = open_window(settings, Path(sys.argv[3]))
    steps = globals()[sys.argv[1]]()
    awaited = next(steps)
    timer = QTimer()
    timer.timeout.connect(advance)
    timer.start(20)
    sys.exit(run_to_the_end(app, window))
