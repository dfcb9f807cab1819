"""The wizard's frame: the list of steps, the buttons, and what each does."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import QSize, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import (
    QDialog,
    QFileDialog,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from labapp.bench.calibration_files import CalibrationFiles, report_beside
from labapp.bench.calibrations import load_calibration
from labapp.bench_file import BenchConfig
from labapp.files import unused_path
from labapp.gui.bench_dialogs import DialogOperator, offer_stand_ins, warn
from labapp.gui.fields import keep_its_place, plain_label, resize_within_screen
from labapp.gui.wizard.pages import BenchPage, Page, StepPage, SummaryPage, step_page
from labapp.gui.wizard.step_list import StepList
from labapp.gui.wizard.widgets import Banner, FrameView
from labapp.gui.wizard.worker import Worker
from labapp.modalities import bench_modality
from labapp_calibration.plots import Plot
from labapp_calibration.record import Calibration
from labapp_calibration.steps.catalogue import steps_for
from labapp_drivers.errors import ConnectError, DeviceError
from labapp_drivers.shutdown import not_safe_message
from labapp_recon.errors import CancelledError, LabError, message_of

_LEFT_WIDTH_PX = 190


class CalibrationWizard(QDialog):
    """Has the bench to itself until it finishes.

    It overwrites nothing: if `output` exists, `saved_path` is that name with a number added.
    """

    stand_ins_accepted = pyqtSignal(object)
    kept = pyqtSignal(object)  # the file that holds the steps so far

    def __init__(
        self, config: BenchConfig, output: Path, parent: QWidget | None = None, earlier: Path | None = None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Calibrate the bench")
        resize_within_screen(self, QSize(1200, 690))
        self.setWindowFlag(Qt.WindowType.WindowMaximizeButtonHint)
        self.config = config
        self._output = output
        self._earlier = earlier  # what a failed connection is tried again with
        self.saved_path: Path | None = None
        self.started_from: Path | None = None
        self.record: Calibration | None = None
        self._files: CalibrationFiles | None = None
        self._then: Callable[[object], None] | None = None  # takes the result of the running job
        self._closing = False
        self.operator = DialogOperator(self)
        self.worker = Worker(self.operator, self)
        self._bench_page = BenchPage()
        self.pages: list[Page] = [
            self._bench_page,
            *(step_page(s, config) for s in steps_for(bench_modality(config).scanning)),
            SummaryPage(),
        ]
        self._lay_out()
        self._wire()
        self.start_from(earlier)

    def _lay_out(self) -> None:
        self.step_list = StepList(self.pages)
        self._stack = QStackedWidget()
        self.frame = FrameView()
        self.frame.setFixedWidth(_LEFT_WIDTH_PX)
        self.frame.setMaximumHeight(_LEFT_WIDTH_PX + 30)
        self.step_list.setFixedWidth(_LEFT_WIDTH_PX)
        for page in self.pages:
            area = QScrollArea()
            area.setWidget(page)
            area.setWidgetResizable(True)
            area.setFrameShape(QScrollArea.Shape.NoFrame)
            self._stack.addWidget(area)
        self._simulated = Banner()
        self._status = plain_label()
        self._bar = QProgressBar()
        self._bar.setFixedWidth(180)
        self.back_button = QPushButton("Back")
        self.run_button = QPushButton()
        self.next_button = QPushButton()
        self.cancel_button = QPushButton("Cancel")
        middle = QHBoxLayout()
        bottom = QHBoxLayout()
        column = QVBoxLayout(self)
        left = QVBoxLayout()
        left.addWidget(self.step_list)
        left.addWidget(self.frame)
        middle.addLayout(left)
        middle.addWidget(self._stack)
        bottom.addWidget(self._bar)
        bottom.addWidget(self._status, 1)
        for button in (self.back_button, self.run_button, self.next_button, self.cancel_button):
            button.setMinimumWidth(90)
            bottom.addWidget(button)
        keep_its_place(self.run_button)
        self.cancel_button.setAutoDefault(False)
        column.addWidget(self._simulated)
        column.addLayout(middle, 1)
        column.addLayout(bottom)

    def _wire(self) -> None:
        self.step_list.currentRowChanged.connect(self._refresh)
        self.back_button.clicked.connect(self._back)
        self.run_button.clicked.connect(self._run_or_stop)
        self.next_button.clicked.connect(self._next)
        self.cancel_button.clicked.connect(self.reject)
        self._bench_page.open_button.clicked.connect(self._choose_earlier)
        self._bench_page.afresh_button.clicked.connect(lambda: self.start_from(None))
        self.worker.progressed.connect(self._show_progress)
        self.worker.plotted.connect(self._show_plots)
        self.worker.framed.connect(self.frame.set_frame)
        self.worker.ended.connect(self._job_ended)

    @property
    def page(self) -> Page:
        return self.pages[self.step_list.currentRow()]

    @property
    def busy(self) -> bool:
        return self._then is not None or self._closing

    # What the buttons do

    def start_from(self, path: Path | None) -> None:
        """Connect, and begin with the calibration in `path` or with none."""
        self._earlier = path
        try:
            self._output.parent.mkdir(parents=True, exist_ok=True)
            output = unused_path(self._output)
            files = CalibrationFiles(output, unused_path(report_beside(output)), start_from=path)
            earlier = None if path is None else load_calibration(path)
        except (LabError, OSError) as error:
            self._bench_page.banner.say("failed", message_of(error))
            self._refresh()
            return

        def started(record: object) -> None:
            self._files = files
            self.started_from = path
            self._bench_page.origin.setText(f"Started from {path.name}." if path else "Started afresh.")
            self._adopt(record)
            assert self.record is not None
            if self.record.verdicts and self.record.missing_steps:  # it goes on where it was left
                self._refresh()
                self.step_list.setCurrentRow([page.is_done(self.record) for page in self.pages].index(False))

        self._begin("Connecting", started)
        self.worker.open(self.config, earlier)

    def _choose_earlier(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Earlier calibration", str(self._output.parent))
        if name:
            self.start_from(Path(name))

    def _run_or_stop(self) -> None:
        page = self.page
        if self.busy:
            self._stop()
        elif self.record is None:
            self.start_from(self._earlier)
        elif isinstance(page, StepPage):
            page.banner.hide()
            page.facts.clear()
            page.plots.set_plots([], False)
            self._begin("Starting", self._measured)
            self.worker.measure(self.record, page.step, page.choices())

    def _back(self) -> None:
        self.step_list.setCurrentRow(self.step_list.currentRow() - 1)

    def _next(self) -> None:
        files, record = self._files, self.record
        if self.page is not self.pages[-1]:
            self.step_list.setCurrentRow(self.step_list.currentRow() + 1)
        elif files and record:
            self._begin("Saving", self._saved)
            self.worker.start(lambda progress: files.save(record))

    def _stop(self) -> None:
        try:
            self.worker.stop()
        except DeviceError as error:
            warn(self, "Not safe", not_safe_message(error)).exec()
        self.halt()

    def halt(self) -> None:
        """End the step that is being measured."""
        self.worker.cancel()
        self.operator.cancel()

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() == Qt.Key.Key_Escape:  # it means Make safe, and costs no more than a step
            self.halt()
        else:
            super().keyPressEvent(event)

    def done(self, result: int) -> None:
        """Cancel and the title bar come here. The window stays until the bench is closed."""
        if not self._closing:
            self._closing = True
            self._stop()
            self._close_when_idle()

    def _close_when_idle(self) -> None:
        if self._closing and not self.worker.running:
            self.worker.ended.disconnect(self._job_ended)
            self.worker.ended.connect(self._bench_closed)
            self._show_progress("Closing the bench", 0, 0)
            self.worker.close()
        self._refresh()

    # What the worker reports

    def _begin(self, stage: str, then: Callable[[object], None]) -> None:
        self._then = then
        self._show_progress(stage, 0, 0)
        self._refresh()

    def _job_ended(self, outcome: object) -> None:
        then = self._then
        self._then = None
        self._status.clear()
        if isinstance(outcome, Exception):
            self._failed(outcome)
        elif then is not None:
            then(outcome)
        self._close_when_idle()

    def _adopt(self, record: object) -> None:
        assert isinstance(record, Calibration)
        self.record = record
        for page in self.pages:
            page.present(record)

    def _measured(self, record: object) -> None:
        self._adopt(record)
        assert self._files is not None and self.record is not None
        try:
            self._files.keep(self.record)
            self.kept.emit(self._files.unfinished)
            self._status.setText(f"The steps so far are kept in {self._files.unfinished.name}.")
        except (LabError, OSError) as error:
            self._status.setText(f"The steps so far could not be kept: {message_of(error)}")

    def _saved(self, _nothing: object) -> None:
        assert self._files is not None
        self.saved_path = self._files.output
        self.accept()

    def _failed(self, error: Exception) -> None:
        page = self.page
        text = str(error) if isinstance(error, CancelledError) else f"Failed. {message_of(error)}"
        if isinstance(page, StepPage) and self.record and page.is_done(self.record):
            page.present(self.record)
            text += " The earlier result, shown here, is kept."
        page.banner.say("failed", text)
        if isinstance(error, ConnectError) and not self._closing:
            config = offer_stand_ins(self, self.config, error)
            if config is not None:
                self.config = config
                self.stand_ins_accepted.emit(config)
                self.start_from(None)

    def _bench_closed(self, error: object) -> None:
        if isinstance(error, Exception):
            warn(self, "Not safe", message_of(error)).exec()
        super().done(QDialog.DialogCode.Accepted if self.saved_path else QDialog.DialogCode.Rejected)

    # Showing it

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self._status.setText(stage)
        self._bar.setRange(0, total)
        self._bar.setValue(done)

    def _show_plots(self, plots: list[Plot]) -> None:
        if isinstance(self.page, StepPage):
            self.page.plots.set_plots(plots, bool(self.config.simulated_roles))

    def _refresh(self) -> None:
        page = self.page
        record = self.record
        idle = not self.busy
        self._stack.setCurrentIndex(self.step_list.currentRow())
        if roles := self.config.simulated_roles:
            self._simulated.say("warning", f"SIMULATED: {', '.join(roles)}. This calibrates no real bench.")
        self.step_list.present(record)
        done = record is not None and page.is_done(record)
        is_step = isinstance(page, StepPage)
        tried = done or page.banner.isVisibleTo(page)
        self.run_button.setText(
            "Connect" if not is_step else "Stop" if not idle else "Redo" if tried else "Measure"
        )
        self.run_button.setVisible(is_step or record is None)
        self.run_button.setEnabled(idle or (is_step and not self._closing))
        self.next_button.setText("Save" if page is self.pages[-1] else "Next")
        self.next_button.setEnabled(idle and done)
        self.back_button.setEnabled(idle and page is not self.pages[0])
        self.step_list.setEnabled(idle)
        self._bench_page.open_button.setEnabled(idle)
        self._bench_page.afresh_button.setEnabled(idle and (record is None or bool(record.verdicts)))
        self._bar.setVisible(not idle)
        if idle:  # Enter then does the natural thing, and never cancels
            (self.next_button if done else self.run_button).setFocus()
