"""Time, passed in so that a wholly simulated bench repeats exactly and waits for nothing."""

import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since an arbitrary start."""

    def sleep(self, duration_s: float) -> None: ...


class SystemClock:
    def __init__(self) -> None:
        self._start_s = time.perf_counter()

    def now(self) -> float:
        return time.perf_counter() - self._start_s

    def sleep(self, duration_s: float) -> None:
        time.sleep(max(duration_s, 0.0))


class SimulatedClock:
    """Moves only when slept on."""

    def __init__(self) -> None:
        self._now_s = 0.0

    def now(self) -> float:
        return self._now_s

    def sleep(self, duration_s: float) -> None:
        self._now_s += max(duration_s, 0.0)
