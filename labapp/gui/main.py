"""Starts the window."""

import logging
import signal
import sys
import threading
from importlib import import_module
from logging.handlers import RotatingFileHandler
from pathlib import Path
from types import TracebackType

import platformdirs
from PyQt6.QtCore import QSettings, QTimer
from PyQt6.QtWidgets import QApplication, QMessageBox

from labapp.bench.calibrations import calibration_for
from labapp.bench_file import load_bench
from labapp.gui.jobs import log
from labapp.gui.theme import apply_theme
from labapp.gui.window import MainWindow
from labapp.jobs.requests.bench import OpenWindow
from labapp_drivers.shutdown import watch_for_termination
from labapp_recon.errors import message_of


def open_window(
    settings: QSettings, bench: Path | None = None, calibration: Path | None = None
) -> MainWindow:
    """With no files named, the bench of last time."""
    window = MainWindow(settings)
    if not (bench or calibration):
        bench, calibration = (
            Path(text) if (text := settings.value(name)) else None for name in ("bench", "calibration")
        )
    if (bench or calibration) and not window.bench.use(bench, calibration):
        window.tabs.setCurrentWidget(window.bench)
    window.show()
    return window


def run(request: OpenWindow) -> int:
    bench, calibration, folder = (
        Path(path) if path else None for path in (request.bench, request.calibration, request.folder)
    )
    calibration_for(load_bench(bench), calibration)  # a mistyped name is refused in the terminal
    app = QApplication(sys.argv[:1])
    apply_theme(app)
    log_path = platformdirs.user_log_path("labapp", ensure_exists=True) / "labapp.log"
    to_file = RotatingFileHandler(log_path, maxBytes=2_000_000, backupCount=3, encoding="utf-8")
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(to_file)
    settings = QSettings(
        str(platformdirs.user_config_path("labapp") / "window.ini"), QSettings.Format.IniFormat
    )
    if folder:
        settings.setValue("folder", str(folder.resolve()))
    window = open_window(settings, bench, calibration)
    log.info("This log is also kept in %s", log_path)

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # Left alone, PyQt would abort the process, and a recording with it.
        log.error("An unexpected fault.", exc_info=error)
        QMessageBox.warning(window, "labapp", f"{message_of(error)}\n\nThe details are in {log_path}.")

    sys.excepthook = report
    watch_for_termination()
    signal.signal(signal.SIGINT, lambda *_: window.close())
    heartbeat = QTimer(window)  # Python handles signals only while it runs
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start(200)
    threading.Thread(
        target=import_module, args=("labapp.jobs.live",), daemon=True
    ).start()  # torch takes seconds
    return app.exec()
