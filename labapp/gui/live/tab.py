"""The camera as it runs, the reconstruction beside it, and manual controls. Nothing is recorded."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import QTimer, pyqtSignal
from PyQt6.QtGui import QHideEvent, QShowEvent
from PyQt6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QWidget

from labapp.bench.control import SLIDES, SPECIMEN, BenchControl, BenchState, View
from labapp.gui.fields import Form, button, number
from labapp.gui.job_bar import JobBar
from labapp.gui.jobs import Latest, Mailbox
from labapp.gui.live.aids import CameraAids
from labapp.gui.live.manual_controls import ManualControls
from labapp.gui.live.pictures import LivePictures
from labapp.gui.live.readings import LiveReadings
from labapp.gui.method_box import MethodBox
from labapp.gui.pictures.figure_dialog import Source
from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.theme import GREEN
from labapp.gui.workspace import Workspace
from labapp.modalities import bench_modality
from labapp.modalities.base import Exposure
from labapp.views.alignment import (
    Averaged,
    BeamGauge,
    BeamReading,
    CameraPicture,
    RunningAverage,
    camera_picture,
    measure_beam,
)
from labapp.views.snapshot import save_snapshot
from labapp_recon.alignment_patterns import ALIGNMENT_PATTERNS
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.progress import Progress

if TYPE_CHECKING:
    from labapp.jobs.live import LiveReconstruction

_READING_PERIOD_MS = 200


class LiveTab(QWidget):
    state_read = pyqtSignal(object)
    _refused = pyqtSignal(str)
    _power_read = pyqtSignal(float)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = workspace.watching
        self.pattern = QComboBox()
        self.pattern.addItems([SLIDES, SPECIMEN, *ALIGNMENT_PATTERNS])
        self.method = MethodBox(workspace)
        self.by_hand = QCheckBox("Set the light by hand")
        self.photons = number(0.001, 1e6, 1.1, "photons/pixel", 3)
        self.manual = ManualControls()
        self.aids = CameraAids()
        self.snapshot = button(
            "Snapshot", "Save the frame and its reconstruction in the runs' folder", self._snap, "F8"
        )
        self.readings = LiveReadings()
        self.grid = PanelGrid(2, "Press Start to see the camera. Nothing is recorded.")
        self.pictures = LivePictures(self.grid, self._camera_picture)
        self.controls = JobBar(
            self.job, "Start", "Connect and show the camera; nothing is recorded", self._start
        )
        self.controls.command.hide()
        self._lay_out()
        self._live: LiveReconstruction | None = None
        self._control: BenchControl | None = None
        self._saturation_counts = math.inf
        self._in_sight = False  # another tab's work should have the cores
        self._read: CameraPicture | None = None
        self._problems = Mailbox(self._note_problem, self)
        self._saving = Latest(self._saved, self)
        self._reading = QTimer(self)
        self._reading.timeout.connect(self._show_readings)
        for signal in (
            self.pattern.currentIndexChanged,
            self.photons.valueChanged,
            self.by_hand.toggled,
            self.method.currentIndexChanged,
        ):
            signal.connect(self._changed)
        self.aids.changed.connect(self._aids_changed)
        self.manual.commanded.connect(lambda action: self._control.command(action) if self._control else None)
        self.state_read.connect(self._show_state)
        self._refused.connect(self._show_refusal)
        self._power_read.connect(self.aids.show_power)
        self.controls.stop.clicked.connect(workspace.operator.cancel)
        self.job.ended.connect(self._ended)
        workspace.bench_changed.connect(self._bench_changed)
        workspace.status_changed.connect(self._show_rest)
        self.snapshot.setEnabled(False)
        self._bench_changed()

    def _lay_out(self) -> None:
        form = self._form = Form()
        form.add(
            "SLM shows", self.pattern, "Generated objects in turn, a specimen's patterns, or one to align by"
        )
        form.add("Method", self.method)
        form.add("Light", self.photons, "Filter, exposure and gain are chosen and verified for this level")
        form.add(
            "", self.by_hand, "Exposure, gain, filter and shutter. The interlock still guards the camera"
        )
        readings = self.readings
        for widget in (
            self.manual,
            self.aids,
            self.snapshot,
            readings.rate,
            readings.temperature,
            readings.limit,
        ):
            form.add("", widget)
        layout = QGridLayout(self)
        layout.setVerticalSpacing(3)
        layout.addLayout(self.grid.beside(form.as_sidebar()), 0, 0, 2, 1)
        layout.addWidget(self.grid, 0, 1, 1, 2)
        layout.addWidget(readings.status, 1, 1)
        layout.addWidget(readings.saturation, 1, 2)
        layout.addWidget(self.controls, 2, 0, 1, 3)
        self.grid.drawer.add_row(self.aids.trends, "Alignment")
        self.grid.lowness_changed.connect(self.aids.set_compact)
        layout.setRowStretch(0, 1)
        layout.setColumnStretch(1, 1)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._in_sight = True

    def hideEvent(self, event: QHideEvent | None) -> None:
        self._in_sight = False

    def _bench_changed(self) -> None:
        config = self._workspace.config
        calibrated = self._workspace.calibration is not None
        self.by_hand.setChecked(not calibrated)
        self.by_hand.setEnabled(calibrated)
        self.manual.suit(config)
        self.aids.offer_photons(calibrated)
        has_meter = "meter" in config.devices and config.devices["meter"].driver != "manual"
        self.aids.meter.setChecked(self.aids.meter.isChecked() and has_meter)
        self.aids.meter.setEnabled(has_meter)
        self._changed()

    def _changed(self) -> None:
        by_hand = self.by_hand.isChecked()
        view = View(self.pattern.currentText(), None if by_hand else self.photons.value())
        kind = bench_modality(self._workspace.config)
        self.method.suit(kind.for_specimens() if view.of_specimen else kind)
        self.photons.setEnabled(not by_hand)
        self.pattern.setEnabled(by_hand or not kind.scanning)
        self._form.rows.setRowVisible(self.manual, by_hand)
        self.manual.setEnabled(self.job.running)
        if self._control:
            self.controls.tell("")
            self._control.view = view
        self._choice = self.method.choice
        if self._live:
            self._live.choice = self._choice

    def _aids_changed(self) -> None:
        self.grid.drawer.set_open(self.aids.trends, self.aids.has_trends)
        if self._control:
            self._control.on_power = self._power_read.emit if self.aids.meter.isChecked() else None
        if camera := self.pictures.camera:
            beam = measure_beam(camera.source, self.aids.aids)
            self.pictures.redraw(self._camera_picture(camera.source, beam))
            self._show_readings()

    def _camera_picture(self, source: Averaged, beam: BeamReading) -> CameraPicture:
        return camera_picture(source, self.aids.aids, self._saturation_counts, beam)

    def _start(self) -> None:
        try:
            self._workspace.when_bench_is_free(self._begin)
        except LabError as error:
            self.controls.fail(error)

    def _begin(self) -> None:
        workspace = self._workspace
        config = workspace.config
        calibration = workspace.calibration
        average = RunningAverage()
        gauge = BeamGauge()

        def on_shot(shot: Exposure) -> None:
            aids = self.aids.aids
            source = average.add(shot, aids.averaged)
            self._saturation_counts = control.saturation_counts
            self.pictures.post_frame(source, gauge.read(source, aids))
            if self._live and shot.measurement and self._in_sight:
                self._live.submit(shot)

        def work(progress: Progress) -> None:
            progress("Loading", 0, 1)
            from labapp.jobs.live import LiveReconstruction

            post = self.pictures.post_reconstruction
            with LiveReconstruction(self._choice, post, self._problems.post, at_speed=True) as self._live:
                control.run(config, calibration, workspace.operator, progress)

        control = self._control = BenchControl(on_shot, self.state_read.emit, self._refused.emit)
        self.readings.problem = ""
        self.pictures.drop_reconstruction()
        self.job.start(work)
        self._reading.start(_READING_PERIOD_MS)
        self._changed()
        self._aids_changed()

    def _note_problem(self, text: str) -> None:
        self.readings.problem = text
        self.pictures.drop_reconstruction()

    def _show_readings(self) -> None:
        """Words and trends follow the pictures at a pace that can be read."""
        if (camera := self.pictures.camera) is None:
            return
        shot = camera.source.shot
        self.readings.show_status(shot, self.pictures.reconstruction, self._workspace.calibration is not None)
        if camera is self._read:
            return
        self._read = camera
        self.snapshot.setEnabled(True)
        self.grid.source = Source(f"{shot.origin}: live view", self._workspace.folder / "live")
        self.aids.offer_photons(shot.conditions.noise is not None)
        self.aids.show_readings(camera)
        self.readings.show_saturated(camera.saturated)
        if self.job.going_on:
            self.readings.show_rates(shot, self.pictures)

    def _snap(self) -> None:
        assert self.pictures.camera is not None
        source = self.pictures.camera.source
        folder = self._workspace.folder
        picture = self.pictures.reconstruction
        found = (picture.frame, self.pictures.panels["reconstruction"]) if picture else None
        self._saving.ask(lambda: save_snapshot(folder, source, found))

    def _saved(self, outcome: list[Path] | Exception) -> None:
        if isinstance(outcome, Exception):
            self.controls.fail(outcome)
        else:
            self.controls.tell(f"Saved {outcome[0]}{', and its reconstruction' * len(outcome[1:])}.", GREEN)

    def _show_state(self, state: BenchState) -> None:
        if self.job.going_on:
            self.manual.read_back(state)
            self.readings.show_state(state)

    def _show_rest(self) -> None:
        if not self.job.going_on:
            self.manual.show_status(self._workspace.status)
            self.readings.show_rest(self.pictures.camera is not None)

    def _show_refusal(self, reason: str) -> None:
        waiting = self._control is not None and self._control.view is None
        self.controls.fail(
            LabError(reason + " The view waits until you change the light or the pattern." * waiting)
        )

    def _ended(self, outcome: object) -> None:
        self._live = self._control = None
        self._reading.stop()
        self._show_readings()
        self._show_rest()
        self._changed()
        if isinstance(outcome, CancelledError):
            self.controls.tell("")
        if self._workspace.offer_stand_ins(outcome):
            self._start()
