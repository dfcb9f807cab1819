"""Starts measurements on a fixed beat, and keeps the bench dark between them."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labapp.modalities.base import Exposer, Exposure
from labapp.storage.recorder import Slot
from labapp.units import duration_text
from labapp_drivers.bench import Bench

WAITING = "Until the next measurement"  # a stage that counts seconds

_SHARE_ALLOWED = 0.05
_ALWAYS_ALLOWED_S = 0.05
_PREPARING_S = 15.0  # references are taken this long before the beat: fresh, and yet in time
_POLL_S = 0.1
_ES_CONTINUOUS_SYSTEM_REQUIRED = 0x80000001


@contextmanager
def staying_awake() -> Iterator[None]:
    """Windows puts a computer to sleep when nobody touches it, whatever is running."""
    if sys.platform == "win32":
        import ctypes

        set_state = ctypes.windll.kernel32.SetThreadExecutionState
        before = set_state(_ES_CONTINUOUS_SYSTEM_REQUIRED)
        try:
            yield
        finally:
            set_state(before)
    else:
        yield


def tolerance_s(interval_s: float) -> float:
    return max(_SHARE_ALLOWED * interval_s, _ALWAYS_ALLOWED_S)


def missed_intervals(times_s: NDArray[np.float64], interval_s: float | None) -> str:
    """A sentence on the intervals that were not kept, or nothing."""
    if interval_s is None:
        return ""
    steps_s = np.diff(times_s)
    missed_s = steps_s[abs(steps_s - interval_s) > tolerance_s(interval_s)]
    if not len(missed_s):
        return ""
    return (
        f"The interval of {duration_text(interval_s, exact=True)} was missed {len(missed_s)} of "
        f"{len(steps_s)} times, by up to {duration_text(abs(missed_s - interval_s).max(), exact=True)}. "
        "The file holds each measurement's true time."
    )


class Beat:
    """Beats are counted from the first measurement, so lateness never adds up.

    A measurement that is overdue starts at once. The next takes the first beat that is at least half an
    interval later, so that a long halt is not followed by a burst of light on the specimen.
    """

    def __init__(self, interval_s: float, earlier_times_s: Sequence[float] = ()) -> None:
        """`earlier_times_s` are the Unix times of the measurements that a resumed run has."""
        self.interval_s = interval_s
        self.is_late = False
        self._first_s: float | None = None  # by `perf_counter`, which nobody can set
        self._due_s = -math.inf
        self._bench_ahead_s: float | None = None  # of its clock
        if known_s := [each for each in earlier_times_s if not math.isnan(each)]:
            self._first_s = known_s[0] - time.time() + time.perf_counter()
            self._follow(known_s[-1] - known_s[0])

    def measure(
        self, exposer: Exposer, slot: Slot, restart_noise: Callable[..., None], poll: Callable[[float], None]
    ) -> Iterator[Exposure]:
        """As the exposer's own, but it returns on the beat. `poll` is told the time left."""
        bench = exposer.bench
        is_specimen = slot.truth is None
        slot = replace(slot, ends_object=slot.ends_object and not is_specimen)  # nobody may be there to ask
        if is_specimen:
            slot = replace(slot, object_number=0)  # the same one throughout
        if slot.starts_level or self._bench_ahead_s is None:  # it may need the operator, who is here now
            exposer.measure(slot, restart_noise)
        block_beam = is_specimen or "shutter" not in bench.manual_devices
        self._wait(self._due_s - _PREPARING_S, bench, block_beam, poll)
        exposures = exposer.measure(replace(slot, starts_level=False), restart_noise)
        self._wait(self._due_s, bench, block_beam, poll)
        self._start(bench)
        return exposures

    def _start(self, bench: Bench) -> None:
        now_s = time.perf_counter()
        if self._first_s is None:
            self._first_s = self._due_s = now_s
        if self._bench_ahead_s is None:
            self._bench_ahead_s = bench.clock.now() - self._due_s
        self.is_late = now_s - self._due_s > tolerance_s(self.interval_s)
        if self.is_late:
            self._bench_ahead_s = min(self._bench_ahead_s, bench.clock.now() - now_s)
        self._follow(now_s - self._first_s)

    def _follow(self, started_s: float) -> None:
        assert self._first_s is not None
        self._due_s = self._first_s + (round(started_s / self.interval_s) + 1) * self.interval_s

    def _wait(self, until_s: float, bench: Bench, block_beam: bool, poll: Callable[[float], None]) -> None:
        if time.perf_counter() >= until_s:
            return
        gain = bench.em_gain
        bench.set_em_gain(1)  # no frame is looked at meanwhile, so nothing would notice a lamp
        if block_beam:
            bench.block_beam()
        while (left_s := until_s - time.perf_counter()) > 0:
            time.sleep(min(left_s, _POLL_S))
            bench.require_running()
            if left_s > _POLL_S:
                poll(self._due_s - time.perf_counter())
        if self._bench_ahead_s is not None:  # a simulated bench's time passes only when it is told to
            bench.clock.sleep(until_s + self._bench_ahead_s - bench.clock.now())
        bench.set_em_gain(gain)
