"""The main window: the tabs, and what stays in sight whichever is open."""

import logging
import time
from pathlib import Path

from PyQt6.QtCore import QSettings, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PyQt6.QtWidgets import (
    QApplication,
    QDialog,
    QDockWidget,
    QHBoxLayout,
    QMainWindow,
    QMenu,
    QMenuBar,
    QMessageBox,
    QPlainTextEdit,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from labapp.gui.acquire.tab import AcquireTab
from labapp.gui.bench.tab import BenchTab
from labapp.gui.fields import plain_label
from labapp.gui.help import help_menu
from labapp.gui.jobs import Job, Latest, log
from labapp.gui.live.tab import LiveTab
from labapp.gui.offers import OfferBar
from labapp.gui.queue.tab import QueueTab
from labapp.gui.review.tab import ReviewTab
from labapp.gui.safety import SafetyEverywhere, SafetyStrip
from labapp.gui.theme import AMBER
from labapp.gui.train.tab import TrainTab
from labapp.gui.workspace import Workspace
from labapp_recon.precision import device_name

_PATIENCE_S = 30.0  # for jobs to stop when the window must end


class _ToWindow(logging.Handler):
    def __init__(self, window: MainWindow) -> None:
        super().__init__()
        self._window = window
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        self._window.logged.emit(self.format(record))


class MainWindow(QMainWindow):
    logged = pyqtSignal(str)

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self.resize(1340, 700)
        self.setAcceptDrops(True)
        workspace = self.workspace = Workspace(self, settings)
        self.bench = BenchTab(workspace, self._show_manual_controls)
        self.live = LiveTab(workspace)
        self.queue = QueueTab(workspace)
        self.acquire = AcquireTab(workspace, self.queue.add)
        self.train = TrainTab(workspace)
        self.review = ReviewTab(workspace)
        pages = {
            "Bench": self.bench,
            "Live": self.live,
            "Acquire": self.acquire,
            "Queue": self.queue,
            "Train": self.train,
            "Review": self.review,
        }
        self.tabs = QTabWidget()
        for number, (name, page) in enumerate(pages.items(), start=1):
            self.tabs.setTabToolTip(self.tabs.addTab(page, name), f"Ctrl+{number}")
            QShortcut(QKeySequence(f"Ctrl+{number}"), self).activated.connect(
                lambda page=page: self.tabs.setCurrentWidget(page)
            )
        self.offers = OfferBar(workspace, [self.queue.offer, self.acquire.offer, self.bench.offer])
        self.tabs.setCornerWidget(self.offers)
        self.banner = plain_label()
        self._strip = SafetyStrip(workspace)
        self.interlock = self._strip.state
        self.make_safe = self._strip.button
        self._safety = SafetyEverywhere(workspace)
        self._lay_out()
        self._give_up_s: float | None = None  # once the window is ending
        self._ending = QTimer(self)
        self._ending.timeout.connect(self._go_on_ending)
        self.live.state_read.connect(self.bench.show_state)
        self.queue.review_wanted.connect(self.open)
        workspace.tab_wanted.connect(self.tabs.setCurrentWidget)
        workspace.bench_changed.connect(self._bench_changed)
        self._bench_changed()
        self.tabs.setCurrentWidget(pages.get(settings.value("tab"), self.live))
        if settings.contains("geometry"):
            self.restoreGeometry(settings.value("geometry"))
            self.restoreState(settings.value("layout"))

    def _lay_out(self) -> None:
        centre = QWidget()
        top = QHBoxLayout()
        self.banner.setWordWrap(False)
        top.addWidget(self.banner)
        top.addWidget(self._strip, 1)
        layout = QVBoxLayout(centre)
        layout.setContentsMargins(6, 4, 6, 4)
        layout.addLayout(top)
        layout.addWidget(self.tabs, 1)
        self.setCentralWidget(centre)
        self.log_panel = QPlainTextEdit()
        dock = QDockWidget("Log")
        self.log_panel.setReadOnly(True)
        self.log_panel.setMaximumBlockCount(2000)
        self.logged.connect(self.log_panel.appendPlainText)
        self._handler = _ToWindow(self)
        log.addHandler(self._handler)
        log.setLevel(logging.INFO)
        dock.setObjectName("log")
        dock.setWidget(self.log_panel)
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, dock)
        dock.hide()
        bar = QMenuBar()
        file_menu = QMenu("&File", self)
        view_menu = QMenu("&View", self)
        self.recent = QMenu("Open &recent", self)
        file_menu.addAction("&Open…", QKeySequence("Ctrl+O"), self._choose)
        file_menu.addMenu(self.recent)
        file_menu.addAction("&Quit", QKeySequence("Ctrl+Q"), self.close)
        view_menu.addAction("&Log", QKeySequence("Ctrl+L"), lambda: dock.setVisible(not dock.isVisible()))
        self.recent.aboutToShow.connect(self._list_recent)
        bar.addMenu(file_menu)
        bar.addMenu(view_menu)
        bar.addMenu(help_menu(self))
        self.compute = plain_label(f"Computing on: {device_name()}  ")
        self.compute.setWordWrap(False)
        bar.setCornerWidget(self.compute)
        self.setMenuBar(bar)

    def open(self, path: Path) -> None:
        self.tabs.setCurrentWidget(self.review)
        self.review.open(path)

    def _choose(self) -> None:
        self.tabs.setCurrentWidget(self.review)
        self.review.choose()

    def _list_recent(self) -> None:
        self.recent.clear()
        for path in self.workspace.remembered("recent"):
            self.recent.addAction(str(path).replace("&", "&&"), lambda path=path: self.open(path))

    def _show_manual_controls(self) -> None:
        self.tabs.setCurrentWidget(self.live)
        self.live.by_hand.setChecked(True)
        self.live.controls.start.click()

    def _bench_changed(self) -> None:
        config = self.workspace.config
        name = config.source.name if config.source else "the standard bench"
        simulated = config.simulated_roles
        which = "every device" if config.is_simulated else ", ".join(simulated)
        self.banner.setText(f"SIMULATED ({which}): {name}" if simulated else f"Real bench: {name}")
        self.banner.setStyleSheet(
            f"font-weight: bold; padding: 5px; {f'background: {AMBER}; color: black' if simulated else ''}"
        )
        self.setWindowTitle("labapp" + " (SIMULATED)" * bool(simulated))

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and (data := event.mimeData()) and any(url.isLocalFile() for url in data.urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (data := event.mimeData()):
            self.open(next(Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()))

    @property
    def running_jobs(self) -> list[Job]:
        return [job for job in self.findChildren(Job) if job.running]

    def wait_for_short_work(self) -> None:
        for worker in self.findChildren(Latest):
            worker.wait()

    def shut_down(self) -> None:
        """End without asking: make the bench safe, and let each job leave its file whole."""
        if self._give_up_s is None:
            self._give_up_s = time.monotonic() + _PATIENCE_S
            self.workspace.make_safe()
            self._ending.start(50)

    def _go_on_ending(self) -> None:
        assert self._give_up_s is not None
        for job in self.running_jobs:
            job.cancel()
        dialogs = [dialog for dialog in self.findChildren(QDialog) if dialog.isVisible()]
        for dialog in dialogs:
            dialog.reject()
        if not (dialogs or self.running_jobs):
            self.close()
        elif time.monotonic() > self._give_up_s:
            log.error("A job did not stop within %g s. The window ends without it.", _PATIENCE_S)
            QApplication.exit()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event is not None
        if self._give_up_s is None and any(job is not self.live.job for job in self.running_jobs):
            question = (
                "A job is running. Stop it and close? What it has finished is kept, and it can be resumed."
            )
            buttons = QMessageBox.StandardButton
            if (
                QMessageBox.question(self, "Close", question, buttons.Yes | buttons.No, buttons.No)
                != buttons.Yes
            ):
                event.ignore()
                return
        if self.running_jobs:
            self.shut_down()
            event.ignore()
            return
        self._ending.stop()
        self._safety.remove()
        self.workspace.close()
        for name, value in (
            ("geometry", self.saveGeometry()),
            ("layout", self.saveState()),
            ("tab", self.tabs.tabText(self.tabs.currentIndex())),
        ):
            self.workspace.settings.setValue(name, value)
        log.removeHandler(self._handler)
        event.accept()
