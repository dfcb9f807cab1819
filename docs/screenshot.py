"""Makes the README's picture: the real window, in mid-run on the simulated bench."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import QSettings
from PyQt6.QtWidgets import QApplication

from labapp.gui.main import open_window
from labapp.gui.theme import apply_theme


def wait(app: QApplication, condition: Callable[[], object]) -> None:
    while not condition():
        app.processEvents()
        time.sleep(0.01)


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    app = QApplication([])
    apply_theme(app)
    settings = QSettings(str(Path(folder, "window.ini")), QSettings.Format.IniFormat)
    settings.setValue("folder", "runs")
    window = open_window(settings)
    window.resize(1366, 768)
    tab = window.acquire
    tab.controls.start.click()
    wait(app, lambda: tab.level_curve.yData is not None and len(tab.level_curve.yData) >= 6)
    window.grab().save(str(Path(__file__).resolve().with_name("window.png")))
    tab.job.cancel()
    wait(app, lambda: not tab.job.running)
    window.close()
    settings.sync()
