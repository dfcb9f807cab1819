"""Thorlabs FW102C and FW212C filter wheels."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Self

from pydantic import Field, model_validator

from labapp_drivers.errors import DeviceError
from labapp_drivers.options import FilterOptions
from labapp_drivers.protocols import Identity, Setting
from labapp_drivers.registry import Driver
from labapp_drivers.serial_devices.base import SERIAL_ADVICE, SerialDevice
from labapp_drivers.serial_devices.line import BadReply, SerialOptions

_PROMPT = "> "
_SLOW_SECONDS_PER_SLOT = 2.0


class WheelOptions(SerialOptions, FilterOptions):
    baud: Annotated[int, Field(ge=300, le=4_000_000)] = 115200

    @model_validator(mode="after")
    def _has_slots(self) -> Self:
        if self.positions is not None or len(self.densities) not in (6, 12):
            raise ValueError("a wheel takes no positions, and one density for each of its 6 or 12 slots")
        return self


class Wheel(SerialDevice[WheelOptions]):
    def _identify(self) -> Identity:
        self._line.send("\r")  # ends whatever the wheel has half received; it may complain
        with suppress(BadReply):
            self._line.receive(_PROMPT, self._options.reply_timeout_s)
        reply = self._command("*idn?")
        model, _, firmware = reply.partition(" version ")
        if "FW102C" not in model or not reply.isascii():
            raise BadReply(f"{reply[:60]!r} answers, which is no FW102C")
        return Identity(model, firmware=firmware)

    def _set_up(self) -> None:
        slots = int(self._command("pcount?"))
        if slots != len(self._options.densities):
            raise DeviceError(
                f"it has {slots} slots, but the bench file lists {len(self._options.densities)} densities."
            )
        self._command("sensors=0")  # left on, the position sensors glow into the beam
        if self._command("sensors?") != "0":
            raise BadReply("its position sensors stay on")

    def settings(self) -> Mapping[str, Setting]:
        return {"slot": round(self.position()), "slots": len(self._options.densities)}

    def position(self) -> float:
        return self._exchange(self._slot)

    def move_to(self, position: float) -> float:
        def move() -> float:
            # It takes the shorter way round; allow twice the time for that at its slow speed.
            self._command(f"pos={position:g}", takes_s=_SLOW_SECONDS_PER_SLOT * len(self._options.densities))
            if (reached := self._slot()) != position:
                raise BadReply(f"it stopped at slot {reached:g} instead of {position:g}")
            return reached

        return self._exchange(move)

    def _slot(self) -> float:
        slot = int(self._command("pos?"))
        if not 1 <= slot <= len(self._options.densities):
            raise BadReply(f"it reports slot {slot}")
        return float(slot)

    def _command(self, command: str, takes_s: float = 0.0) -> str:
        self._line.send(f"{command}\r")
        text = self._line.receive(_PROMPT, self._options.reply_timeout_s + takes_s)
        echo, _, reply = text.partition("\r")
        if echo != command or "CMD_NOT_DEFINED" in reply:
            raise BadReply(f"garbled reply {text[:60]!r}")
        if "Command error" in reply:
            raise DeviceError(f"it refused {command}: {reply.strip()}.")
        return reply.strip()


DRIVER = Driver(
    WheelOptions, Wheel.connect, f"{SERIAL_ADVICE} The wheel may be set to 9600 baud.", probe=Wheel.probe
)
