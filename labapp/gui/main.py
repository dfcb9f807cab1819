"""Starts the window, and sees to it that it ends in order."""

import logging
import os
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from types import FrameType, TracebackType

import platformdirs
from PyQt6.QtCore import QSettings, QTimer
from PyQt6.QtWidgets import QApplication, QMessageBox

from labapp.bench.calibrations import calibration_for
from labapp.bench.log_file import log_path, logging_to_file
from labapp.bench_file import load_bench
from labapp.gui.bench_dialogs import warn
from labapp.gui.fields import resize_within_screen
from labapp.gui.jobs import log
from labapp.gui.theme import apply_theme
from labapp.gui.window import MainWindow
from labapp.jobs.requests.bench import OpenWindow
from labapp_drivers.shutdown import TERMINATING_SIGNALS, make_all_safe, watch_for_termination
from labapp_drivers.watchdog import recover
from labapp_recon.errors import message_of


def open_window(
    settings: QSettings, bench: Path | None = None, calibration: Path | None = None
) -> MainWindow:
    """With no files named, the bench of last time."""
    recovered = recover()
    window = MainWindow(settings)
    if not (bench or calibration):
        bench, calibration = (
            Path(text) if (text := settings.value(name)) else None for name in ("bench", "calibration")
        )
    if (bench or calibration) and not (
        window.bench.use(bench, calibration) if calibration else window.bench.choose(bench)
    ):
        window.tabs.setCurrentWidget(window.bench)
    window.show()
    if recovered:
        warn(window, "The last session", "\n\n".join(recovered)).open()
    return window


def run(request: OpenWindow) -> int:
    bench, calibration, folder = (
        Path(path) if path else None for path in (request.bench, request.calibration, request.folder)
    )
    calibration_for(load_bench(bench), calibration)  # a mistyped name is refused in the terminal
    app = QApplication(sys.argv[:1])
    apply_theme(app)
    settings = QSettings(
        str(platformdirs.user_config_path("labapp") / "window.ini"), QSettings.Format.IniFormat
    )
    if folder:
        settings.setValue("folder", str(folder.resolve()))

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # Left alone, PyQt would abort the process, and a recording with it.
        log.error("An unexpected fault.", exc_info=error)
        QMessageBox.warning(window, "labapp", f"{message_of(error)}\n\nThe details are in {log_path()}.")

    with logging_to_file():
        window = open_window(settings, bench, calibration)
        if not settings.contains("geometry"):
            resize_within_screen(window, window.size())
        log.info("This log is also kept in %s", log_path())
        sys.excepthook = report
        return run_to_the_end(app, window)


def run_to_the_end(app: QApplication, window: MainWindow) -> int:
    """Returns the exit status. An exception must not cross Qt, so a signal only asks the window to end."""
    status = 0

    def end(number: int, frame: FrameType | None) -> None:
        nonlocal status
        status = 128 + number
        make_all_safe()
        QTimer.singleShot(0, window.shut_down)

    for number in (signal.SIGINT, *TERMINATING_SIGNALS):
        signal.signal(number, end)
    watch_for_termination()
    app.commitDataRequest.connect(make_all_safe)  # the user is logging off
    heartbeat = QTimer(window)  # Python handles signals only while it runs
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start(100)
    loading = threading.Thread(target=import_module, args=("labapp.jobs.live",))  # it takes seconds
    loading.start()
    try:
        app.exec()
    finally:
        window.workspace.close()
    if (last := window.workspace.holder.status()).fault:
        print(last, file=sys.stderr)
        if status == 0:  # somebody closed the window, and is there to read it
            warn(None, "Not safe", str(last)).exec()
    if window.running_jobs:  # a thread that is still inside C++ when Python exits would abort the process
        logging.shutdown()
        os._exit(status or 1)
    loading.join()
    window.wait_for_short_work()
    return status
