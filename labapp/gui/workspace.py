"""What the tabs share: the bench, its calibration, the folder, the models, and who is using the bench."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PyQt6.QtCore import QObject, QSettings, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labapp.bench.calibrations import calibration_for
from labapp.bench_file import BenchConfig, load_bench
from labapp.gui.bench_dialogs import DialogOperator, offer_stand_ins
from labapp.gui.jobs import Job, log
from labapp.jobs.selftest import default_folder
from labapp_calibration.record import Calibration
from labapp_drivers.errors import ConnectError
from labapp_drivers.shutdown import make_all_safe
from labapp_recon.errors import LabError

_REMEMBERED = 10


class Workspace(QObject):
    bench_changed = pyqtSignal()
    models_changed = pyqtSignal()
    recorded = pyqtSignal(object)  # a dataset's path
    interlock_changed = pyqtSignal(str)

    def __init__(self, window: QWidget, settings: QSettings) -> None:
        super().__init__(window)
        self.window = window
        self.settings = settings
        self.operator = DialogOperator(window)
        self.config: BenchConfig = load_bench()
        self.calibration: Calibration | None = calibration_for(self.config)
        self.calibration_path: Path | None = None
        self.watching, self.recording = Job(self), Job(self)  # the two that open the bench
        self._next: Callable[[], None] | None = None
        self.watching.ended.connect(self._released)

    @property
    def folder(self) -> Path:
        return Path(self.settings.value("folder") or default_folder())

    def remembered(self, name: str) -> list[Path]:
        return [path for path in map(Path, self.settings.value(name, [], list)) if path.exists()]

    def remember(self, name: str, path: Path) -> None:
        paths = dict.fromkeys([path.resolve(), *self.remembered(name)])
        self.settings.setValue(name, [str(path) for path in paths][:_REMEMBERED])

    def add_model(self, path: Path) -> None:
        self.remember("models", path)
        self.models_changed.emit()

    def use_bench(self, bench: Path | None, calibration: Path | None) -> None:
        """Raises, and changes nothing, if either file is wrong."""
        self.require_not_recording()
        config = load_bench(bench)
        self.calibration = calibration_for(config, calibration)
        self.config, self.calibration_path = config, calibration
        self.settings.setValue("bench", str(config.source or ""))
        self.settings.setValue("calibration", str(calibration.resolve()) if calibration else "")
        self.stop_bench(self.watching)
        self.bench_changed.emit()

    def bench_options(self) -> dict[str, object]:
        """For a command line."""
        stand_ins = [name for name, options in self.config.devices.items() if options.simulated]
        chosen = ",".join(stand_ins) if self.config.source and not self.config.is_ideal else None
        return {"bench": self.config.source, "calibration": self.calibration_path, "simulate": chosen}

    def offer_stand_ins(self, outcome: object) -> bool:
        """Whether the operator has agreed to simulate the devices that failed. That is never remembered."""
        config = (
            offer_stand_ins(self.window, self.config, outcome) if isinstance(outcome, ConnectError) else None
        )
        if config is not None:
            self.config = config
            if self.calibration is None:
                with suppress(LabError):
                    self.calibration = calibration_for(config)
            self.bench_changed.emit()
        return config is not None

    def require_not_recording(self) -> None:
        if self.recording.running:
            raise LabError("A run is being recorded. Let it finish, or stop it on the Acquire tab.")

    def when_bench_is_free(self, action: Callable[[], None]) -> None:
        """Ends a live view first. A recording is never ended."""
        self.require_not_recording()
        if self.watching.running:
            self._next = action
            self.stop_bench(self.watching)
        else:
            action()

    def stop_bench(self, job: Job) -> None:
        if job.running:
            job.cancel()
            self.operator.cancel()

    def make_safe(self) -> None:
        """Does not wait for the jobs, nor make the window wait for a slow device."""
        self._next = None
        threading.Thread(target=make_all_safe, name="make safe").start()
        for job in (self.watching, self.recording):
            self.stop_bench(job)
        log.warning("Make safe: cutting the EM gain and closing the shutter.")

    def _released(self) -> None:
        action = self._next
        self._next = None
        if action:
            action()
