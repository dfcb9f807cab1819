"""Leaves every open bench safe when the process ends without closing it."""

import atexit
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from labapp_drivers.errors import DeviceError
from labapp_recon.errors import LabError

_TERMINATING_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]
_open_benches: list[Callable[[], None]] = []


@atexit.register
def make_all_safe() -> None:
    for make_safe in list(_open_benches):
        try:
            _insist(make_safe)
        except DeviceError as error:
            print(_not_safe(error), file=sys.stderr)


def _terminate(number: int, frame: FrameType | None) -> None:
    make_all_safe()
    raise SystemExit(128 + number)


def watch_for_termination() -> None:
    """Make benches safe before a signal ends the process. Only the main thread can arrange that, so a
    program that opens its bench on another thread calls this first."""
    if threading.current_thread() is threading.main_thread():
        for number in _TERMINATING_SIGNALS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _terminate)


@contextmanager
def safe_at_exit(make_safe: Callable[[], None]) -> Iterator[None]:
    watch_for_termination()
    _open_benches.append(make_safe)
    earlier = ""
    try:
        yield
    except LabError as error:
        earlier = f"{error}\n"
        raise
    finally:
        try:
            _insist(make_safe)
        except DeviceError as error:
            raise DeviceError(earlier + _not_safe(error)) from error
        finally:
            _open_benches.remove(make_safe)


def _insist(make_safe: Callable[[], None]) -> None:
    """People press Ctrl-C more than once."""
    try:
        make_safe()
    except KeyboardInterrupt:
        _insist(make_safe)
        raise


def _not_safe(error: DeviceError) -> str:
    return f"The bench could not be made safe: {error} Block the beam by hand."
