"""Gives every call to a device a deadline, and every error the device's name."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from labapp_drivers.errors import DeviceError
from labapp_drivers.protocols import Device
from labapp_recon.errors import CancelledError

CONNECT_DEADLINE_S = 120.0
SAFETY_DEADLINE_S = 15.0


class _Lane:
    """A thread that makes calls in order. A daemon, unlike an executor's, so a hung SDK cannot block exit."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[tuple[futures.Future[Any], Callable[[], Any]] | None] = (
            queue.SimpleQueue()
        )
        self.unfinished: set[futures.Future[Any]] = set()
        self.thread = threading.Thread(target=self._work, name=name, daemon=True)
        self.thread.start()

    def submit[ResultT](self, call: Callable[[], ResultT]) -> futures.Future[ResultT]:
        future: futures.Future[ResultT] = futures.Future()
        self.unfinished.add(future)
        self._calls.put((future, call))
        return future

    def stop(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        for future, call in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    result = call()
                except BaseException as error:
                    self.unfinished.discard(future)
                    future.set_exception(error)
                else:
                    self.unfinished.discard(future)
                    future.set_result(result)
            self.unfinished.discard(future)


def _result[ResultT](future: futures.Future[ResultT], deadline_s: float) -> ResultT:
    end_s = time.monotonic() + deadline_s
    try:
        # Short waits, because Ctrl-C does not interrupt a long one on Windows.
        while not futures.wait([future], timeout=min(0.1, deadline_s)).done:
            if time.monotonic() > end_s:
                raise DeviceError(f"no answer within {deadline_s:.3g} s.")
    finally:
        future.cancel()
    return future.result()


class Guard[DeviceT: Device]:
    """Owns one device. It is opened and called on a thread of its own, which some vendors' SDKs insist on."""

    def __init__(self, label: str, connect: Callable[[], DeviceT], deadline_s: float, manual: bool) -> None:
        self.label, self.manual, self._deadline_s = label, manual, deadline_s
        self._closed = False
        self._lane, self._urgent_lane = _Lane(label), _Lane(f"{label}, urgent")
        connecting = self._lane.submit(connect)
        try:
            self._device = _result(connecting, max(deadline_s, CONNECT_DEADLINE_S))
        except BaseException:
            self._lane.submit(lambda: connecting.result().close())  # in case it connects after all
            self._stop()
            raise

    def call[ResultT](self, action: Callable[[DeviceT], ResultT], takes_s: float = 0.0) -> ResultT:
        if self.manual:
            return self._named(lambda: action(self._device))
        self._require_open()
        acting = self._lane.submit(lambda: action(self._device))
        return self._named(lambda: _result(acting, self._deadline_s + takes_s))

    def interrupt(self, action: Callable[[DeviceT], object], takes_s: float = 0.0) -> None:
        self.start_interrupt(action, takes_s)()

    def start_interrupt(
        self, action: Callable[[DeviceT], object], takes_s: float = 0.0
    ) -> Callable[[], object]:
        """Act without queueing; and once more after a call in progress, which might undo it.

        Returns the function that waits for it.
        """
        self._require_open()
        if self._lane.unfinished:
            self._lane.submit(lambda: action(self._device))
        acting = self._urgent_lane.submit(lambda: action(self._device))
        deadline_s = min(self._deadline_s, SAFETY_DEADLINE_S) + takes_s
        return lambda: self._named(lambda: _result(acting, deadline_s))

    def require_idle(self) -> None:
        if self._lane.unfinished:
            raise DeviceError(f"{self.label}: it has still not finished an earlier command.")

    def close(self) -> None:
        if self._closed:
            return
        self._lane.submit(self._device.close)
        self._stop()

    def _stop(self) -> None:
        self._closed = True
        self._lane.stop()
        self._urgent_lane.stop()
        # A thread that is still tidying up C++ objects when Python exits would abort the process.
        for lane in (self._lane, self._urgent_lane):
            lane.thread.join(min(self._deadline_s, SAFETY_DEADLINE_S))

    def _require_open(self) -> None:
        if self._closed:
            raise DeviceError(f"{self.label}: the bench is closed.")

    def _named[ResultT](self, call: Callable[[], ResultT]) -> ResultT:
        try:
            return call()
        except CancelledError:
            raise
        except Exception as error:  # vendors' libraries raise whatever they like
            kind = type(error) if isinstance(error, DeviceError) else DeviceError
            raise kind(f"{self.label}: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
