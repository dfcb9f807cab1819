"""labsim:// ports, which lead to simulated firmware. pyserial finds this module by its name."""

import itertools
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import serial

from labapp_drivers.clock import Clock
from labapp_drivers.simulated.faults import Fault
from labapp_drivers.simulated.firmware import Firmware

_cables: WeakValueDictionary[str, Cable] = WeakValueDictionary()
_numbers = itertools.count(1)
serial.protocol_handler_packages.append(__name__.rpartition(".")[0])


class Cable:
    """The devices on one port. Its `url` works for as long as the cable exists."""

    def __init__(self, clock: Clock, devices: Sequence[Firmware] = ()) -> None:
        self.clock = clock
        self.devices = list(devices)
        self.url = f"labsim://{next(_numbers)}"
        self._unread = ""
        _cables[self.url] = self

    def transfer(self, data: bytes) -> bytes:
        """Take bytes in any portions, and return the replies to the requests that they complete."""
        self._unread += data.decode("latin-1")
        replies = ""
        while found := next(
            ((device, match) for device in self.devices if (match := device.request.search(self._unread))),
            None,
        ):
            device, match = found
            self._unread = self._unread[match.end() :]
            replies += _answer(device, match[1])
        return replies.encode("latin-1")


def _answer(device: Firmware, command: str) -> str:
    fault = device.scene.faults.take(device.name, Fault.GARBLED, Fault.SILENT, Fault.BUSY, Fault.UNPLUGGED)
    if fault is Fault.UNPLUGGED:
        raise serial.SerialException("the device was disconnected")
    if fault is Fault.BUSY:
        return device.busy_reply
    reply = device.answer(command)
    if fault is Fault.GARBLED and reply:
        middle = (len(reply) - 2) // 2
        return f"{reply[:middle]}\xfe{reply[middle + 1 :]}"
    return "" if fault is Fault.SILENT else reply


class Serial(serial.SerialBase):
    def open(self) -> None:
        if self.port is None or self.port not in _cables:
            raise serial.SerialException(f"nothing is connected to {self.port}")
        self._cable = _cables[self.port]
        self._received = b""
        self.is_open = True

    def close(self) -> None:
        self.is_open = False

    @property
    def in_waiting(self) -> int:
        return len(self._received)

    def write(self, data: Any, /) -> int:
        self._received += self._cable.transfer(bytes(data))
        return len(data)

    def read(self, size: int = 1, /) -> bytes:
        if len(self._received) < size:
            self._cable.clock.sleep(self.timeout or 0.0)
        data, self._received = self._received[:size], self._received[size:]
        return data
