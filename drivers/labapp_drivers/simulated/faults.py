"""Faults to inflict on the simulated instruments, one request at a time."""

from collections import defaultdict, deque
from enum import Enum, auto


class Fault(Enum):
    GARBLED = auto()  # the reply is corrupted
    SILENT = auto()  # the request is carried out but not answered
    BUSY = auto()  # the request is answered with "busy", or not at all
    UNPLUGGED = auto()  # the connection breaks, and works again when reopened
    WRONG_MOVE = auto()  # the next move ends at the first position instead


class Faults:
    def __init__(self) -> None:
        self._pending: defaultdict[str, deque[Fault]] = defaultdict(deque)

    def inject(self, device: str, fault: Fault, times: int = 1) -> None:
        self._pending[device].extend([fault] * times)

    def take(self, device: str, *kinds: Fault) -> Fault | None:
        """The device's next fault, if it is of one of these kinds."""
        pending = self._pending[device]
        return pending.popleft() if pending and pending[0] in kinds else None

    def clear(self) -> None:
        self._pending.clear()
