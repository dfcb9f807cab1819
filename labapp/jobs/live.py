"""Reconstructs while the camera runs. It takes only the newest frame, so a recording never waits."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import torch  # noqa: F401  (importing this module loads torch ahead of the first frame)

from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities.base import Exposure
from labapp.views.panels import Panel, error_bars_panel, estimate_panels, frame_panel, truth_panel
from labapp.views.review import FLAGGED, method_label
from labapp_recon import threads
from labapp_recon.errors import message_of
from labapp_recon.measurement import Estimate, Measurement
from labapp_recon.metrics import pcc
from labapp_recon.solver import Solver, with_evidence

Verdict = tuple[float, tuple[str, ...]]

_JUDGING_SHARE = 0.06  # of the time, at most
_LONGEST_UNJUDGED_S = 3.0
# Of two pictures that are finished together only one is seen, so the workers start apart.
_HEAD_START_SHARE = 0.3  # of the time that a picture takes
_LONGEST_HEAD_START_S = 0.1


@dataclass(frozen=True, eq=False)
class LivePicture:
    frame: Exposure
    panels: dict[str, Panel]
    method: str
    note: str
    misfit: float  # above 1, the reconstruction does not explain its frame. It may be a recent frame's
    solve_s: float

    @cached_property
    def pcc(self) -> float | None:
        known = "object" in self.panels
        return pcc(self.panels["reconstruction"].image, self.panels["object"].image) if known else None


class _Course:
    """Frames of one light level, by one method. Where they come quickly, only some are judged."""

    def __init__(self, solver: Solver, measurement: Measurement, label: str) -> None:
        self.solver = solver
        self.label = label
        self._judge = measurement.judge()
        self._judging = threading.Lock()
        self._due_s = -math.inf
        self._verdict: Verdict = math.nan, ()
        self._scene = object()

    def verdict(self, estimate: Estimate, measurement: Measurement, scene: object) -> Verdict:
        """The misfit, and the notes. Those of a recent frame serve, if that had the very same `scene`."""
        if self._judging.acquire(blocking=scene is not self._scene):
            try:
                if (started_s := time.monotonic()) >= self._due_s or scene is not self._scene:
                    estimate, evidence = with_evidence(estimate, measurement)
                    self._verdict = self._judge(evidence), estimate.notes
                    self._scene = scene
                    pause_s = (time.monotonic() - started_s) / _JUDGING_SHARE
                    self._due_s = started_s + min(pause_s, _LONGEST_UNJUDGED_S)
            finally:
                self._judging.release()
        return self._verdict


class LiveReconstruction:
    """The callbacks run on its own threads. `choice` may be changed at any time.

    Beside a recording it leaves a core free, judges every frame that it takes, and gives the object, the
    frame, a first look and the reconstruction. `at_speed` it hurries the method, works on two frames at once,
    and gives the reconstruction, the object and the error bars.
    """

    def __init__(
        self,
        choice: MethodChoice,
        on_picture: Callable[[LivePicture], None],
        on_error: Callable[[str], None],
        at_speed: bool = False,
    ) -> None:
        self.choice = choice
        self._on_picture = on_picture
        self._on_error = on_error
        self._at_speed = at_speed
        self._newest: Exposure | None = None
        self._closing = False
        self._busy = 0
        self._last_given = -1
        self._started_s = time.monotonic()  # of the latest picture
        self._head_start_s = 0.0
        self._changed = threading.Condition()
        self._course: tuple[object, _Course] | None = None
        self._truth: tuple[object, Panel] | None = None
        self._thread = threading.Thread(target=self._run, name="live reconstruction", daemon=True)

    def submit(self, frame: Exposure) -> None:
        with self._changed:
            self._newest = frame
            self._changed.notify()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        """Returns once the last frame is shown."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        cores = threads.cores() if self._at_speed else max(threads.cores() - 1, 1)
        with (
            threads.budgeted(),
            threads.torch_threads(cores),
            threads.side_by_side(1 + self._at_speed) as workers,
        ):
            submit, worker_count = workers
            for number in count():
                if (frame := self._next_frame(worker_count())) is None:
                    return
                try:
                    assert frame.measurement
                    measurement = frame.measurement()
                    submit(self._solve, number, frame, measurement, self._course_for(frame, measurement))
                except Exception as error:  # whatever goes wrong here, the recording goes on
                    self._on_error(message_of(error))
                    self._done()

    def _next_frame(self, workers: int) -> Exposure | None:
        """Waits for a free worker; or for all, where a measurement builds on the last one's exposures."""

        def ready() -> bool:
            if self._newest is None:
                return self._closing and not self._busy
            assert self._newest.modality
            return self._busy < (1 if self._newest.modality.exposure_axis else workers)

        with self._changed:
            self._changed.wait_for(ready)
            self._changed.wait_for(
                lambda: not self._busy, self._started_s + self._head_start_s - time.monotonic()
            )
            self._started_s = time.monotonic()
            frame = self._newest
            self._newest = None
            self._busy += 1
        return frame

    def _done(self) -> None:
        with self._changed:
            self._busy -= 1
            self._changed.notify()

    def _course_for(self, frame: Exposure, measurement: Measurement) -> _Course:
        choice = self.choice
        key = choice, measurement.modality, f"{frame.photons:.2g}"
        if self._course is None or self._course[0] != key:
            solver = choice.solver([measurement])
            self._course = key, _Course(solver, measurement, method_label(solver.method.name, choice.model))
        return self._course[1]

    def _solve(self, number: int, frame: Exposure, measurement: Measurement, course: _Course) -> None:
        try:
            picture = self._picture(frame, measurement, course)
            with self._changed:
                self._head_start_s = min(_HEAD_START_SHARE * picture.solve_s, _LONGEST_HEAD_START_S)
                if number > self._last_given:  # or it was overtaken
                    self._last_given = number
                    self._on_picture(picture)
        except Exception as error:
            self._on_error(message_of(error))
        finally:
            self._done()

    def _picture(self, frame: Exposure, measurement: Measurement, course: _Course) -> LivePicture:
        assert frame.modality
        modality = frame.modality
        solver = course.solver
        started_s = time.perf_counter()
        (estimate,) = solver.estimates([measurement], hurried=self._at_speed)
        solve_s = time.perf_counter() - started_s
        misfit, notes = course.verdict(estimate, measurement, frame.truth if self._at_speed else frame)
        found = estimate_panels(modality, course.label, estimate, solver.method.name)[modality.quantity]
        found = replace(
            found, title=f"Reconstruction: {course.label}{frame.caption}", warning=FLAGGED * (misfit > 1)
        )
        panels = {} if frame.truth is None else {"object": self._truth_panel(frame)}
        if self._at_speed:
            panels = {"reconstruction": found, **panels}
            if found.errors is not None:
                panels["error bars"] = error_bars_panel(found, "Error bars")
        else:
            first_look = modality.first_look(measurement)
            panels["frame"] = frame_panel(frame.counts, frame.conditions, frame.pitch_m)
            panels |= {first_look.title.lower(): first_look, "reconstruction": found}
        note = " ".join(filter(None, [solver.note, *notes]))
        return LivePicture(frame, panels, course.label, note, misfit, solve_s)

    def _truth_panel(self, frame: Exposure) -> Panel:
        """The very same one for as long as the object stays, which spares drawing it."""
        assert frame.modality and frame.truth is not None
        known = self._truth
        if known is None or known[0] is not frame.truth:
            known = self._truth = frame.truth, truth_panel(frame.modality, frame.truth)
        return known[1]
