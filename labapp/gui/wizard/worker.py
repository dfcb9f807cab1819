"""Owns the bench, and runs the wizard's jobs away from the window's thread."""

from contextlib import ExitStack
from dataclasses import replace

from PyQt6.QtCore import QObject, pyqtSignal

from labapp.bench_file import BenchConfig
from labapp.benches import open_bench
from labapp.gui.jobs import Job
from labapp_calibration.record import Calibration
from labapp_calibration.steps.catalogue import Step, run_step, starting_record
from labapp_calibration.steps.session import Choices, Session
from labapp_drivers.operator import Operator
from labapp_drivers.protocols import Frame
from labapp_drivers.shutdown import watch_for_termination
from labapp_recon.progress import Progress

_PREVIEW_PX = 256


class Worker(Job):
    plotted = pyqtSignal(object)
    framed = pyqtSignal(object)

    def __init__(self, operator: Operator, parent: QObject) -> None:
        super().__init__(parent)
        watch_for_termination()
        self._operator = operator
        self._open = ExitStack()
        self.session: Session | None = None

    def open(self, config: BenchConfig, earlier: Calibration | None) -> None:
        """Connect, if that has not been done, and end with the record to work on."""

        def work(progress: Progress) -> Calibration:
            if self.session is None:
                bench = self._open.enter_context(open_bench(config, operator=self._operator))
                self.session = Session(
                    bench, config.geometry, Choices(), progress, self.plotted.emit, self._preview
                )
            return starting_record(self.session, earlier)

        self.start(work)

    def measure(self, record: Calibration, step: Step, choices: Choices) -> None:
        def work(progress: Progress) -> Calibration:
            assert self.session is not None
            self.session.bench.resume()
            progress("Starting", 0, 0)  # a stop that came before the resume still counts
            return run_step(replace(self.session, choices=choices), record, step)

        self.start(work)

    def stop(self) -> None:
        """Makes the bench safe at once, without waiting for the job."""
        self.cancel()
        if self.session is not None:
            self.session.bench.make_safe()

    def close(self) -> None:
        self.start(lambda progress: self._open.close())

    def _preview(self, frame: Frame) -> None:
        step = max(1, min(frame.shape) // _PREVIEW_PX)
        self.framed.emit(frame[::step, ::step].copy())
