"""Newport 1830-C power meter."""

import math
from collections.abc import Mapping

from labapp_drivers.errors import DeviceError, MeterRangeError
from labapp_drivers.options import MeterOptions
from labapp_drivers.protocols import Identity, Setting
from labapp_drivers.registry import Driver
from labapp_drivers.serial_devices.base import SERIAL_ADVICE, SerialDevice
from labapp_drivers.serial_devices.line import BadReply, SerialOptions

RANGING_TIMEOUT_S = 3.0
_FRESH_READING_S = 0.25
_OUT_OF_RANGE_BITS = 4 | 8
_BUSY_BIT = 32


class NewportOptions(SerialOptions, MeterOptions):
    attenuator: bool | None = None
    """Whether the sensor's attenuator is fitted. As on the meter if absent."""
    clear_status: bool = False
    """Send C before each reading, for a unit that latches its status bits."""


class Newport1830c(SerialDevice[NewportOptions]):
    _zeroed = False

    def _identify(self) -> Identity:
        if self._query("Z?") not in ("0", "1"):  # it has no command that tells its name
            raise BadReply("what answers is no 1830-C")
        return Identity("Newport 1830-C")

    def _set_up(self) -> None:
        wavelength_nm = round(self._context.wavelength_m * 1e9)
        # F3 turns the running mean off, which would still hold light from before a filter's move.
        commands = [f"W{wavelength_nm:04d}", "U1", "R0", "F3", "G1"]
        if self._options.attenuator is not None:
            commands.append(f"A{self._options.attenuator:d}")
        if not self._zeroed:
            commands.append("Z0")
        for command in commands:
            self._line.send(f"{command}\n")
        if (found_nm := int(self._query("W?"))) != wavelength_nm:
            raise BadReply(f"it is set to {found_nm} nm instead of {wavelength_nm}")
        if self._query("U?") != "1":
            raise BadReply("it does not switch to watts")

    def settings(self) -> Mapping[str, Setting]:
        return self._exchange(
            lambda: {"wavelength_nm": int(self._query("W?")), "attenuator": bool(int(self._query("A?")))}
        )

    def zero(self) -> None:
        def zero() -> None:
            self._line.send("Z0\n")
            self._valid_reading_w()  # Z1 takes the next reading, so the range must have settled
            self._line.send("Z1\n")
            if self._query("Z?") != "1":
                raise BadReply("it did not take a zero")
            self._zeroed = True

        self._exchange(zero)

    def read_w(self) -> float:
        def read() -> float:
            if self._zeroed and int(self._query("Z?")) != 1:
                raise DeviceError("it has lost its zero; zero it again.")
            return self._valid_reading_w()

        return self._exchange(read)

    def _valid_reading_w(self) -> float:
        """Out of range and busy are both normal while it changes range."""
        deadline_s = self._clock.now() + RANGING_TIMEOUT_S
        while True:
            self._clock.sleep(_FRESH_READING_S)
            if self._options.clear_status:
                self._line.send("C\n")
            power_w = float(self._query("D?"))
            status = int(self._query("Q?"))
            if not status & (_OUT_OF_RANGE_BITS | _BUSY_BIT) and math.isfinite(power_w):
                return power_w
            if self._clock.now() > deadline_s:
                if status & _OUT_OF_RANGE_BITS:
                    raise MeterRangeError("the power is out of range.")
                raise BadReply("it stays busy")

    def _query(self, command: str) -> str:
        self._line.send(f"{command}\n")
        return self._line.receive("\n", self._options.reply_timeout_s).strip()


DRIVER = Driver(
    NewportOptions,
    Newport1830c.connect,
    f"{SERIAL_ADVICE} Its echo must be off.",
    probe=Newport1830c.probe,
)
