"""The camera's frame beside its reconstruction: the two belong together, or the lag is marked."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from PyQt6.QtCore import QObject, QTimer

from labapp.gui.jobs import Mailbox
from labapp.gui.pictures.grid import PanelGrid
from labapp.modalities.base import Exposure
from labapp.views.alignment import Averaged, BeamReading, CameraPicture
from labapp.views.panels import Panel

if TYPE_CHECKING:
    from labapp.jobs.live import LivePicture

_IN_STEP_S = 0.2  # a frame waits for a reconstruction that is no later than this
_AHEAD_PERIOD_S = 0.1  # of frames that run ahead of it: drawing more would hold it back further
_RATE_WINDOW_S = 2.0
_REMEMBERED_S = 1.0


@dataclass(frozen=True, eq=False)
class _Taken:
    source: Averaged
    beam: BeamReading
    time_s: float


class Rate:
    """Events a second, over the last few."""

    def __init__(self) -> None:
        self.count = 0
        self._times_s: deque[float] = deque(maxlen=100)

    def tick(self) -> None:
        self.count += 1
        self._times_s.append(time.monotonic())

    def per_s(self) -> float:
        times_s = list(self._times_s)
        recent_s = [each for each in times_s if each > times_s[-1] - _RATE_WINDOW_S]
        recent_s = max(recent_s, times_s[-2:], key=len)
        return (len(recent_s) - 1) / max(recent_s[-1] - recent_s[0], 1e-3) if recent_s else 0.0


class LivePictures(QObject):
    """Any thread may post. `camera` and `reconstruction` are what is shown.

    Only a frame that is shown goes through `picture_of`.
    """

    def __init__(self, grid: PanelGrid, picture_of: Callable[[Averaged, BeamReading], CameraPicture]) -> None:
        super().__init__(grid)
        self._grid = grid
        self._picture_of = picture_of
        self.camera: CameraPicture | None = None
        self.frames = Rate()
        self.reconstructions = Rate()
        self.reconstruction: LivePicture | None = None
        self.panels: dict[str, Panel] = {}
        self._reconstructible = True
        self._recent: deque[_Taken] = deque()
        self._drawn: _Taken | None = None
        self._times_s: WeakKeyDictionary[Exposure, float] = WeakKeyDictionary()
        self._in_step = False
        self._frames = Mailbox(self._frame_came, self, paced=True)
        self._pictures = Mailbox(self._picture_came, self, paced=True)
        self._patience = QTimer(self)
        self._patience.setSingleShot(True)
        self._patience.timeout.connect(self._give_up_waiting)

    def post_frame(self, source: Averaged, beam: BeamReading) -> None:
        taken = _Taken(source, beam, time.monotonic())
        self._times_s[source.shot] = taken.time_s
        self._recent.append(taken)
        while self._recent[0].time_s < taken.time_s - _REMEMBERED_S:
            self._recent.popleft()
        self.frames.tick()
        self._frames.post(taken)

    def post_reconstruction(self, picture: LivePicture) -> None:
        self._pictures.post(picture)

    def drop_reconstruction(self) -> None:
        self.reconstruction = None
        self._in_step = False
        self._draw()

    def redraw(self, camera: CameraPicture) -> None:
        """The same frame with other aids."""
        self.camera = camera
        self._draw()

    def _frame_came(self, taken: _Taken) -> None:
        self._reconstructible = taken.source.shot.measurement is not None
        if not self._reconstructible:
            self.reconstruction = None
            self._in_step = False
        if self.reconstruction is None:
            self._move_on_to(taken)
        elif not self._patience.isActive() and self._drawn is not taken:
            self._patience.start(round(1e3 * (1.5 * _IN_STEP_S if self._in_step else _AHEAD_PERIOD_S)))

    def _give_up_waiting(self) -> None:
        self._in_step = False
        self._move_on_to(self._recent[-1])

    def _picture_came(self, picture: LivePicture) -> None:
        if not self._reconstructible:
            return
        self.reconstruction = picture
        self.reconstructions.tick()
        own = next((each for each in list(self._recent) if each.source.shot is picture.frame), None)
        self._in_step = own is not None and time.monotonic() - own.time_s < _IN_STEP_S
        self._move_on_to(own if own and self._in_step else self._recent[-1])

    def _move_on_to(self, taken: _Taken) -> None:
        self._patience.stop()
        if taken is not self._drawn:
            self._drawn = taken
            self.camera = self._picture_of(taken.source, taken.beam)
        self._draw()

    def _draw(self) -> None:
        if self._drawn is None or self.camera is None:
            return
        shot = self._drawn.source.shot
        panels = {"frame": self.camera.panel}
        if picture := self.reconstruction:
            panels |= picture.panels
            if picture.frame is not shot:
                found = panels["reconstruction"]
                lag = f"{max(self._drawn.time_s - self._times_s[picture.frame], 0.1):.1f} s behind the frame"
                panels["reconstruction"] = replace(
                    found, warning=", ".join(filter(None, (found.warning, lag)))
                )
        self.panels = panels
        self._grid.show_panels(panels, bool(shot.origin.simulated_devices), large=2)
