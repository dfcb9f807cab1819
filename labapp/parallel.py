"""Runs independent pieces of a job here, or on the workers of a Dask scheduler."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import starmap
from typing import Any, TypeVar

from recon.errors import LabError

Outcome = TypeVar("Outcome")

_CONNECT_TIMEOUT_S = 10
_AHEAD_PER_THREAD = 3


def map_in_order(
    work: Callable[..., Outcome], pieces: Iterable[tuple[Any, ...]], scheduler: str | None
) -> Generator[Outcome, None, None]:
    """`work(*piece)` for each piece. Few are in flight at once, so memory does not grow with the job."""
    if scheduler is None:
        yield from starmap(work, pieces)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise LabError("--scheduler needs Dask. Install it with: pip install 'labapp[cluster]'") from error
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LabError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        in_flight: deque[Any] = deque()
        for piece in pieces:
            in_flight.append(client.submit(work, *piece, pure=False))
            if len(in_flight) > _AHEAD_PER_THREAD * max(sum(client.nthreads().values()), 1):
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()
