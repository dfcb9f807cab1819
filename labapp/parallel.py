"""Runs independent pieces of a job: in turn, on a core each, or on the workers of a Dask scheduler."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError as CancelledFuture
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from typing import Any, TypeVar

from labapp_recon.errors import CancelledError, LabError

Outcome = TypeVar("Outcome")
Workers = tuple[Callable[..., Any], Callable[[], int]]  # how to submit to them, and how many they are

_CONNECT_TIMEOUT_S = 10
_MOST_THREADS = 8


def map_in_order(
    work: Callable[..., Outcome],
    pieces: Iterable[tuple[Any, ...]],
    scheduler: str | None,
    side_by_side: bool = False,
) -> Generator[Outcome, None, None]:
    """`work(*piece)` for each piece. Few are in flight at once, so memory does not grow with the job."""
    if scheduler is None and not side_by_side:
        yield from starmap(work, pieces)
        return
    with _threads() if scheduler is None else _cluster(scheduler) as (submit, count):
        in_flight: deque[Any] = deque()
        for piece in pieces:
            in_flight.append(submit(work, *piece))
            if len(in_flight) > 2 * count():
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()


def leave_a_core_free() -> Callable[[], None]:
    """Torch's threads spin when they outnumber the cores. Returns what undoes it."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(max(min(before, (os.cpu_count() or 1) - 1), 1))
    return partial(torch.set_num_threads, before)


@contextmanager
def _threads() -> Iterator[Workers]:
    """Small operations use cores better side by side than with all of torch's threads on each."""
    import torch

    cores = torch.get_num_threads()
    count = min(cores, _MOST_THREADS)
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(cores // count,))
    try:
        yield pool.submit, lambda: count
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


@contextmanager
def _cluster(scheduler: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise LabError("--scheduler needs Dask. Install it with: pip install distributed") from error
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LabError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        try:
            yield partial(client.submit, pure=False), lambda: max(sum(client.nthreads().values()), 1)
        except (KilledWorker, CancelledFuture) as error:
            raise CancelledError(f"The cluster gave up: {error} Repeat the command to go on.") from error
