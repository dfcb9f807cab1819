"""What the tabs share: the bench, its calibration, the folder, the models, and who is using the bench."""

import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PyQt6.QtCore import QObject, QSettings, QTimer, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labapp.bench.calibrations import calibration_for
from labapp.bench.holder import BenchHolder
from labapp.bench_file import BenchConfig, load_bench
from labapp.benches import true_bench
from labapp.gui.bench_dialogs import DialogOperator, offer_stand_ins
from labapp.gui.jobs import Job, log
from labapp.jobs.selftest import default_folder
from labapp_calibration.record import Calibration
from labapp_drivers.errors import ConnectError, DeviceError
from labapp_drivers.shutdown import not_safe_message
from labapp_recon.errors import LabError

_REMEMBERED = 10
_STATUS_PERIOD_MS = 100


class Workspace(QObject):
    bench_changed = pyqtSignal()
    models_changed = pyqtSignal()
    recorded = pyqtSignal(object)  # a dataset's path
    status_changed = pyqtSignal(object)
    stopping = pyqtSignal()  # Make safe was pressed
    kept = pyqtSignal()  # a file was noted for this bench, or forgotten
    tab_wanted = pyqtSignal(object)

    def __init__(self, window: QWidget, settings: QSettings) -> None:
        super().__init__(window)
        self.window = window
        self.settings = settings
        self.operator = DialogOperator(window)
        self.config: BenchConfig = load_bench()
        self.calibration: Calibration | None = calibration_for(self.config)
        self.calibration_path: Path | None = None
        self.holder = BenchHolder(self.config, true_bench)
        self.holder.hold()
        self.status = self.holder.status()
        self.watching = Job(self)
        self.recording = Job(self)
        self.checking = Job(self)
        self.queueing = Job(self)
        self.recording_jobs = (self.recording, self.queueing)
        self._bench_jobs = (self.watching, self.checking, *self.recording_jobs)
        self._next: Callable[[], None] | None = None
        for job in self._bench_jobs:
            job.ended.connect(self._released)
        self._status_timer = QTimer(self)
        self._status_timer.timeout.connect(self.read_status)
        self._status_timer.start(_STATUS_PERIOD_MS)

    @property
    def folder(self) -> Path:
        return Path(self.settings.value("folder") or default_folder())

    def remembered(self, name: str) -> list[Path]:
        return [path for path in map(Path, self.settings.value(name, [], list)) if path.exists()]

    def remember(self, name: str, path: Path) -> None:
        paths = dict.fromkeys([path.resolve(), *self.remembered(name)])
        self.settings.setValue(name, [str(path) for path in paths][:_REMEMBERED])

    def recall(self, name: str, default: str = "") -> str:
        """What was kept for the bench in use."""
        return str(self.settings.value(_bench_key(self.config.source, name), default))

    def recall_path(self, name: str) -> Path | None:
        return _existing(self.recall(name))

    def keep(self, name: str, value: Path | str | None) -> None:
        text = str(value.resolve() if isinstance(value, Path) else value or "")
        self.settings.setValue(_bench_key(self.config.source, name), text)
        if not isinstance(value, str):
            self.settings.sync()  # or a crash would lose the way back to the file
            self.kept.emit()

    def calibration_of(self, bench: Path | None) -> Path | None:
        """The one that it was last used with."""
        return _existing(self.settings.value(_bench_key(bench, "calibration"), ""))

    def show_tab(self, tab: QWidget) -> None:
        self.tab_wanted.emit(tab)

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
        self.keep("calibration", calibration)
        if config.source:
            self.remember("benches", config.source)
        self.when_bench_is_free(lambda: self.holder.change_to(config))
        self.bench_changed.emit()

    def bench_options(self) -> dict[str, object]:
        """For a command line."""
        chosen = ",".join(self.config.added_stand_ins)
        return {"bench": self.config.source, "calibration": self.calibration_path, "simulate": chosen}

    def offer_stand_ins(self, outcome: object) -> bool:
        """Whether the operator has agreed to simulate the devices that failed. That is never remembered."""
        config = (
            offer_stand_ins(self.window, self.config, outcome) if isinstance(outcome, ConnectError) else None
        )
        if config is not None:
            self.use_stand_ins(config)
        return config is not None

    def use_stand_ins(self, config: BenchConfig) -> None:
        self.config = config
        self.holder.change_to(config)
        if self.calibration is None:
            with suppress(LabError):
                self.calibration = calibration_for(config)
        self.bench_changed.emit()

    @property
    def is_recording(self) -> bool:
        return any(job.running for job in self.recording_jobs)

    def require_not_recording(self) -> None:
        if self.queueing.running:
            raise LabError("The queue has the bench. Let it finish, or stop it on the Queue tab.")
        if self.recording.running:
            raise LabError("A run is being recorded. Let it finish, or stop it on the Acquire tab.")

    def when_bench_is_free(self, action: Callable[[], None]) -> None:
        """Ends a live view first, and waits for a check. A recording is never ended."""
        self.require_not_recording()
        if self.watching.running or self.checking.running:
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
        log.warning("Make safe: cutting the EM gain and closing the shutter.")
        self._next = None
        for job in self._bench_jobs:
            job.cancel()
        threading.Thread(target=_logging_failure, args=(self.holder.make_safe,), name="make safe").start()
        self.stopping.emit()
        self.operator.cancel()

    def read_status(self) -> None:
        status = self.holder.status()
        if status != self.status:
            self.status = status
            self.status_changed.emit(status)

    def close(self) -> None:
        self._status_timer.stop()
        _logging_failure(self.holder.close)

    def _released(self) -> None:
        self.read_status()
        action = self._next
        self._next = None
        if action:
            action()


def _bench_key(bench: Path | None, name: str) -> str:
    return f"bench-{zlib.crc32(bytes(bench.resolve()) if bench else b''):08x}/{name}"


def _existing(text: str) -> Path | None:
    return Path(text) if text and Path(text).exists() else None


def _logging_failure(action: Callable[[], None]) -> None:
    try:
        action()
    except DeviceError as error:
        log.error("%s", not_safe_message(error))
