"""Reconstructs while the camera runs. It takes only the newest frame, so a recording never waits."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch  # noqa: F401  (importing this module loads torch ahead of the first frame)

from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities.base import Exposure
from labapp.views.panels import Panel, estimate_panels, frame_panel, truth_panel
from labapp_recon.errors import message_of
from labapp_recon.measurement import Judge
from labapp_recon.metrics import pcc
from labapp_recon.threads import leave_a_core_free


@dataclass(frozen=True, eq=False)
class LivePicture:
    frame: Exposure
    panels: dict[str, Panel]  # object (if known), frame, first look, reconstruction
    method: str
    note: str
    misfit: float  # above 1, the reconstruction does not explain its frame
    pcc: float | None
    solve_s: float


class LiveReconstruction:
    """Both callbacks run on its own thread. `choice` may be changed at any time."""

    def __init__(
        self,
        choice: MethodChoice,
        on_picture: Callable[[LivePicture], None],
        on_error: Callable[[str], None],
    ) -> None:
        self.choice, self._on_picture, self._on_error = choice, on_picture, on_error
        self._newest: Exposure | None = None
        self._closing = False
        self._changed = threading.Condition()
        self._judges: dict[tuple[MethodChoice, str], Judge] = {}
        self._thread = threading.Thread(target=self._run, name="live reconstruction", daemon=True)

    def submit(self, frame: Exposure) -> None:
        with self._changed:
            self._newest = frame
            self._changed.notify()

    def __enter__(self) -> Self:
        self._restore_threads = leave_a_core_free()
        self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        """Returns once the last frame is shown."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()
        self._restore_threads()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest is not None or self._closing)
                frame, self._newest = self._newest, None
            if frame is None:
                return
            try:
                self._on_picture(self._picture(frame, self.choice))
            except Exception as error:  # whatever goes wrong here, the recording goes on
                self._on_error(message_of(error))

    def _picture(self, frame: Exposure, choice: MethodChoice) -> LivePicture:
        assert frame.modality and frame.measurement
        modality = frame.modality
        measurement = frame.measurement()
        solver = choice.solver([measurement])
        key = choice, modality.name
        self._judges = {key: self._judges.get(key) or measurement.judge()}
        started_s = time.perf_counter()
        ((estimate, evidence),) = solver.solve([measurement])
        solve_s = time.perf_counter() - started_s
        name = solver.method.name
        found = estimate_panels(modality, name, estimate)[0]
        panels = {} if frame.truth is None else {"object": truth_panel(modality, frame.truth)}
        panels["frame"] = frame_panel(frame.counts, frame.conditions, frame.pitch_m)
        first_look = modality.first_look(measurement)
        panels[first_look.title.lower()] = first_look
        panels["reconstruction"] = replace(found, title=f"Reconstruction: {name}{frame.caption}")
        score = pcc(found.image, panels["object"].image) if "object" in panels else None
        note = " ".join(filter(None, [solver.note, *estimate.notes]))
        return LivePicture(frame, panels, name, note, self._judges[key](evidence), score, solve_s)
