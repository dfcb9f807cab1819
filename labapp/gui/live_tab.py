"""The camera as it runs, the reconstruction beside it, and manual controls. Nothing is recorded."""

import time
from collections import deque
from typing import TYPE_CHECKING

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QWidget

from labapp.bench.control import SLIDES, SPECIMEN, BenchControl, BenchState, View
from labapp.gui.camera_view import CameraView
from labapp.gui.fields import Form, number, plain_label, say
from labapp.gui.image_view import PanelGrid
from labapp.gui.job_bar import JobBar
from labapp.gui.jobs import Mailbox
from labapp.gui.manual_controls import ManualControls
from labapp.gui.method_box import MethodBox, report_picture
from labapp.gui.theme import AMBER
from labapp.gui.workspace import Workspace
from labapp.modalities import bench_modality
from labapp.modalities.base import Exposure
from labapp.views.panels import Panel
from labapp_recon.alignment_patterns import ALIGNMENT_PATTERNS
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.progress import Progress

if TYPE_CHECKING:
    from labapp.jobs.live import LivePicture, LiveReconstruction


class LiveTab(QWidget):
    state_read = pyqtSignal(object)
    _refused = pyqtSignal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = workspace.watching
        self.pattern = QComboBox()
        self.method = MethodBox(workspace)
        self.by_hand = QCheckBox("Set the light by hand")
        self.pattern.addItems([SLIDES, SPECIMEN, *ALIGNMENT_PATTERNS])
        self.photons = number(0.001, 1e6, 1.1, "photons/pixel", 3)
        self.manual = ManualControls()
        self.camera = CameraView()
        self.status = plain_label()
        self.rate = plain_label()
        self.limit = plain_label()
        self.grid = PanelGrid(1, "The reconstruction appears here.")
        form = Form()
        form.add(
            "SLM shows", self.pattern, "Generated objects in turn, a specimen's patterns, or one to align by"
        )
        form.add("Light", self.photons, "Filter, exposure and gain are chosen and verified for this level")
        form.add("Method", self.method)
        form.add("", self.by_hand, "Raw counts and no reconstruction. The interlock still guards the camera")
        form.add("", self.manual)
        form.add("", self.rate)
        form.add("", self.limit)
        self.controls = JobBar(
            self.job, "Start", "Connect and show the camera; nothing is recorded", self._start
        )
        self.controls.command.hide()
        layout = QGridLayout(self)
        layout.addWidget(form.as_sidebar(), 0, 0, 2, 1)
        layout.addWidget(self.camera, 0, 1)
        layout.addWidget(self.grid, 0, 2)
        layout.addWidget(self.status, 1, 1, 1, 2)
        layout.addWidget(self.controls, 2, 0, 1, 3)
        layout.setRowStretch(0, 1)
        layout.setColumnStretch(1, 3)
        layout.setColumnStretch(2, 2)
        self._live: LiveReconstruction | None = None
        self._control: BenchControl | None = None
        self._shots, self._pictures = Mailbox(self._show_shot, self), Mailbox(self._show_picture, self)
        self._problems = Mailbox(lambda text: say(self.status, text, AMBER), self)
        self._shot_times_s: deque[float] = deque(maxlen=10)
        for signal in (
            self.pattern.currentIndexChanged,
            self.photons.valueChanged,
            self.by_hand.toggled,
            self.method.currentIndexChanged,
        ):
            signal.connect(self._changed)
        self.manual.commanded.connect(lambda action: self._control.command(action) if self._control else None)
        self.state_read.connect(self._show_state)
        self._refused.connect(self._show_refusal)
        self.controls.stop.clicked.connect(workspace.operator.cancel)
        self.job.ended.connect(self._ended)
        workspace.bench_changed.connect(self._bench_changed)
        workspace.status_changed.connect(self._show_rest)
        self._bench_changed()

    def _bench_changed(self) -> None:
        calibrated = self._workspace.calibration is not None
        self.by_hand.setChecked(not calibrated)
        self.by_hand.setEnabled(calibrated)
        self.manual.suit(self._workspace.config)
        self._changed()

    def _changed(self) -> None:
        by_hand = self.by_hand.isChecked()
        view = View(self.pattern.currentText(), None if by_hand else self.photons.value())
        kind = bench_modality(self._workspace.config)
        self.method.suit(kind.for_specimens() if view.of_specimen else kind)
        self.photons.setEnabled(not by_hand)
        self.pattern.setEnabled(by_hand or not kind.scanning)
        self.manual.setEnabled(by_hand and self.job.running)
        if by_hand:
            self.grid.show_panels({}, False)
            say(self.status, "A reconstruction needs a calibrated light level.")
        if self._control:
            self.controls.tell("")
            self._control.view = view
        if self._live:
            self._live.choice = self.method.choice

    def _start(self) -> None:
        try:
            self._workspace.when_bench_is_free(self._begin)
        except LabError as error:
            self.controls.fail(error)

    def _begin(self) -> None:
        workspace = self._workspace
        options = self.method.choice
        config, calibration = workspace.config, workspace.calibration

        def on_shot(shot: Exposure) -> None:
            self._shot_times_s.append(time.monotonic())
            self._shots.post(shot)
            if self._live and shot.measurement:
                self._live.submit(shot)

        def work(progress: Progress) -> None:
            progress("Loading", 0, 1)
            from labapp.jobs.live import LiveReconstruction

            with LiveReconstruction(options, self._pictures.post, self._problems.post) as self._live:
                control.run(config, calibration, workspace.operator, progress)

        control = self._control = BenchControl(on_shot, self.state_read.emit, self._refused.emit)
        self.job.start(work)
        self._changed()

    def _show_shot(self, shot: Exposure) -> None:
        self.camera.show_shot(shot)
        if not self.job.going_on:
            return
        times_s = list(self._shot_times_s)
        conditions = shot.conditions
        rate = (len(times_s) - 1) / max(times_s[-1] - times_s[0], 1e-3)
        self.rate.setText(
            f"Camera: {rate:.1f} frames/s, {conditions.exposure_s * 1e3:.4g} ms, "
            f"EM gain {conditions.em_gain_setting:g}"
        )

    def _show_picture(self, picture: "LivePicture") -> None:
        if not self.by_hand.isChecked():
            shown: dict[str, Panel] = {
                name: picture.panels[name] for name in ("reconstruction", "object") if name in picture.panels
            }
            self.grid.show_panels(shown, bool(picture.frame.origin.simulated_devices))
            report_picture(self.status, picture)

    def _show_state(self, state: BenchState) -> None:
        self.camera.saturation_counts = state.saturation_counts
        if self.job.going_on:
            self.manual.read_back(state)
            self.limit.setText(state.gain_limit)

    def _show_rest(self) -> None:
        if not self.job.going_on:
            self.manual.show_status(self._workspace.status)
            self.rate.setText("The view has stopped: this is its last frame." if self._shot_times_s else "")
            self.limit.clear()

    def _show_refusal(self, reason: str) -> None:
        waiting = self._control is not None and self._control.view is None
        self.controls.fail(
            LabError(reason + " The view waits until you change the light or the pattern." * waiting)
        )

    def _ended(self, outcome: object) -> None:
        self._live = self._control = None
        self._show_rest()
        self._changed()
        if isinstance(outcome, CancelledError):
            self.controls.tell("")
        if self._workspace.offer_stand_ins(outcome):
            self._start()
