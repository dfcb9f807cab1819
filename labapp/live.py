"""Reconstructs while a run records. It takes the newest frame and drops the rest; the recording never waits."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from labapp.acquisition import RecordedFrame
from labapp.panels import Panel, frame_panel, phase_panel
from labapp.solving import FrameSolver
from recon.errors import LabError
from recon.fit import Fit
from recon.metrics import pcc
from recon.options import MethodOptions


@dataclass(frozen=True, eq=False)
class LivePicture:
    frame: RecordedFrame
    panels: tuple[Panel, ...]  # object, frame, approximant, reconstruction
    method: str
    note: str
    fit: Fit
    pcc: float
    solve_s: float


class LiveReconstruction:
    """Both callbacks run on its own thread. `options` may be changed at any time."""

    def __init__(
        self,
        options: MethodOptions,
        on_picture: Callable[[LivePicture], None],
        on_error: Callable[[str], None],
    ) -> None:
        self.options, self._on_picture, self._on_error = options, on_picture, on_error
        self._newest: RecordedFrame | None = None
        self._closing, self._changed = False, threading.Condition()
        self._solvers: tuple[object, FrameSolver, FrameSolver] | None = None
        self._thread = threading.Thread(target=self._run, name="live reconstruction", daemon=True)

    def submit(self, frame: RecordedFrame) -> None:
        with self._changed:
            self._newest = frame
            self._changed.notify()

    def __enter__(self) -> Self:
        # Torch's threads spin when they outnumber the cores, and the recording needs one.
        self._threads_before = torch.get_num_threads()
        torch.set_num_threads(max(min(self._threads_before, (os.cpu_count() or 1) - 1), 1))
        self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        """Returns once the last frame is shown."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()
        torch.set_num_threads(self._threads_before)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest is not None or self._closing)
                frame, self._newest = self._newest, None
            if frame is None:
                return
            try:
                self._on_picture(self._picture(frame))
            except Exception as error:  # whatever goes wrong here, the recording goes on
                self._on_error(str(error) if isinstance(error, LabError) else repr(error))

    def _picture(self, frame: RecordedFrame) -> LivePicture:
        geometry, modulation, options = frame.outline.geometry, frame.outline.modulation, self.options
        if self._solvers is None or self._solvers[0] != (options, frame.photons):
            self._solvers = (
                (options, frame.photons),
                FrameSolver(
                    MethodOptions("approximant"), geometry, modulation, [frame.photons], judged=False
                ),
                FrameSolver(options, geometry, modulation, [frame.photons]),
            )
        _, approximant, solver = self._solvers
        started_s = time.perf_counter()
        solved = solver.solve(frame.counts, frame.photons, frame.reference)
        solve_s = time.perf_counter() - started_s
        range_rad, name = modulation.phase_range_rad, solver.method.name
        truth_rad = frame.greys * np.float32(range_rad / 255)
        first_guess_rad = approximant.solve(frame.counts, frame.photons, frame.reference).phase_rad
        panels = (
            phase_panel("Object", truth_rad, geometry, range_rad),
            frame_panel(frame.counts, frame.reference, geometry),
            phase_panel("Approximant", first_guess_rad, geometry),
            phase_panel(
                f"Reconstruction: {name}",
                solved.phase_rad,
                geometry,
                None if name == "approximant" else range_rad,
            ),
        )
        return LivePicture(
            frame, panels, name, solver.method.note, solved.fit, pcc(solved.phase_rad, truth_rad), solve_s
        )
