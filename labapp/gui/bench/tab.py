"""Which bench is in use, its calibration, and what its devices say."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QComboBox, QGridLayout, QTreeWidget, QTreeWidgetItem, QWidget

from labapp.bench.calibrations import load_calibration
from labapp.bench.control import BenchState
from labapp.bench.status import BenchStatus
from labapp.bench_file import PRESETS, BenchConfig, parse_bench, preset_text
from labapp.gui.bench.editor import BenchEditor
from labapp.gui.fields import Form, PathField, button, choose_output, plain_label, plain_tip, row, say
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Latest
from labapp.gui.offers import Offer
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.wizard import CalibrationWizard
from labapp.gui.wording import in_window_words, label_of
from labapp.gui.workspace import Workspace
from labapp.jobs.check import BenchReport, check_bench
from labapp.jobs.requests.bench import Init
from labapp.units import counted
from labapp_calibration.summary import reach_facts
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress

_STALE_DAYS = 30
_TEMPERATURE_PERIOD_MS = 2000
_UNFINISHED = "unfinished_calibration"
_PRESET_NAMES = {
    "standard": "Simulated: ideal",
    "misaligned": "Simulated: misaligned",
    "realistic": "Simulated: realistic, with flaws",
    "aperture-scan": "Simulated: aperture scan",
    "hardware": "A new real bench…",
}


class BenchTab(QWidget):
    def __init__(self, workspace: Workspace, show_manual_controls: Callable[[], None]) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = workspace.checking
        self.editor: BenchEditor | None = None
        self.wizard: CalibrationWizard | None = None
        self.offer = Offer(_UNFINISHED, _left_of, self._calibrate)
        self.presets = QComboBox()
        self.presets.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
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
        self.devices = QTreeWidget()
        self.devices.setHeaderLabels(["Device", "State and read-back values"])
        self.devices.setColumnWidth(0, 280)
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

    def _preset_path(self, preset: str) -> Path | None:
        return None if preset == "standard" else self._workspace.folder.resolve() / f"simulated-{preset}.toml"

    def _list_benches(self) -> None:
        self.presets.clear()
        paths = [self._preset_path(preset) for preset in PRESETS]
        for preset in PRESETS:
            self.presets.addItem(_PRESET_NAMES.get(preset, preset), preset)
        for path in self._workspace.remembered("benches"):
            if path not in paths:
                paths.append(path)
                self.presets.addItem(path.name, path)
                self.presets.setItemData(len(paths) - 1, plain_tip(str(path)), Qt.ItemDataRole.ToolTipRole)
        source = self._workspace.config.source
        self.presets.setCurrentIndex(paths.index(source) if source in paths else -1)

    def _picked(self) -> None:
        """A simulated preset becomes a file, so that it can be edited, and named in a command."""
        choice = self.presets.currentData()
        self._list_benches()
        if choice == "hardware":
            self._edit(parse_bench(preset_text(choice)), None)
            return
        path = choice if isinstance(choice, Path) else self._preset_path(choice)
        try:
            if isinstance(choice, str) and path and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                Init(path, preset=choice).run()
        except (LabError, OSError) as error:
            self.controls.fail(error)
        else:
            self.choose(path)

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
            self.choose(bench)
        elif calibration != self._workspace.calibration_path:
            self.use(bench, calibration)

    def _bench_changed(self) -> None:
        workspace = self._workspace
        self.bench.entry.setText(str(workspace.config.source or ""))
        self.calibration.entry.setText(str(workspace.calibration_path or ""))
        self._list_benches()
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
            say(self.age, "An ideal simulated bench needs no calibration.")
        else:
            days = (datetime.now(UTC) - record.date).days
            reach = " ".join(reach_facts(record).values())
            age = f"{counted(days, 'day')} ago" if days > 0 else "within the last day"
            oldest_days = (datetime.now(UTC) - min(each.measured for each in record.verdicts.values())).days
            if oldest_days > days:
                age += f"; its oldest step {counted(oldest_days, 'day')} ago"
            colour = AMBER if oldest_days > _STALE_DAYS else GREEN
            say(self.age, f"Calibrated {age}. It reaches {reach}.", colour)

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
            item = QTreeWidgetItem(
                self.devices, [f"{label_of(name)} ({options.driver})", in_window_words(mark + state)]
            )
            for key, value in facts["settings"].items() if facts else ():
                if value is not None:
                    QTreeWidgetItem(item, [label_of(key), _value_text(value)])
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


def _value_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_value_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _left_of(path: Path) -> str:
    return f"A calibration was not saved: it has {counted(len(load_calibration(path).verdicts), 'step')}."
