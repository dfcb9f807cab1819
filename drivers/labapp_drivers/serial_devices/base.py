"""What all serial instruments share: being recognised and set up, again after each reconnection."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from labapp_drivers.errors import DeviceError
from labapp_drivers.protocols import Identity
from labapp_drivers.registry import Context
from labapp_drivers.serial_devices.line import SerialOptions

SERIAL_ADVICE = "Check its power, cable and port, and close any other program that uses the port."


class SerialDevice[OptionsT: SerialOptions](ABC):
    def __init__(self, options: OptionsT, context: Context) -> None:
        self._options = options
        self._context = context
        self._clock = context.clock
        self._line = context.lines.acquire(options, context.clock)
        self._identity: Identity | None = None
        self._set_up_for_connection = 0
        self._closed = False

    @classmethod
    def connect(cls, options: OptionsT, context: Context) -> Self:
        device = cls(options, context)
        try:
            device.identity()
        except BaseException:
            device.close()
            raise
        return device

    @classmethod
    def probe(cls, port: str, options: OptionsT, context: Context) -> str:
        device = cls(options.model_copy(update={"port": port, "reply_timeout_s": 0.3}), context)
        try:
            identity = device._line.retrying(device._identify)
            return f"{identity.model} {identity.serial}".strip()
        finally:
            device.close()

    @abstractmethod
    def _identify(self) -> Identity:
        """Changes nothing on the instrument. Raises if it is of another kind."""

    @abstractmethod
    def _set_up(self) -> None: ...

    def identity(self) -> Identity:
        return self._identity or self._exchange(self.identity)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._line.release()

    def _exchange[ResultT](self, talk: Callable[[], ResultT]) -> ResultT:
        if self._closed:
            raise DeviceError("it is closed.")

        def set_up_and_talk() -> ResultT:
            if self._set_up_for_connection != self._line.connections:
                identity = self._identify()
                if self._identity not in (None, identity):
                    raise DeviceError(
                        f"another unit ({identity.model} {identity.serial}) now answers on its port."
                    )
                self._set_up()
                self._identity = identity
                self._set_up_for_connection = self._line.connections
            return talk()

        return self._line.retrying(set_up_and_talk)
