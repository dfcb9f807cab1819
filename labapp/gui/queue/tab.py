"""Lists plans, and runs them one after another."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PyQt6.QtCore import QDateTime, QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QDateTimeEdit, QGridLayout, QSplitter, QWidget

from labapp.gui.acquire.plan_form import PLAN_FILES
from labapp.gui.fields import Form, button, choose_file, plain_label, row, say
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Latest, Mailbox
from labapp.gui.method_box import MethodBox
from labapp.gui.offers import Offer
from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.queue.document import QueueDocument
from labapp.gui.queue.table import QueueTable, total_text
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.workspace import Workspace
from labapp.jobs.acquire import recorded_kind
from labapp.jobs.plan import Cost, RunPlan
from labapp.jobs.queue_file import Queue, QueuedRun
from labapp.jobs.requests.bench import RunQueue
from labapp.modalities.base import Exposure
from labapp.units import parse_start
from labapp.views.panels import frame_panel
from labapp_recon.errors import LabError, message_of
from labapp_recon.progress import Progress

_UNFINISHED = "unfinished_queue"
_EVENING = "20:00"
_EMPTY = "The queue is empty. Describe a run on the Acquire tab, and press “Add to queue”."


class QueueTab(QWidget):
    """Every change is saved at once. While the queue runs, only its job writes the file."""

    review_wanted = pyqtSignal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = workspace.queueing
        self.document = QueueDocument(workspace)
        self.offer = Offer(_UNFINISHED, _left_of, self._take_up)
        self._costs: list[Cost | str] = []
        self.table = QueueTable()
        self.grid = PanelGrid(1, "The newest frame appears here.")
        self.controls = JobBar(self.job, "Start", "Run all that is not done", self._start, pausable=True)
        shared = QSplitter(Qt.Orientation.Vertical)
        shared.addWidget(self.table)
        shared.addWidget(self.grid)
        shared.setSizes([1000, 1000])
        layout = QGridLayout(self)
        layout.addWidget(self._form().as_sidebar(), 0, 0)
        layout.addWidget(shared, 0, 1)
        layout.addWidget(self.controls, 1, 0, 1, 2)
        layout.setRowStretch(0, 1)
        self._costing = Latest(self._show_costs, self)
        self._changes = Mailbox(self._show_change, self)
        self._frames = Mailbox(self._show_frame, self)
        self.document.changed.connect(self._cost)
        self.table.itemSelectionChanged.connect(self._show_selected)
        self.table.doubleClicked.connect(self.review.click)
        self.later.clicked.connect(self._start_time_changed)
        self.start_time.dateTimeChanged.connect(self._start_time_changed)
        self.reconstruct.clicked.connect(self._method_changed)
        self.method.currentIndexChanged.connect(self._method_changed)
        self.controls.stop.clicked.connect(workspace.operator.cancel)
        self.job.started.connect(self._show)
        self.job.ended.connect(self._ended)
        workspace.bench_changed.connect(self._bench_changed)
        self._bench_changed()

    def _form(self) -> Form:
        self.add_file = button("Add a plan's file…", "One that Save plan wrote", self._add_file)
        self.new = button(
            "New queue", "Begin an empty one. This one stays in its file", lambda: self._open(None)
        )
        self.open = button("Open a queue…", "An earlier one, or one from the command line", self._choose)
        self.up = button("Earlier", "Move the selected run up", lambda: self._move(-1))
        self.down = button("Later", "Move the selected run down", lambda: self._move(1))
        self.remove = button("Remove", "Take the selected run off the list. Its files stay", self._remove)
        self.review = button("Show in Review", "The selected run's result, or else its frames", self._review)
        self.reconstruct = QCheckBox("Reconstruct it afterwards")
        self.method = MethodBox(self._workspace)
        self.later = QCheckBox("Wait until")
        self.later.setFixedSize(self.later.sizeHint())
        self.start_time = QDateTimeEdit(QDateTime(parse_start(_EVENING, "")))
        self.start_time.setDisplayFormat("yyyy-MM-dd HH:mm")
        self.start_time.setKeyboardTracking(False)
        self.total = plain_label()
        form = Form()
        form.add("", row(self.new, self.open))
        form.add("", self.add_file)
        form.add_heading("The selected run")
        form.add("", row(self.up, self.down, self.remove))
        form.add("", self.reconstruct, "Before the next run starts")
        form.add("Method", self.method)
        form.add("", self.review)
        form.add_heading("The whole queue")
        form.add("", row(self.later, self.start_time), "After Start, the first run waits for this time")
        form.add("", self.total)
        return form

    @property
    def queue(self) -> Queue:
        return self.document.queue

    @property
    def path(self) -> Path | None:
        return self.document.path

    # Editing

    def add(self, plan: RunPlan) -> None:
        """A queue that is all done makes way for a new one."""
        if self.job.running:
            raise LabError(
                "The queue is running. Stop it, add the plan, and start it again: nothing is lost."
            )
        if self.queue.runs and not self.queue.unfinished:
            self._open(None)
        self.document.edit(lambda queue: queue.add(plan))
        self.table.selectRow(len(self.queue.runs) - 1)

    def _trying(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except (LabError, OSError) as error:
            self.controls.fail(error)
            self._show()
            return False
        return True

    def _edit(self, change: Callable[[Queue], object] | None = None) -> bool:
        return self._trying(lambda: self.document.edit(change))

    def _open(self, path: Path | None) -> bool:
        self.controls.tell("")
        return self._trying(lambda: self.document.open(path))

    def _bench_changed(self) -> None:
        self.controls.tell("")
        if not self._trying(self.document.recall):
            self.document.open(None)

    def _choose(self) -> None:
        if path := choose_file(self, "Open a queue", self._workspace.folder, "Queues (*.json)"):
            self._open(path.resolve())

    def _add_file(self) -> None:
        if path := choose_file(self, "Add a plan", self._workspace.folder, PLAN_FILES):
            self._trying(lambda: self.add(RunPlan.load(path)))

    @property
    def _selected(self) -> QueuedRun | None:
        index = self.table.currentRow()
        return self.queue.runs[index] if 0 <= index < len(self.queue.runs) else None

    def _move(self, places: int) -> None:
        index = self.table.currentRow()
        if self._edit(lambda queue: queue.runs.insert(index + places, queue.runs.pop(index))):
            self.table.selectRow(index + places)

    def _remove(self) -> None:
        self._edit(lambda queue: queue.runs.pop(self.table.currentRow()))

    def _method_changed(self) -> None:
        def change(queue: Queue) -> None:
            run = queue.runs[self.table.currentRow()]
            choice = self.method.choice
            run.reconstruct = self.reconstruct.isChecked()
            run.method = choice.method if isinstance(choice.method, str) else None
            run.model = str(choice.model) if choice.model else None

        if self._selected:
            self._edit(change)

    def _start_time_changed(self) -> None:
        def change(queue: Queue) -> None:
            queue.start = self.start_time.dateTime().toPyDateTime() if self.later.isChecked() else None

        self._edit(change)

    def _review(self) -> None:
        if files := self._files_of(self._selected):
            self.review_wanted.emit(files[0])

    def _files_of(self, run: QueuedRun | None) -> list[Path]:
        """The result first. A file that is being written cannot be opened."""
        if run is None or self.path is None or (self.job.running and run.state not in ("done", "failed")):
            return []
        paths = (self.path.parent / name for name in (run.result, run.dataset) if name)
        return [path for path in paths if path.exists()]

    # Running

    def _take_up(self, path: Path) -> None:
        if self._open(path):
            self._workspace.show_tab(self)
            self._start()

    def _start(self) -> None:
        workspace = self._workspace

        def begin() -> None:
            assert self.path is not None
            request = RunQueue(
                self.path,
                operator=workspace.operator,
                on_change=self._changes.post,
                on_frame=self._frames.post,
            )

            def work(progress: Progress) -> Queue:
                progress("Checking the plans", 0, 1)
                return replace(request, progress=progress).run()

            self.job.start(work)
            workspace.keep(_UNFINISHED, self.path)

        if not self.queue.unfinished:
            self.controls.tell("Every run is done." if self.queue.runs else _EMPTY, AMBER)
        elif self._edit():
            self._trying(lambda: workspace.when_bench_is_free(begin))

    def _show_change(self, queue: Queue) -> None:
        self.document.queue = queue
        self._show()

    def _show_frame(self, shot: Exposure) -> None:
        if self.isVisible():
            panel = frame_panel(shot.counts, shot.conditions, shot.pitch_m)
            self.grid.show_panels({"frame": panel}, bool(shot.origin.simulated_devices))

    def _ended(self, outcome: Queue | Exception) -> None:
        if isinstance(outcome, Queue):
            self.document.queue = outcome
            self._workspace.keep(_UNFINISHED, None)
            has_warnings = any(run.warnings for run in outcome.runs)
            colour = RED if outcome.unfinished else AMBER if has_warnings else GREEN
            self.controls.tell(
                f"{outcome.headline()} The files and a summary are beside {self.path}.", colour
            )
        elif not self.queue.begun:
            self._workspace.keep(_UNFINISHED, None)
        self._cost()

    # Showing it

    def _cost(self) -> None:
        runs = [run.model_copy() for run in self.queue.runs]
        config = self._workspace.config
        calibration = self._workspace.calibration

        def cost_or_problem(run: QueuedRun) -> Cost | str:
            from labapp.jobs.queue import run_cost  # it is slow to import

            try:
                return run_cost(run, config, calibration)
            except (LabError, OSError) as error:
                return message_of(error)

        self._costs = []
        self._costing.ask(lambda: list(map(cost_or_problem, runs)))
        self._show()

    def _show_costs(self, costs: list[Cost | str] | Exception) -> None:
        self._costs = [] if isinstance(costs, Exception) else costs
        self._show()

    def _show(self) -> None:
        queue = self.queue
        idle = not self.job.running
        self.table.show_runs(queue.runs, self._costs, self.job.running)
        for widget in (self.add_file, self.new, self.open):
            widget.setEnabled(idle)
        self.later.setChecked(queue.start is not None)
        self.later.setEnabled(idle and not queue.begun)
        self.start_time.setEnabled(self.later.isEnabled() and self.later.isChecked())
        if queue.start:
            with QSignalBlocker(self.start_time):
                self.start_time.setDateTime(QDateTime(queue.start.replace(tzinfo=None)))
        self.controls.show_command(command_line("queue", self.path or "QUEUE.json"))
        say(
            self.total,
            *(
                total_text(queue, self._costs, self.path.parent)
                if self.path and queue.runs
                else (_EMPTY, None)
            ),
        )
        self._show_selected()

    def _show_selected(self) -> None:
        run = self._selected
        index = self.table.currentRow()
        editable = run is not None and not self.job.running
        self.up.setEnabled(editable and index > 0)
        self.down.setEnabled(editable and index < len(self.queue.runs) - 1)
        self.remove.setEnabled(editable)
        self.review.setEnabled(bool(self._files_of(run)))
        self.reconstruct.setEnabled(editable and run is not None and run.state != "done")
        self.reconstruct.setChecked(run is None or run.reconstruct)
        self.method.setEnabled(self.reconstruct.isEnabled() and self.reconstruct.isChecked())
        if run is not None:
            with QSignalBlocker(self.method):
                self.method.suit(recorded_kind(self._workspace.config, run.plan.objects))
                chosen = {"model": run.model} if run.model else {"method": run.method} if run.method else {}
                offered = [self.method.itemData(each) for each in range(self.method.count())]
                self.method.setCurrentIndex(offered.index(chosen) if chosen in offered else 0)


def _left_of(path: Path) -> str:
    queue = Queue.load(path)
    return f"The queue is unfinished: {queue.headline()}" if queue.unfinished else ""
