"""Makes the manual's pictures: the window's from the real window, and the tutorial's by its own commands.

`window` or `tutorial` as an argument makes only those. The window shows its rates, so use an idle computer.
"""

import contextlib
import math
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

from labapp.bench import control
from labapp.gui.main import open_window
from labapp.gui.theme import apply_theme
from labapp.views.panels import Mark

DOCS = Path(__file__).resolve().parent
_MARKS = (("line", "Profile", (150, 10), (150, 246)), ("oval", "Region 1", (34, 116), (124, 180)))


def wait(app: QApplication, condition: Callable[[], object]) -> None:
    while not condition():
        app.processEvents()
        time.sleep(0.01)


def photograph_the_window() -> None:
    control._SLIDE_S = math.inf  # the first object stays, which is of cells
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
    wait(app, lambda: time.monotonic() > settled_s)
    window.grab().save("window.png")
    tab.job.cancel()
    wait(app, lambda: not tab.job.running)
    window.close()
    window.wait_for_short_work()
    settings.sync()


def follow_the_tutorial() -> None:
    for line in re.findall(r"^labapp .*", (DOCS / "tutorial.md").read_text("utf-8"), re.MULTILINE):
        subprocess.run([sys.executable, "-m", *shlex.split(line)], check=True)


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    makers = {"window": photograph_the_window, "tutorial": follow_the_tutorial}
    for name in sys.argv[1:] or makers:
        makers[name]()
    for picture in Path().glob("*.png"):
        Image.open(picture).convert("RGB").save(DOCS / picture.name, optimize=True)
