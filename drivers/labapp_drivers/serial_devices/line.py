"""A serial port that retries, reconnects, and can be shared by the devices on it."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import serial
from pydantic import Field
from serial.tools import list_ports

from labapp_drivers.clock import Clock
from labapp_drivers.errors import DeviceError
from labapp_drivers.options import DeviceOptions

ATTEMPTS = 3
RECONNECT_PAUSE_S = 1.0
MAX_REPLY_BYTES = 4096
_POLL_S = 0.05
_USB_PREFIX = "usb:"
_KEPT_MESSAGES = 2000
_LOGGED_MESSAGES = 12

log = logging.getLogger("labapp.serial")


class SerialOptions(DeviceOptions):
    port: str = ""
    """Such as COM3, /dev/ttyUSB0, or usb:SERIAL for an adapter with that serial number."""
    baud: Annotated[int, Field(ge=300, le=4_000_000)] = 9600
    reply_timeout_s: Annotated[float, Field(gt=0, le=60)] = 2.0


class BadReply(DeviceError):
    """Missing, garbled or busy: worth asking again."""


def available_ports() -> dict[str, str]:
    """Each port's name and description. Opens none of them."""
    return {
        port.device: port.description
        + (f", also {_USB_PREFIX}{port.serial_number}" if port.serial_number else "")
        for port in sorted(list_ports.comports())
    }


def resolve_port(port: str) -> str:
    """`usb:SERIAL` finds an adapter whatever number the system gave it this time."""
    if not port.lower().startswith(_USB_PREFIX):
        return port
    for found in list_ports.comports():
        if (found.serial_number or "").lower() == port[len(_USB_PREFIX) :].lower():
            return str(found.device)
    raise serial.SerialException(f"no USB adapter has the serial number {port[len(_USB_PREFIX) :]}")


class SerialLine:
    def __init__(self, name: str, baud: int, clock: Clock, traffic: deque[str]) -> None:
        self.name, self.baud, self.clock = name, baud, clock
        self._traffic = traffic
        self.connections = 0  # rises when the port is opened again: the device may have been restarted
        self.last_move_s = -1e9
        self.users = 0
        self._lock = threading.RLock()
        self._port: serial.Serial | None = None

    def acquire(self) -> None:
        with self._lock:
            try:
                self._open_port()
            except (OSError, ValueError) as error:
                raise DeviceError(f"cannot open the port {self.name}: {error}") from error
            self.users += 1

    def release(self) -> None:
        with self._lock:
            self.users -= 1
            if self.users == 0:
                self._drop_port()

    def retrying[ResultT](self, exchange: Callable[[], ResultT]) -> ResultT:
        """Run an exchange that does no harm when repeated, with the port to itself."""
        with self._lock:
            for attempt in range(ATTEMPTS):
                try:
                    self._open_port()
                    return exchange()
                except (BadReply, ValueError) as error:
                    problem = str(error) if isinstance(error, BadReply) else f"garbled reply ({error})"
                    with suppress(OSError):
                        self._drain()
                except OSError as error:
                    problem = f"the connection is lost ({error})"
                    self._drop_port()
                    if attempt < ATTEMPTS - 1:
                        self.clock.sleep(RECONNECT_PAUSE_S)
            log.info("The traffic before a failure:\n%s", "\n".join(list(self._traffic)[-_LOGGED_MESSAGES:]))
            raise DeviceError(f"{problem}, on {self.name}, after {ATTEMPTS} attempts.")

    def send(self, request: str) -> None:
        """Whatever arrived unasked is dropped first, so that it is not taken for the reply."""
        port = self._open_port()
        self._note("dropped", port.read(port.in_waiting))
        self._note("sent", request.encode("ascii"))
        port.write(request.encode("ascii"))

    def receive(self, terminator: str, timeout_s: float) -> str:
        port = self._open_port()
        end = terminator.encode("ascii")
        deadline_s = self.clock.now() + timeout_s
        reply = b""
        while not reply.endswith(end):
            if self.clock.now() > deadline_s or len(reply) > MAX_REPLY_BYTES:
                self._note("unfinished", reply)
                raise BadReply(
                    f"unfinished reply {reply[:60]!r}" if reply else f"no reply within {timeout_s:.3g} s"
                )
            reply += port.read(1)
        self._note("received", reply)
        return reply[: -len(end)].decode("ascii", "replace")

    def _note(self, fate: str, data: bytes) -> None:
        if data:
            self._traffic.append(f"{datetime.now():%H:%M:%S.%f} {self.name} {fate} {data!r}")

    def _drain(self) -> None:
        """Let the rest of a bad reply arrive."""
        for _ in range(20):
            if not (rest := self._open_port().read(MAX_REPLY_BYTES)):
                return
            self._note("dropped", rest)

    def _open_port(self) -> serial.Serial:
        if self._port is None:
            self._port = serial.serial_for_url(
                resolve_port(self.name), self.baud, timeout=_POLL_S, write_timeout=2.0, exclusive=True
            )
            self.connections += 1
        return self._port

    def _drop_port(self) -> None:
        port = self._port
        self._port = None
        if port is not None:
            with suppress(OSError):
                port.close()


class SerialLines:
    """One line for each port, however many devices name it."""

    def __init__(self) -> None:
        self._lines: dict[str, SerialLine] = {}
        self.traffic: deque[str] = deque(maxlen=_KEPT_MESSAGES)  # the latest, of all lines

    def acquire(self, options: SerialOptions, clock: Clock) -> SerialLine:
        name = options.port.strip()
        if not name:
            raise DeviceError("no port is set in the bench file.")
        key = name.upper() if name.upper().startswith(("COM", "USB:")) else name
        line = self._lines.get(key)
        if line is None or line.users == 0:
            line = self._lines[key] = SerialLine(name, options.baud, clock, self.traffic)
        if line.baud != options.baud:
            raise DeviceError(f"another device uses the port {name} at {line.baud} baud.")
        line.acquire()
        return line
