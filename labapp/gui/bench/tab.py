"""Which bench is in use, its calibration, and what its devices say."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QGridLayout, QWidget

from labapp.bench.calibrations import load_calibration
from labapp.bench.control import BenchState
from labapp.bench_file import BenchConfig, parse_bench, preset_text
from labapp.gui.bench.devices import DeviceTree
from labapp.gui.bench.editor import BenchEditor
from labapp.gui.bench.presets import BenchBox
from labapp.gui.fields import Form, PathField, button, choose_output, plain_label, row, say
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Latest
from labapp.gui.offers import Offer
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.wizard import CalibrationWizard
from labapp.gui.workspace import Workspace
from labapp.jobs.check import BenchReport, check_bench
from labapp.units import counted
from labapp_calibration.record import Calibration
from labapp_calibration.summary import reach_facts
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress

_STALE_DAYS = 30
_TEMPERATURE_PERIOD_MS = 2000
_UNFINISHED = "unfinished_calibration"


class BenchTab(QWidget):
    def __init__(self, workspace: Workspace, show_manual_controls: Callable[[], None]) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = workspace.checking
        self.editor: BenchEditor | None = None
        self.wizard: CalibrationWizard | None = None
        self.offer = Offer(_UNFINISHED, _left_of, self._calibrate)
        self.presets = BenchBox(workspace)
        self.bench = PathField("", "Benches (*.toml);;All (*)", words={"": "The simulated standard bench"})
        self.calibration = PathField("", "Calibrations (*.json);;All (*)", words={"": "None"})
        self.bench.entry.setPlaceholderText("the simulated standard bench")
        self.set_up = button(
            "Set up devices…", "Optics, scan, drivers and ports, with a test for each device", self._set_up
        )
        self.calibrate = button(
            "Calibrate…", "Measure camera, photon scale, geometry and SLM, step by step", self._calibrate
        )
        self.age = plain_label()
        self.temperature = plain_label()
        self.release = button(
            "Disconnect", "Free the devices for another program. The camera may warm up", self._disconnect
        )
        self.devices = DeviceTree(workspace)
        form = Form()
        form.add_heading("1. Bench")
        form.add(
            "Choose",
            self.presets,
            "A preset, or a bench that you have used. Each keeps its calibration and plan",
        )
        form.add("File", self.bench, "The file that says which instruments stand on the table")
        form.add("", self.set_up)
        form.add_heading("2. Calibration")
        form.add("File", self.calibration, "One that an earlier calibration of this bench wrote")
        form.add("", self.calibrate)
        self.age.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.age.setAlignment(Qt.AlignmentFlag.AlignTop)
        form.add("", self.age)
        form.add_heading("Devices")
        form.add(
            "",
            button(
                "Manual controls",
                "Exposure, gain, filter and shutter, beside the camera",
                show_manual_controls,
            ),
        )
        self.report = button(
            "Save a report…", "Check all devices, and write one file for a bug report", self._save_report
        )
        form.add("", row(self.release, self.report))
        form.add("", self.temperature)
        self.controls = JobBar(
            self.job, "Check all devices", "Connect to each, and read it back", self._check
        )
        self.controls.stop.hide()
        layout = QGridLayout(self)
        layout.addWidget(form.as_sidebar(), 0, 0)
        layout.addWidget(self.devices, 0, 1)
        layout.addWidget(self.controls, 1, 0, 1, 2)
        self.presets.activated.connect(self._picked)
        self.bench.changed.connect(self._typed)
        self.calibration.changed.connect(self._typed)
        self.release.setEnabled(False)
        workspace.status_changed.connect(lambda status: self.release.setEnabled(bool(status.devices)))
        self._thermometer = Latest(self._show_temperature, self)
        timer = QTimer(self)
        timer.timeout.connect(self._read_temperature)
        timer.start(_TEMPERATURE_PERIOD_MS)
        self.job.ended.connect(self._checked)
        workspace.bench_changed.connect(self._bench_changed)
        self._bench_changed()

    def use(self, bench: Path | None, calibration: Path | None) -> bool:
        try:
            self._workspace.use_bench(bench, calibration)
        except (LabError, OSError) as error:
            self._bench_changed()
            error.add_note("The bench and calibration in use have not changed.")
            self.controls.fail(error)
            return False
        self.controls.tell("")
        return True

    def choose(self, bench: Path | None) -> bool:
        """With the calibration that it had last, if that still fits it."""
        calibration = self._workspace.calibration_of(bench)
        return self._use_fitting(bench, calibration)

    def _use_fitting(self, bench: Path | None, calibration: Path | None) -> bool:
        if self.use(bench, calibration):
            return True
        cause = self.controls.message.text().splitlines()[:-1]
        if calibration is None or not self.use(bench, None):
            return False
        self.controls.tell(" ".join([f"{calibration.name} is no longer used.", *cause]), AMBER)
        return True

    def _picked(self) -> None:
        choice = self.presets.currentData()
        self.presets.list_benches()
        if choice == "hardware":
            self._edit(parse_bench(preset_text(choice)), None)
            return
        try:
            path = self.presets.file_of(choice)
        except (LabError, OSError) as error:
            self.controls.fail(error)
        else:
            self.choose(path)

    def show_state(self, state: BenchState) -> None:
        if self._workspace.watching.going_on:
            self.devices.show_devices(state.devices, {})

    def _read_temperature(self) -> None:
        if self.isVisible() and not self._thermometer.busy:
            self._thermometer.ask(self._workspace.holder.temperature_c)

    def _show_temperature(self, outcome: float | Exception | None) -> None:
        is_known = isinstance(outcome, int | float)
        self.temperature.setText(f"The camera's sensor is at {outcome:.0f} °C." if is_known else "")

    def _disconnect(self) -> None:
        self._when_free(self._workspace.holder.disconnect)

    def _typed(self) -> None:
        bench, calibration = (
            Path(field.text) if field.text else None for field in (self.bench, self.calibration)
        )
        if bench != self._workspace.config.source:
            self.choose(bench)
        elif calibration != self._workspace.calibration_path:
            self.use(bench, calibration)

    def _bench_changed(self) -> None:
        workspace = self._workspace
        self.bench.entry.setText(str(workspace.config.source or ""))
        self.calibration.entry.setText(str(workspace.calibration_path or ""))
        self.presets.list_benches()
        options = workspace.bench_options() | {"calibration": None}
        self.controls.show_command(command_line("check", **options))
        say(self.age, *_age_text(workspace.calibration))

    def _when_free(self, action: Callable[[], None]) -> None:
        try:
            self._workspace.when_bench_is_free(action)
        except LabError as error:
            self.controls.fail(error)

    def _check(self, bug_report: Path | None = None) -> None:
        config = self._workspace.config

        def work(progress: Progress) -> BenchReport:
            report = check_bench(config, bug_report=bug_report, overwrite=True)
            if bug_report:
                report.warnings.append(
                    f"Wrote {bug_report}. It names your files: read it before you pass it on."
                )
            return report

        self._when_free(lambda: self.job.start(work))

    def _save_report(self) -> None:
        suggestion = self._workspace.folder / "labapp-report.txt"
        if path := choose_output(self, "Save a report", suggestion, "Reports (*.txt *.zip)"):
            self._check(path)

    def _checked(self, report: BenchReport | Exception) -> None:
        if isinstance(report, BenchReport):
            self.devices.show_devices(
                report.devices, {failure.device: f"FAILED: {failure.cause}" for failure in report.failures}
            )
            problems = "\n".join([*map(str, report.failures), *report.warnings])
            self.controls.tell(
                problems or "Every device answers.", RED if report.failures else AMBER if problems else GREEN
            )

    def _set_up(self) -> None:
        config = self._workspace.config
        if config.source:
            self._edit(config, self._workspace.calibration_path)
        else:
            self._edit(parse_bench(preset_text("hardware")), None)

    def _edit(self, config: BenchConfig, calibration: Path | None) -> None:
        folder = self._workspace.folder

        def edit() -> None:
            folder.mkdir(parents=True, exist_ok=True)
            editor = self.editor = BenchEditor(config, folder, self)
            editor.accepted.connect(lambda: self._use_fitting(editor.saved_path, calibration))
            editor.open()

        self._when_free(edit)

    def _calibrate(self, unfinished: Path | None = None) -> None:
        workspace = self._workspace
        earlier = unfinished or workspace.calibration_path

        def superseded_by(path: Path | None) -> None:
            if unfinished and path and self.wizard and self.wizard.started_from == unfinished != path:
                unfinished.unlink(missing_ok=True)

        def kept(path: Path) -> None:
            superseded_by(path)
            workspace.keep(_UNFINISHED, path)

        def finished() -> None:
            if self.wizard and (path := self.wizard.saved_path):
                superseded_by(path)
                workspace.keep(_UNFINISHED, None)
                self.use(workspace.config.source, path)

        def calibrate() -> None:
            workspace.folder.mkdir(parents=True, exist_ok=True)
            mark = "simulated-" if workspace.config.simulated_roles else ""
            output = workspace.folder.resolve() / f"{mark}calibration-{datetime.now():%Y%m%d}.json"
            wizard = self.wizard = CalibrationWizard(workspace.config, output, self, earlier)
            workspace.stopping.connect(wizard.halt)
            wizard.stand_ins_accepted.connect(workspace.use_stand_ins)
            wizard.kept.connect(kept)
            wizard.finished.connect(finished)
            options = {"bench": workspace.config.source, "from": earlier, "output": output}
            self.controls.show_command(command_line("calibrate", **options))
            wizard.open()

        workspace.show_tab(self)
        self._when_free(calibrate)


def _age_text(record: Calibration | None) -> tuple[str, str | None]:
    """With its colour."""
    if record is None:
        return "Not calibrated: light levels cannot be set, and no photon counts are stored.", AMBER
    if record.date is None:
        return "An ideal simulated bench needs no calibration.", None
    days = (datetime.now(UTC) - record.date).days
    age = f"{counted(days, 'day')} ago" if days > 0 else "within the last day"
    oldest_days = (datetime.now(UTC) - min(each.measured for each in record.verdicts.values())).days
    if oldest_days > days:
        age += f"; its oldest step {counted(oldest_days, 'day')} ago"
    reach = " ".join(reach_facts(record).values())
    return f"Calibrated {age}. It reaches {reach}.", AMBER if oldest_days > _STALE_DAYS else GREEN


def _left_of(path: Path) -> str:
    return f"A calibration was not saved: it has {counted(len(load_calibration(path).verdicts), 'step')}."
