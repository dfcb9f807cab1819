"""How long a training will take: from a table at first, and then from this computer's last one."""

import time
from dataclasses import dataclass

from labapp_recon.progress import Progress

_STAGE = "Training"
_FEWEST_STEPS = 10


@dataclass(frozen=True)
class TrainingTime:
    step_s: float
    other_s: float  # to start, and to score the model

    def total_s(self, steps: int) -> float:
        return steps * self.step_s + self.other_s


# On one CPU core, for objects of this many pixels.
_USUAL = {
    "unrolled": (256**2, TrainingTime(2.0, 200)),
    "plt-phenn": (256**2, TrainingTime(0.5, 60)),
    "vae": (56**2, TrainingTime(0.33, 20)),
    "dcgan": (56**2, TrainingTime(0.31, 20)),
    "progressive-gan": (56**2, TrainingTime(0.21, 20)),
}
_STARTING_S = 10.0


def usual_time(method: str, object_pixels: int) -> TrainingTime:
    pixels, usual = _USUAL[method]
    scale = object_pixels / pixels
    return TrainingTime(usual.step_s * scale, _STARTING_S + usual.other_s * scale)


class Stopwatch:
    """A `Progress` that times the training whose reports it passes on."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._started_s = time.monotonic()
        self._first: tuple[int, float] | None = None
        self._last = (0, 0.0)

    def __call__(self, stage: str, done: int, total: int, /) -> None:
        if stage == _STAGE and done != self._last[0]:
            self._last = done, time.monotonic()
            self._first = self._first or self._last
        self._progress(stage, done, total)

    def measured(self, expected: TrainingTime, finished: bool) -> TrainingTime | None:
        """None if there were too few steps to tell."""
        if self._first is None or (steps := self._last[0] - self._first[0]) < _FEWEST_STEPS:
            return None
        stepping_s = self._last[1] - self._first[1]
        other_s = time.monotonic() - self._started_s - stepping_s
        return TrainingTime(stepping_s / steps, other_s if finished else expected.other_s)
