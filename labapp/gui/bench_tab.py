"""Which bench is in use, its calibration, and what its devices say."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QGridLayout, QTreeWidget, QTreeWidgetItem, QWidget

from labapp.bench.control import BenchState
from labapp.bench.status import BenchStatus
from labapp.bench_file import parse_bench, preset_text
from labapp.gui.bench_editor import BenchEditor
from labapp.gui.fields import Form, PathField, button, choose_output, plain_label, row, say
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Latest
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.wizard import CalibrationWizard
from labapp.gui.workspace import Workspace
from labapp.jobs.check import BenchReport, check_bench
from labapp_calibration.summary import reach_facts
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress

_STALE_DAYS = 30
_TEMPERATURE_PERIOD_MS = 2000


class BenchTab(QWidget):
    def __init__(self, workspace: Workspace, show_manual_controls: Callable[[], None]) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = workspace.checking
        self.editor: BenchEditor | None = None
        self.wizard: CalibrationWizard | None = None
        self.bench = PathField("", "Benches (*.toml);;All (*)", words={"": "The simulated standard bench"})
        self.calibration = PathField("", "Calibrations (*.json);;All (*)", words={"": "None"})
        self.bench.entry.setPlaceholderText("the simulated standard bench")
        self.set_up = button(
            "Set up devices…", "Drivers, ports, screens and optics, with a test for each", self._set_up
        )
        self.calibrate = button(
            "Calibrate…", "Measure camera, photon scale, geometry and SLM, step by step", self._calibrate
        )
        self.age = plain_label()
        self.temperature = plain_label()
        self.release = button(
            "Disconnect", "Free the devices for another program. The camera may warm up", self._disconnect
        )
        self.devices = QTreeWidget()
        self.devices.setHeaderLabels(["Device", "State and read-back values"])
        self.devices.setColumnWidth(0, 220)
        form = Form()
        form.add("1. Bench", self.bench, "The file that says which instruments stand on the table")
        form.add("", self.set_up)
        form.add("2. Calibration", self.calibration, "A file that the wizard or `labapp calibrate` wrote")
        form.add("", self.calibrate)
        form.add("", self.age)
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
        self.bench.changed.connect(self._typed)
        self.calibration.changed.connect(self._typed)
        workspace.watching.ended.connect(lambda: self._list({}, {}))
        workspace.status_changed.connect(self._status_changed)
        self._listed = workspace.status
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

    def show_state(self, state: BenchState) -> None:
        if self._workspace.watching.going_on:
            self._list(state.devices, {})

    def _status_changed(self, status: BenchStatus) -> None:
        """Values that were read back before another job or Make safe may no longer be true."""
        if not self._workspace.watching.going_on and not status.stopping and status != self._listed:
            self._list({}, {})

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
            self.use(bench, None)  # a calibration belongs to one bench
        elif calibration != self._workspace.calibration_path:
            self.use(bench, calibration)

    def _bench_changed(self) -> None:
        workspace = self._workspace
        self.bench.entry.setText(str(workspace.config.source or ""))
        self.calibration.entry.setText(str(workspace.calibration_path or ""))
        options = workspace.bench_options() | {"calibration": None}
        self.controls.show_command(command_line("check", **options))
        self._list({}, {})
        record = workspace.calibration
        if record is None:
            say(
                self.age,
                "Not calibrated: light levels cannot be set, and no photon counts are stored.",
                AMBER,
            )
        elif record.date is None:
            say(self.age, "The simulated standard bench needs no calibration.")
        else:
            days = (datetime.now(UTC) - record.date).days
            reach = " ".join(reach_facts(record).values())
            age = f"{days} day{'s' * (days > 1)} ago" if days > 0 else "within the last day"
            say(self.age, f"Calibrated {age}. It reaches {reach}.", AMBER if days > _STALE_DAYS else GREEN)

    def _list(self, working: Mapping[str, Mapping[str, Any]], failed: Mapping[str, str]) -> None:
        bar = self.devices.verticalScrollBar()
        assert bar is not None
        scrolled = bar.value()
        self.devices.clear()
        self._listed = self._workspace.status
        self.release.setEnabled(bool(self._listed.devices))
        for name, options in self._workspace.config.devices.items():
            facts = working.get(name)
            link = "connected" if name in self._listed.devices else "not connected"
            state = failed.get(name) or (f"answers: {facts['model']} {facts['serial']}" if facts else link)
            mark = "SIMULATED, " * (name in self._workspace.config.simulated_roles)
            item = QTreeWidgetItem(self.devices, [f"{name} ({options.driver})", mark + state])
            for key, value in facts["settings"].items() if facts else ():
                if value is not None:
                    QTreeWidgetItem(item, [key, f"{value:.6g}" if isinstance(value, float) else str(value)])
        self.devices.expandAll()
        bar.setValue(scrolled)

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
            self._list(
                report.devices, {failure.device: f"FAILED: {failure.cause}" for failure in report.failures}
            )
            problems = "\n".join([*map(str, report.failures), *report.warnings])
            self.controls.tell(
                problems or "Every device answers.", RED if report.failures else AMBER if problems else GREEN
            )

    def _set_up(self) -> None:
        workspace = self._workspace

        def edit() -> None:
            config = workspace.config if workspace.config.source else parse_bench(preset_text("hardware"))
            workspace.folder.mkdir(parents=True, exist_ok=True)
            editor = self.editor = BenchEditor(config, workspace.folder, self)
            calibration = workspace.calibration_path if config.source else None
            editor.accepted.connect(
                lambda: self.use(editor.saved_path, calibration) or self.use(editor.saved_path, None)
            )
            editor.open()

        self._when_free(edit)

    def _calibrate(self) -> None:
        workspace = self._workspace

        def calibrate() -> None:
            workspace.folder.mkdir(parents=True, exist_ok=True)
            mark = "simulated-" if workspace.config.simulated_roles else ""
            output = workspace.folder / f"{mark}calibration-{datetime.now():%Y%m%d}.json"
            wizard = self.wizard = CalibrationWizard(workspace.config, output, self)
            workspace.stopping.connect(wizard.halt)
            wizard.stand_ins_accepted.connect(workspace.use_stand_ins)
            wizard.finished.connect(
                lambda: wizard.saved_path and self.use(workspace.config.source, wizard.saved_path)
            )
            self.controls.show_command(
                command_line("calibrate", bench=workspace.config.source, output=output)
            )
            wizard.open()

        self._when_free(calibrate)
