"""The main window: the tabs, and what stays in sight whichever is open."""

import logging
from pathlib import Path

from PyQt6.QtCore import QSettings, Qt, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PyQt6.QtWidgets import (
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

from labapp.gui.acquire_tab import AcquireTab
from labapp.gui.bench_tab import BenchTab
from labapp.gui.fields import button, plain_label
from labapp.gui.jobs import log
from labapp.gui.live_tab import LiveTab
from labapp.gui.review_tab import ReviewTab
from labapp.gui.theme import AMBER
from labapp.gui.train_tab import TrainTab
from labapp.gui.workspace import Workspace
from labapp_drivers.errors import DeviceError

_IDLE = "No bench is open. Each job ends with the EM gain off and the shutter closed."


class _ToWindow(logging.Handler):
    def __init__(self, window: "MainWindow") -> None:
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
        self.acquire = AcquireTab(workspace)
        self.train = TrainTab(workspace)
        self.review = ReviewTab(workspace)
        pages = {
            "Bench": self.bench,
            "Live": self.live,
            "Acquire": self.acquire,
            "Train": self.train,
            "Review": self.review,
        }
        self.tabs = QTabWidget()
        self._jobs = [page.job for page in (self.bench, self.live, self.acquire, self.train, self.review)]
        for number, (name, page) in enumerate(pages.items(), start=1):
            self.tabs.setTabToolTip(self.tabs.addTab(page, name), f"Ctrl+{number}")
            QShortcut(QKeySequence(f"Ctrl+{number}"), self).activated.connect(
                lambda page=page: self.tabs.setCurrentWidget(page)
            )
        self.banner, self.interlock = plain_label(), plain_label()
        self.make_safe = button(
            "Make safe", "Cut the EM gain, close the shutter and stop the bench", workspace.make_safe, "Esc"
        )
        self.make_safe.setStyleSheet(
            "background: #b3261e; color: white; font-weight: bold; padding: 5px 18px"
        )
        self._lay_out()
        self._closing = False
        self.live.state_read.connect(self.bench.show_state)
        workspace.bench_changed.connect(self._bench_changed)
        workspace.interlock_changed.connect(self._show_interlock)
        for job in self._jobs:
            job.ended.connect(self._job_ended)
        for job in (workspace.watching, workspace.recording):
            job.started.connect(lambda: self._show_interlock("Opening the bench, with the EM gain off."))
        self._bench_changed()
        self._show_interlock(_IDLE)
        self.tabs.setCurrentIndex(settings.value("tab", self.tabs.indexOf(self.acquire), int))
        if settings.contains("geometry"):
            self.restoreGeometry(settings.value("geometry"))
            self.restoreState(settings.value("layout"))

    def _lay_out(self) -> None:
        centre = QWidget()
        top = QHBoxLayout()
        self.banner.setWordWrap(False)
        top.addWidget(self.banner)
        top.addWidget(self.interlock, 1)
        top.addWidget(self.make_safe)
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

    def _show_interlock(self, text: str) -> None:
        self.interlock.setText(f"Interlock: {text}")

    def _job_ended(self, outcome: object) -> None:
        if not (self.workspace.watching.running or self.workspace.recording.running):
            failed = isinstance(outcome, DeviceError) and self.sender() in (self.live.job, self.acquire.job)
            self._show_interlock(
                "A device failed. Read the message below, and look at the bench." if failed else _IDLE
            )
        if self._closing:
            self.close()

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and (data := event.mimeData()) and any(url.isLocalFile() for url in data.urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (data := event.mimeData()):
            self.open(next(Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()))

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event is not None
        running = [job for job in self._jobs if job.running]
        if not self._closing and any(job is not self.live.job for job in running):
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
        if running:  # the window goes once the last of them has left its bench safe and its file whole
            self._closing = True
            self.workspace.operator.cancel()
            for job in running:
                job.cancel()
            event.ignore()
            return
        for name, value in (
            ("geometry", self.saveGeometry()),
            ("layout", self.saveState()),
            ("tab", self.tabs.currentIndex()),
        ):
            self.workspace.settings.setValue(name, value)
        log.removeHandler(self._handler)
        event.accept()
