import pytest
from PyQt6.QtCore import QEvent, QSettings, Qt
from PyQt6.QtWidgets import QDialog

from labapp.gui.main import open_window
from labapp.gui.theme import apply_theme
from tests.calibration.test_wizard import Hands


class Operator:
    """Works the real widgets."""

    def __init__(self, qtbot, window, monkeypatch):
        self.qtbot, self.window, self._monkeypatch = qtbot, window, monkeypatch

    def go(self, tab):
        self.window.tabs.setCurrentWidget(tab)
        return tab

    def click(self, widget):
        assert widget.isEnabled() and widget.isVisible()
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton)

    def type(self, widget, text):
        widget.selectAll()
        self.qtbot.keyClick(widget, Qt.Key.Key_Delete)
        self.qtbot.keyClicks(widget, str(text))
        self.qtbot.keyClick(widget, Qt.Key.Key_Return if widget.window() is self.window else Qt.Key.Key_Tab)

    def will_pick(self, path):
        for name in ("getOpenFileName", "getSaveFileName"):
            self._monkeypatch.setattr(f"PyQt6.QtWidgets.QFileDialog.{name}", lambda *_: (str(path), ""))

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)

    def run(self, tab, button=None):
        self.click(button or tab.controls.start)
        self.wait(lambda: not tab.job.running)
        return tab.controls.message.text()

    def calibrate(self):
        """Every step, and Save. Returns the wizard."""
        tab = self.go(self.window.bench)
        self.click(tab.calibrate)
        self.wait(lambda: tab.wizard and tab.wizard.isVisible())
        hands = Hands(self.qtbot, tab.wizard)
        for _step in tab.wizard.pages[1:-1]:
            hands.click("Next")
            hands.click("Measure")
        hands.click("Next")
        hands.click("Save")
        self.wait(lambda: self.window.workspace.calibration_path == tab.wizard.saved_path)
        return tab.wizard


@pytest.fixture
def settings(tmp_path):
    settings = QSettings(str(tmp_path / "window.ini"), QSettings.Format.IniFormat)
    settings.setValue("folder", str(tmp_path / "runs"))
    return settings


@pytest.fixture
def user(qapp, qtbot, settings, monkeypatch):
    if not qapp.styleSheet():  # it restyles every window that earlier tests have left
        apply_theme(qapp)
    window = open_window(settings)
    operator = Operator(qtbot, window, monkeypatch)
    yield operator
    for job in window.running_jobs:
        job.cancel()
    operator.wait(lambda: not window.running_jobs)
    window.review.loading.cancel()
    operator.wait(lambda: not window.review.loading.busy)
    for dialog in window.findChildren(QDialog):  # one that kept the focus would signal as it is collected
        dialog.hide()
    window.close()
    window.wait_for_short_work()
    window.deleteLater()  # the collector would strip pyqtgraph's items while Qt still lays them out
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def small_user(user, small):
    user.type(user.go(user.window.bench).bench.entry, small.bench)
    user.window.acquire.rest.setValue(0)
    return user
