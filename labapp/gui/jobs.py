"""Work done away from the window's thread."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from PyQt6.QtCore import QObject, QTimer, pyqtSignal

from labapp_recon.errors import CancelledError, LabError
from labapp_recon.progress import Progress

Report = tuple[str, int, int]

log = logging.getLogger("labapp")


def _outcome(work: Callable[[], object]) -> object:
    """Its result, or what it raised."""
    try:
        return work()
    except Exception as error:
        if not isinstance(error, LabError | OSError):
            log.exception("An unexpected fault.")
        return error


class Mailbox(QObject):
    """Carries values to the window's thread. One that is not collected in time gives way to the next.

    A `paced` one takes its turn among the timers, which a stream of signals would starve on a busy computer.
    """

    _posted = pyqtSignal()

    def __init__(self, receive: Callable[[Any], None], parent: QObject, paced: bool = False) -> None:
        super().__init__(parent)
        self._receive = receive
        self._lock = threading.Lock()
        self._waiting: list[object] = []
        turn = QTimer(self)
        turn.setSingleShot(True)
        turn.timeout.connect(self._collect)
        self._posted.connect(turn.start if paced else self._collect)

    def post(self, value: object) -> None:
        with self._lock:
            announced = bool(self._waiting)
            self._waiting = [value]
        if not announced:
            self._posted.emit()

    def _collect(self) -> None:
        with self._lock:
            (value,) = self._waiting
            self._waiting = []
        self._receive(value)


class Job(QObject):
    """One long job at a time, which can be paused and cancelled wherever it reports progress."""

    started = pyqtSignal()
    progressed = pyqtSignal(str, int, int)
    stopping = pyqtSignal()
    ended = pyqtSignal(object)  # the result, or the error
    _returned = pyqtSignal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.running = False
        self._cancelled = threading.Event()
        self._going = threading.Event()
        self._reports = Mailbox(self._pass_on, self)
        self._newest: tuple[Report, ...] = ()
        self._passed_on: tuple[Report, ...] = ()
        self._returned.connect(self._end)

    def start(self, work: Callable[[Progress], object]) -> None:
        assert not self.running
        self.running = True
        self._newest = self._passed_on = ()
        self._cancelled.clear()
        self._going.set()
        self.started.emit()
        self._thread = threading.Thread(
            target=lambda: self._returned.emit(_outcome(lambda: work(self._progress))), daemon=True
        )
        self._thread.start()

    def pause(self, paused: bool) -> None:
        (self._going.clear if paused else self._going.set)()

    def cancel(self) -> None:
        self._cancelled.set()
        self._going.set()
        self.stopping.emit()

    @property
    def going_on(self) -> bool:
        return self.running and not self._cancelled.is_set()

    def rest(self, duration_s: float) -> None:
        """For the job itself: a wait that cancelling cuts short."""
        self._cancelled.wait(duration_s)

    def _progress(self, stage: str, done: int, total: int) -> None:
        # The last report of the stage before goes along, or a busy window would never see how that ended.
        reports = *[each for each in self._newest if each[0] != stage][-1:], (stage, done, total)
        if reports != self._newest:
            self._newest = reports
            self._reports.post(reports)
        self._going.wait()
        if self._cancelled.is_set():
            raise CancelledError

    def _pass_on(self, reports: tuple[Report, ...]) -> None:
        for report in reports:
            if report not in self._passed_on:
                self.progressed.emit(*report)
        self._passed_on = reports

    def _end(self, outcome: object) -> None:
        self._thread.join()  # it may still be inside the signal, which must not lose its sender
        self.running = False
        self.ended.emit(outcome)


class Latest(QObject):
    """Short work of which only the newest request matters."""

    _answered = pyqtSignal(int, object, bool)  # the request's number, its answer, whether that is the last

    def __init__(self, receive: Callable[[Any], None], parent: QObject) -> None:
        super().__init__(parent)
        self._receive = receive
        self._thread = ThreadPoolExecutor(1)
        self._asked = self._running = self._received = 0
        self._answered.connect(self._deliver)

    @property
    def busy(self) -> bool:
        return self._received != self._asked

    def ask(self, work: Callable[[], object]) -> None:
        number = self._asked = self._asked + 1

        def answer() -> None:
            if number == self._asked:
                self._running = number
                self._answered.emit(number, _outcome(work), True)

        self._thread.submit(answer)

    def wait(self) -> None:
        """Before it is deleted: a thread that signalled from it then would crash the process."""
        self._thread.submit(lambda: None).result()

    def show_early(self, value: object) -> None:
        """For the work itself. It ends here if a newer request is waiting."""
        if self._running != self._asked:
            raise CancelledError
        self._answered.emit(self._running, value, False)

    def _deliver(self, number: int, outcome: object, last: bool) -> None:
        if number == self._asked:
            if last:
                self._received = number
            self._receive(outcome)


class Pace:
    """Time left, from the rate since a stage began."""

    def __init__(self) -> None:
        self._start: tuple[str, int, float] | None = None

    def forget(self) -> None:
        self._start = None

    def left_s(self, stage: str, done: int, total: int) -> float | None:
        if self._start is None or self._start[0] != stage:
            self._start = stage, done, time.monotonic()
        _, first, started_s = self._start
        return (time.monotonic() - started_s) / (done - first) * (total - done) if done > first else None
