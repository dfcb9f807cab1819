"""Leaves every open bench safe, and only then closes it, however the process is asked to end."""

import _thread
import atexit
import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from types import FrameType
from typing import Any, Protocol

from labapp_drivers.errors import DeviceError
from labapp_drivers.guard import Guard
from labapp_recon.errors import LabError

TERMINATING_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]
_CTRL_CLOSE_EVENT = 2  # those above it are logging off and shutting down
_CONSOLE_GRACE_S = 5.0  # what Windows allows a process whose console closes


class Connected(Protocol):
    def make_safe(self) -> None: ...

    def disconnect(self) -> None: ...


_connected: list[Connected] = []


def cut_gain_and_beam(guards: Mapping[str, Guard[Any]], exposure_s: float) -> None:
    """Both at once, and each whatever becomes of the other: a camera may first finish its exposure."""
    with ExitStack() as waits:
        if camera := guards.get("camera"):
            waits.callback(camera.start_interrupt(lambda device: device.set_em_gain(1.0), exposure_s))
        if (shutter := guards.get("shutter")) and not shutter.manual:
            waits.callback(shutter.start_interrupt(lambda device: device.set_open(False)))


def not_safe_message(error: Exception) -> str:
    return f"The bench could not be made safe: {error} Block the beam by hand."


def watch(bench: Connected) -> None:
    """Call it again after connecting: exit handlers run last first, and Micro-Manager's unloads cameras."""
    watch_for_termination()
    if bench not in _connected:
        _connected.append(bench)
    atexit.unregister(_disconnect_all)
    atexit.register(_disconnect_all)


def unwatch(bench: Connected) -> None:
    if bench in _connected:
        _connected.remove(bench)


def make_all_safe() -> None:
    for bench in list(_connected):
        _reporting(bench.make_safe)


def _disconnect_all() -> None:
    make_all_safe()
    for bench in list(_connected):
        _reporting(bench.disconnect)


def _reporting(action: Callable[[], None]) -> None:
    try:
        insist(action)
    except DeviceError as error:
        print(not_safe_message(error), file=sys.stderr)


def _terminate(number: int, frame: FrameType | None) -> None:
    make_all_safe()
    raise SystemExit(128 + number)


def watch_for_termination() -> None:
    """Make benches safe before a signal ends the process. Only the main thread can arrange that, so a
    program that opens its bench on another thread calls this first."""
    _watch_console()
    if threading.current_thread() is threading.main_thread():
        for number in TERMINATING_SIGNALS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _terminate)


def on_console_event(event: int) -> bool:
    """Windows calls this on a thread of its own, and ends the process as soon as it returns."""
    if event < _CTRL_CLOSE_EVENT:
        return False  # Ctrl-C and Ctrl-Break arrive as signals
    make_all_safe()
    _thread.interrupt_main(signal.SIGTERM)
    time.sleep(_CONSOLE_GRACE_S)
    return True


@cache  # which also keeps the callback alive
def _watch_console() -> object:
    handler = None
    if sys.platform == "win32":
        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(on_console_event)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    return handler


@contextmanager
def leaving_safe(make_safe: Callable[[], None]) -> Iterator[None]:
    earlier = ""
    try:
        yield
    except LabError as error:
        earlier = f"{error}\n"
        raise
    finally:
        try:
            insist(make_safe)
        except DeviceError as error:
            raise DeviceError(earlier + not_safe_message(error)) from error


def insist(action: Callable[[], None]) -> None:
    """People press Ctrl-C more than once."""
    try:
        action()
    except KeyboardInterrupt:
        insist(action)
        raise
