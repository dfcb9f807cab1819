"""The one budget of threads, for torch and BLAS alike. Imports neither.

The cores are torch's. OpenBLAS gets one thread, because its pool and torch's spin against each other.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from labapp_recon.progress import Progress

Workers = tuple[Callable[..., Any], Callable[[], int]]  # how to submit to them, and how many they are

_MOST_WORKERS = 8
_LOOK_INTERVAL_S = 0.2  # the system counts its time in hundredths of a second
_BLAS_VARIABLE = "OPENBLAS_NUM_THREADS"
# Libraries read these as they load. An OpenMP thread that spins for long while it waits keeps the core from
# the very thread that it waits for, as soon as another program wants a core too.
_VARIABLES = {_BLAS_VARIABLE: "1", "OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}

_lock = threading.Lock()
_applied = ExitStack()
_running_jobs = 0


class _OtherPrograms:
    def __init__(self) -> None:
        self._last = (-math.inf, 0.0)  # when it looked, and their CPU time until then
        self._busy_cores = 0

    def busy_cores(self) -> int:
        import psutil

        now_s = time.monotonic()
        then_s, spent_then_s = self._last
        if now_s - then_s > _LOOK_INTERVAL_S:
            times = psutil.cpu_times()
            spent_s = times.user + times.system + getattr(times, "nice", 0) - time.process_time()
            self._busy_cores = round((spent_s - spent_then_s) / (now_s - then_s))
            self._last = now_s, spent_s
        return self._busy_cores


_other_programs = _OtherPrograms()


def cores() -> int:
    """As many as torch uses, or would use if it were loaded."""
    if (torch := sys.modules.get("torch")) and hasattr(torch, "get_num_threads"):
        return int(torch.get_num_threads())
    import psutil

    return min(psutil.cpu_count(logical=False) or 1, _allowed_cores())


def _allowed_cores() -> int:
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def worker_count() -> int:
    return min(cores(), _MOST_WORKERS)


@contextmanager
def budgeted() -> Iterator[None]:
    """Around a job. Variables that the user has set stand, and the last job to end puts everything back."""
    global _running_jobs
    with _lock:
        if not _running_jobs:
            _apply()
        _running_jobs += 1
    try:
        yield
    finally:
        with _lock:
            _running_jobs -= 1
            if not _running_jobs:
                _applied.close()


def _apply() -> None:
    _other_programs.busy_cores()  # so that a solver knows of them from its first step
    if _BLAS_VARIABLE not in os.environ:
        _applied.callback(_restore_blas, {pool.filepath: pool.num_threads for pool in _blas_pools()})
        for pool in _blas_pools():
            pool.set_num_threads(1)
    for name in _VARIABLES.keys() - os.environ.keys():
        os.environ[name] = _VARIABLES[name]
        _applied.callback(os.environ.pop, name, None)


def _blas_pools() -> list[Any]:
    """Those loaded so far that have threads of their own, as NumPy's and SciPy's do."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(threading_layer="pthreads").lib_controllers)


def _restore_blas(before: dict[str, int]) -> None:
    for pool in _blas_pools():
        pool.set_num_threads(before.get(pool.filepath, _allowed_cores()))


def _set_torch_threads(count: int) -> None:
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # or a new thread would later take up the count that another one set last
        torch.set_num_threads(count)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """For the calling thread."""
    before = cores()
    _set_torch_threads(count)
    try:
        yield
    finally:
        _set_torch_threads(before)


@contextmanager
def yielding_cores(progress: Progress) -> Iterator[Progress]:
    """Keeps the calling thread's torch off the cores that other programs use; each report looks again.

    A solver's operations are so short that waiting for a shared core costs more than that core gives. The
    count of threads changes the rounding, so what must repeat exactly, such as training, does not yield.
    """
    budget = cores()

    def use(count: int) -> None:
        if count != cores():  # setting it empties torch's caches
            _set_torch_threads(count)

    def look() -> None:
        use(max(min(budget, (os.cpu_count() or 1) - _other_programs.busy_cores()), 1))

    def report(stage: str, done: int, total: int) -> None:
        look()
        progress(stage, done, total)

    look()
    try:
        yield report
    finally:
        use(budget)


def leave_a_core_free() -> Callable[[], None]:
    """For the window and the camera. Returns what undoes it."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(max(min(before, (os.cpu_count() or 1) - 1), 1))
    return partial(torch.set_num_threads, before)


@contextmanager
def side_by_side(most: int = _MOST_WORKERS) -> Iterator[Workers]:
    """Small operations use cores better side by side than with all of torch's threads on each."""
    from concurrent.futures import ThreadPoolExecutor

    budget = cores()
    count = min(budget, most)
    pool = ThreadPoolExecutor(count, initializer=_set_torch_threads, initargs=(budget // count,))
    try:
        yield pool.submit, lambda: count
    finally:
        pool.shutdown(cancel_futures=True)
        _set_torch_threads(budget)  # or threads that start later would inherit a worker's share
