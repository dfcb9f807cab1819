"""Plans a run, records it, and shows it as it comes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QGridLayout, QVBoxLayout, QWidget

from labapp.gui.acquire.plan_form import PlanForm, cost_text
from labapp.gui.fields import (
    SIDEBAR_WIDTH_PX,
    button,
    choose_file,
    keep_its_place,
    number,
    plain_label,
    say,
)
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Latest, Mailbox
from labapp.gui.method_box import MethodBox, report_picture
from labapp.gui.offers import Offer
from labapp.gui.pictures.figure_dialog import Source
from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.pictures.plots import trend_plot
from labapp.gui.theme import AMBER, BLUE, GREEN, RED
from labapp.gui.workspace import Workspace
from labapp.jobs.acquire import recorded_kind
from labapp.jobs.plan import RunPlan, cost_of
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.bench import Acquire, RecordingRequest, Resume
from labapp.jobs.selftest import new_run_path
from labapp.jobs.time_lapse import missed_intervals
from labapp.modalities import bench_modality
from labapp.modalities.base import Exposure
from labapp.storage.dataset import Dataset
from labapp_recon.errors import LabError, message_of
from labapp_recon.progress import Progress

if TYPE_CHECKING:
    from labapp.jobs.live import LivePicture, LiveReconstruction

_UNFINISHED = "unfinished_run"


class AcquireTab(QWidget):
    _level_seen = pyqtSignal(float)

    def __init__(self, workspace: Workspace, enqueue: Callable[[RunPlan], None]) -> None:
        super().__init__()
        self._workspace = workspace
        self._enqueue = enqueue
        self.job = workspace.recording
        self.offer = Offer(_UNFINISHED, _left_of, self._take_up)
        self.form = PlanForm(workspace)
        self.method = MethodBox(workspace)
        self.rest = number(0, 3600, 0, "s")
        self.estimate = plain_label()
        self.status = plain_label()
        self.resume = button("Resume a run…", "Finish a dataset that was stopped or cut off", self._resume)
        self.form.add("Wait", self.rest, "After each frame, to have time to look at it")
        self.form.add("Live method", self.method)
        self.add_to_queue = button("Add to queue", "Run this plan later, from the Queue tab", self._queue)
        self.grid = PanelGrid(2, "Press Start to record, and to watch the image emerge.")
        self.levels = trend_plot()
        self.levels.setLabel("left", "photons")
        self.levels.getAxis("left").setStyle(maxTickLevel=0)
        keep_its_place(self.levels)
        self.levels.hide()
        self.levels.setToolTip("The light level of each frame of this run, in photons per pixel")
        self.levels.setFixedHeight(80)
        self.level_curve = self.levels.plot(pen=BLUE, autoDownsample=True)
        self.controls = JobBar(self.job, "Start", "Record this plan", self._start, pausable=True)
        self.resume.setMinimumWidth(self.resume.sizeHint().width() + 12)  # for its other text
        for action in (self.add_to_queue, self.resume):
            self.controls.buttons.addWidget(action)
        left = QVBoxLayout()
        left.addWidget(self.form.as_sidebar(), 1)
        for widget in (self.estimate, self.levels):
            widget.setMaximumWidth(SIDEBAR_WIDTH_PX)
            left.addWidget(widget)
        layout = QGridLayout(self)
        layout.addLayout(left, 0, 0, 2, 1)
        layout.addWidget(self.grid, 0, 1)
        layout.addWidget(self.status, 1, 1)
        layout.addWidget(self.controls, 2, 0, 1, 2)
        layout.setRowStretch(0, 1)
        layout.setColumnStretch(1, 1)
        self.dataset: Path | None = None
        self._unfinished: Path | None = None
        self.photons_seen: list[float] = []
        self._live: LiveReconstruction | None = None
        self._costing = Latest(self._show_cost, self)
        self._pictures = Mailbox(self._show_picture, self)
        self._problems = Mailbox(
            lambda text: say(self.status, f"Recording goes on, with no picture: {text}", AMBER), self
        )
        self._level_seen.connect(self.photons_seen.append)
        for signal in (self.form.changed, self.rest.valueChanged):
            signal.connect(self._plan_changed)
        self.form.failed.connect(self.controls.fail)
        self.method.currentIndexChanged.connect(self._method_changed)
        self.controls.stop.clicked.connect(workspace.operator.cancel)
        self.job.ended.connect(self._ended)
        workspace.bench_changed.connect(self._bench_changed)
        self._bench_changed()

    def _bench_changed(self) -> None:
        config = self._workspace.config
        self.rest.setValue(bench_modality(config).simulated_pause_s if config.is_simulated else 0)
        self.form.rows.setRowVisible(self.rest, config.is_simulated)
        self.form.recall()
        self._plan_changed()

    @property
    def _rest_s(self) -> float:
        return self.rest.value() if self.rest.isEnabled() else 0

    def _plan_changed(self) -> None:
        workspace = self._workspace
        plan = self.form.plan
        self.rest.setEnabled(not plan.interval)
        rest_s = self._rest_s
        folder = self._workspace.folder
        config = workspace.config
        calibration = workspace.calibration
        self.method.suit(recorded_kind(config, plan.objects))

        def cost() -> tuple[str, str | None]:
            found = cost_of(plan, config, calibration, rest_s)
            return f"{cost_text(found, folder)} {found.warning}".strip(), AMBER if found.warning else None

        self._costing.ask(cost)
        if not self.job.running:
            self.controls.show_command(
                command_line("acquire", **workspace.bench_options(), **plan.options(), output="RUN.h5")
            )

    def _show_cost(self, outcome: tuple[str, str | None] | Exception) -> None:
        self.add_to_queue.setEnabled(not isinstance(outcome, Exception))
        say(self.estimate, *((message_of(outcome), RED) if isinstance(outcome, Exception) else outcome))

    def _queue(self) -> None:
        plan = self.form.plan
        try:
            self._enqueue(plan)
        except (LabError, OSError) as error:
            self.controls.fail(error)
        else:
            self.controls.tell(f"Added to the Queue tab: {plan.description}.", GREEN)

    def _method_changed(self) -> None:
        if self._live:
            self._live.choice = self.method.choice

    def _start(self) -> None:
        workspace = self._workspace
        options = self.form.plan.options()
        try:
            path = new_run_path(workspace.folder, bool(workspace.config.simulated_roles))
            request = from_options(
                Acquire, options, output=path, bench=workspace.config, calibration=workspace.calibration_path
            )
        except (LabError, OSError) as error:
            self.controls.fail(error)
            return
        self._record(request, command_line("acquire", **workspace.bench_options(), **options, output=path))

    def _resume(self) -> None:
        workspace = self._workspace
        if path := self._unfinished or choose_file(
            self, "Resume a run", workspace.folder, "Datasets (*.h5);;All (*)"
        ):
            self._take_up(path)

    def _take_up(self, path: Path) -> None:
        self._workspace.show_tab(self)
        self._record(Resume(path), command_line("acquire", resume=True, output=path))

    def _record(self, request: RecordingRequest, command: str) -> None:
        choice = self.method.choice
        rest_s = 0 if isinstance(request, Resume) else self._rest_s

        def work(progress: Progress) -> str:
            progress("Loading", 0, 1)
            from labapp.jobs.live import LiveReconstruction

            def on_frame(shot: Exposure) -> None:
                live.submit(shot)
                self._level_seen.emit(shot.photons)
                self.job.rest(rest_s)

            with LiveReconstruction(choice, self._pictures.post, self._problems.post) as live:
                self._live = live
                operator = self._workspace.operator
                path = replace(request, progress=progress, on_frame=on_frame, operator=operator).run()
            with Dataset(path) as dataset:
                return missed_intervals(dataset.times_s, dataset.interval_s)

        def begin() -> None:
            self.dataset = Path(request.output)
            self.photons_seen.clear()
            self.levels.hide()
            self.resume.setEnabled(False)
            self.controls.show_command(command)
            self.job.start(work)
            self._workspace.keep(_UNFINISHED, self.dataset)

        try:
            self._workspace.when_bench_is_free(begin)
        except LabError as error:
            self.controls.fail(error)

    def _show_picture(self, picture: LivePicture) -> None:
        self.grid.show_panels(picture.panels, bool(picture.frame.origin.simulated_devices))
        assert self.dataset is not None
        self.grid.source = Source(
            f"{picture.frame.origin}: {self.dataset.name}", self.dataset.with_suffix("")
        )
        report_picture(self.status, picture)
        self._show_levels()

    def _show_levels(self) -> None:
        seen = np.array(self.photons_seen)
        self.level_curve.setData(seen, connect="finite")
        if (known := seen[seen > 0]).size > 1:
            self.levels.show()
            # A steady level has no range of its own.
            self.levels.setRange(xRange=(0, len(seen) - 1), yRange=(0.9 * known.min(), 1.1 * known.max()))

    def _ended(self, outcome: object) -> None:
        assert self.dataset is not None
        self._live = None
        kept = self.dataset.exists()
        self._unfinished = (
            self.dataset if kept and self.photons_seen and isinstance(outcome, Exception) else None
        )
        self.resume.setText("Resume this run" if self._unfinished else "Resume a run…")
        self.resume.setEnabled(True)
        if not isinstance(outcome, Exception):
            self._workspace.keep(_UNFINISHED, None)
            saved = f"Saved in {self.dataset}. The Review tab shows it."
            self.controls.tell(f"{saved} {outcome}".strip(), AMBER if outcome else GREEN)
        if kept:
            self._workspace.recorded.emit(self.dataset)
        elif self._workspace.offer_stand_ins(outcome):
            self._start()


def _left_of(path: Path) -> str:
    with Dataset(path) as dataset:
        if len(dataset) == dataset.frames_planned:
            return ""
        planned = dataset.modality.counted(dataset.frames_planned)
        return f"The last run is unfinished: {len(dataset)} of {planned}."
