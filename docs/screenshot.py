"""Makes the manual's pictures: the tutorial's by its own commands, and the window's from the real window."""

import contextlib
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PIL import Image
from PyQt6.QtCore import QSettings
from PyQt6.QtWidgets import QApplication

from labapp.gui.main import open_window
from labapp.gui.theme import apply_theme
from labapp.views.panels import Mark

DOCS = Path(__file__).resolve().parent
_MARKS = (("line", "Profile", (150, 10), (150, 246)), ("oval", "Region 1", (40, 30), (110, 110)))


def wait(app: QApplication, condition: Callable[[], object]) -> None:
    while not condition():
        app.processEvents()
        time.sleep(0.01)


def photograph_the_window() -> None:
    app = QApplication([])
    apply_theme(app)
    settings = QSettings(str(Path("window.ini").resolve()), QSettings.Format.IniFormat)
    settings.setValue("folder", "runs")
    window = open_window(settings)
    window.resize(1366, 768)
    tab = window.live
    window.tabs.setCurrentWidget(tab)
    tab.controls.start.click()
    wait(app, lambda: "reconstruction" in tab.grid.views)
    panel = tab.grid.shown["reconstruction"]
    for kind, name, start, end in _MARKS:
        tab.grid.put_mark(Mark(kind, name, panel.field, panel.point_at(*start), panel.point_at(*end)))
    tab.grid.choose("reconstruction")
    settled_s = time.monotonic() + 8  # for the rates to steady
    wait(app, lambda: time.monotonic() > settled_s and not tab.grid.shown["reconstruction"].warning)
    window.grab().save("window.png")
    tab.job.cancel()
    wait(app, lambda: not tab.job.running)
    window.close()
    settings.sync()


def follow_the_tutorial() -> None:
    for line in re.findall(r"^labapp .*", (DOCS / "tutorial.md").read_text("utf-8"), re.MULTILINE):
        subprocess.run([sys.executable, "-m", *shlex.split(line)], check=True)


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    photograph_the_window()
    follow_the_tutorial()
    for picture in Path().glob("*.png"):
        Image.open(picture).convert("RGB").save(DOCS / picture.name, optimize=True)
