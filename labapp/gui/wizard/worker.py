"""Owns the bench, and runs the wizard's jobs on one thread away from the window's."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from PyQt6.QtCore import QObject, pyqtSignal

from calibration.record import Calibration
from calibration.steps.catalogue import Step, run_step, starting_record
from calibration.steps.session import Choices, Session
from drivers.operator import Operator
from drivers.protocols import Frame
from drivers.shutdown import watch_for_termination
from labapp.bench_file import BenchConfig
from labapp.benches import open_bench
from recon.errors import CancelledError, LabError

_PREVIEW_PX = 256


class Worker(QObject):
    """Every job ends with one `ended`: its result, or the LabError that stopped it."""

    progressed = pyqtSignal(str, int, int)
    plotted = pyqtSignal(object)
    framed = pyqtSignal(object)
    ended = pyqtSignal(object)
    closed = pyqtSignal(object)  # None, or why the bench could not be left safe

    def __init__(self, operator: Operator, parent: QObject) -> None:
        super().__init__(parent)
        watch_for_termination()
        self._operator = operator
        self._thread = ThreadPoolExecutor(1, "calibration")
        self._open = ExitStack()
        self._stopping = threading.Event()
        self.session: Session | None = None

    def start(self, config: BenchConfig, earlier: Calibration | None) -> None:
        """Connect, if that has not been done, and end with the record to work on."""

        def job() -> Calibration:
            if self.session is None:
                bench = self._open.enter_context(open_bench(config, operator=self._operator))
                self.session = Session(
                    bench, config.geometry, Choices(), self._progress, self.plotted.emit, self._preview
                )
            return starting_record(self.session, earlier)

        self.submit(job)

    def measure(self, record: Calibration, step: Step, choices: Choices) -> None:
        def job() -> Calibration:
            assert self.session is not None
            self.session.bench.resume()
            self._progress("Starting", 0, 0)  # a stop that came before the resume still counts
            return run_step(replace(self.session, choices=choices), record, step)

        self.submit(job)

    def submit(self, job: Callable[[], object]) -> None:
        self._stopping.clear()
        self._thread.submit(lambda: self.ended.emit(_outcome(job)))

    def stop(self) -> None:
        """Makes the bench safe at once, without waiting for the job."""
        self._stopping.set()
        if self.session is not None:
            self.session.bench.make_safe()

    def close(self) -> None:
        self._thread.submit(lambda: self.closed.emit(_outcome(self._open.close)))
        self._thread.shutdown(wait=False)

    def _progress(self, stage: str, done: int, total: int) -> None:
        if self._stopping.is_set():
            raise CancelledError
        self.progressed.emit(stage, done, total)

    def _preview(self, frame: Frame) -> None:
        step = max(1, min(frame.shape) // _PREVIEW_PX)
        self.framed.emit(frame[::step, ::step].copy())


def _outcome(job: Callable[[], object]) -> object:
    try:
        return job()
    except LabError as error:
        return error
    except OSError as error:
        return LabError(str(error))
    except Exception as error:  # the window must hear of it, or it would wait for ever
        logging.getLogger(__name__).exception("A calibration job failed.")
        return LabError(f"An unexpected fault stopped it: {type(error).__name__}: {error}")
