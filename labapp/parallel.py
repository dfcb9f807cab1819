"""Runs independent pieces of a job: in turn, on a core each, or on the workers of a Dask scheduler."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError as CancelledFuture
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from typing import Any

from labapp_recon import threads
from labapp_recon.errors import CancelledError, LabError

_CONNECT_TIMEOUT_S = 10


def map_in_order[Outcome](
    work: Callable[..., Outcome],
    pieces: Iterable[tuple[Any, ...]],
    scheduler: str | None,
    side_by_side: bool = False,
) -> Generator[Outcome]:
    """`work(*piece)` for each piece. Few are in flight at once, so memory does not grow with the job."""
    if scheduler is None and not side_by_side:
        yield from starmap(work, pieces)
        return
    with threads.side_by_side() if scheduler is None else _cluster(scheduler) as (submit, count):
        in_flight: deque[Any] = deque()
        for piece in pieces:
            in_flight.append(submit(work, *piece))
            if len(in_flight) > 2 * count():
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()


def _budgeted[Outcome](work: Callable[..., Outcome], *piece: Any) -> Outcome:
    """A cluster's worker is another process, outside this job's budget."""
    with threads.budgeted():
        return work(*piece)


@contextmanager
def _cluster(scheduler: str) -> Iterator[threads.Workers]:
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
            yield (
                partial(client.submit, _budgeted, pure=False),
                lambda: max(sum(client.nthreads().values()), 1),
            )
        except (KilledWorker, CancelledFuture) as error:
            raise CancelledError(f"The cluster gave up: {error} Repeat the command to go on.") from error
