"""Reconstructs while the camera runs. It takes only the newest frame, so a recording never waits."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from labapp.exposing import Shot
from labapp.ptychography.exposing import ScanShot
from labapp.ptychography.pictures import image_panel, mosaic_panel
from labapp.solving import FrameSolver
from labapp.views.panels import Panel, frame_panel, phase_panel
from labapp_recon.defocus.evidence import FitJudge
from labapp_recon.errors import message_of
from labapp_recon.metrics import pcc
from labapp_recon.options import MethodOptions
from labapp_recon.ptychography.options import PtychographyOptions
from labapp_recon.ptychography.scan.methods import choose_scan_method


@dataclass(frozen=True, eq=False)
class LivePicture:
    frame: Shot
    panels: dict[str, Panel]  # object (if known), frame, approximant or stack, reconstruction
    method: str
    note: str
    misfit: float  # above 1, the reconstruction does not explain its frame
    pcc: float | None
    solve_s: float


class LiveReconstruction:
    """Both callbacks run on its own thread. `options` may be changed at any time."""

    def __init__(
        self,
        options: MethodOptions | PtychographyOptions,
        on_picture: Callable[[LivePicture], None],
        on_error: Callable[[str], None],
    ) -> None:
        self.options, self._on_picture, self._on_error = options, on_picture, on_error
        self._newest: Shot | None = None
        self._closing = False
        self._changed = threading.Condition()
        self._judge = options, FitJudge()
        self._thread = threading.Thread(target=self._run, name="live reconstruction", daemon=True)

    def submit(self, frame: Shot) -> None:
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
                frame = self._newest
                self._newest = None
            if frame is None:
                return
            if self._judge[0] != self.options:
                self._judge = self.options, FitJudge()
            try:
                self._on_picture(picture_of(frame, *self._judge))
            except Exception as error:  # whatever goes wrong here, the recording goes on
                self._on_error(message_of(error))


def _scan_picture(shot: ScanShot, options: PtychographyOptions) -> LivePicture:
    """From the apertures so far."""
    method = choose_scan_method(options, shot.reader.scan)
    started_s = time.perf_counter()
    solved = method.solve(shot.reader.scan, *shot.stack)
    solve_s = time.perf_counter() - started_s
    image = np.abs(solved.image)
    truth = None if shot.greys is None else shot.greys / np.float32(255)
    title = f"{method.name}, {shot.stack[1].any((1, 2)).sum()} of {shot.reader.scan.count} apertures"
    panels = {} if truth is None else {"object": image_panel("Object", truth)}
    panels |= {
        "frame": frame_panel(shot.counts, shot.reference, shot.geometry),
        "stack": mosaic_panel(shot.stack[0]),
        "reconstruction": image_panel(title, image),
    }
    return LivePicture(
        shot, panels, method.name, "", solved.misfit, None if truth is None else pcc(image, truth), solve_s
    )


def picture_of(frame: Shot, options: MethodOptions | PtychographyOptions, judge: FitJudge) -> LivePicture:
    """A resumed run may be of the other layout than `options`; it then gets its own default method."""
    if isinstance(frame, ScanShot):
        return _scan_picture(
            frame, options if isinstance(options, PtychographyOptions) else PtychographyOptions()
        )
    options = options if isinstance(options, MethodOptions) else MethodOptions()
    geometry = frame.geometry
    range_rad = frame.modulation.phase_range_rad
    bench = (geometry, frame.modulation, (frame.photons,))
    measured = (frame.counts, frame.photons, frame.reference)
    solver = FrameSolver(options, *bench)
    started_s = time.perf_counter()
    solved = solver.solve(*measured)
    solve_s = time.perf_counter() - started_s
    name = solver.method.name
    first_guess_rad = (
        FrameSolver(MethodOptions("approximant"), *bench, judged=False).solve(*measured).phase_rad
    )
    truth_rad = None if frame.greys is None else frame.greys * np.float32(range_rad / 255)
    panels = {} if truth_rad is None else {"object": phase_panel("Object", truth_rad, geometry, range_rad)}
    panels |= {
        "frame": frame_panel(frame.counts, frame.reference, geometry),
        "approximant": phase_panel("Approximant", first_guess_rad, geometry),
        "reconstruction": phase_panel(
            f"Reconstruction: {name}",
            solved.phase_rad,
            geometry,
            None if name == "approximant" else range_rad,
        ),
    }
    misfit = judge.misfit(solved.evidence, frame.photons)
    score = None if truth_rad is None else pcc(solved.phase_rad, truth_rad)
    return LivePicture(frame, panels, name, solver.method.note, misfit, score, solve_s)
