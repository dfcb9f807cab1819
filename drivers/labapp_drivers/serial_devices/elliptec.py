"""Thorlabs Elliptec: the ELL14 rotator as a graded filter, and the ELL6 slider as a shutter."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from labapp_drivers.errors import DeviceError
from labapp_drivers.options import FilterOptions, ShutterOptions
from labapp_drivers.protocols import Identity, Setting
from labapp_drivers.registry import Driver
from labapp_drivers.serial_devices.base import SERIAL_ADVICE, SerialDevice
from labapp_drivers.serial_devices.line import BadReply, SerialOptions

MOVE_TIMEOUT_S = 30.0
MOVE_PAUSE_S = 0.1  # a move sent sooner after the last one can go to zero instead

_OK, _MECHANICAL_TIMEOUT, _BUSY = 0x00, 0x02, 0x09
_STATUS = (
    "ok",
    "communication timeout",
    "mechanical timeout",
    "unknown command",
    "bad value",
    "isolated",
    "out of isolation",
    "initialisation error",
    "thermal error",
    "busy",
    "sensor error",
    "motor error",
    "beyond its travel",
    "over-current",
)
_WORTH_REPEATING = {_OK, 0x01, _MECHANICAL_TIMEOUT, 0x03, _BUSY}
_DATA_LENGTHS = {"IN": 30, "GS": 2, "PO": 8}
_REPLY = re.compile(r"([0-9A-F])([A-Z]{2})([0-9A-Z]*)")


class ElliptecOptions(SerialOptions):
    address: Annotated[
        str, BeforeValidator(lambda value: str(value).upper()), Field(pattern="^[0-9A-F]$")
    ] = "0"


class RotatorOptions(ElliptecOptions, FilterOptions):
    positions: tuple[float, ...]
    """In degrees, rising."""
    backlash: Annotated[float, Field(ge=0)] = 2.0
    tolerance_deg: Annotated[float, Field(gt=0, le=5)] = 0.1
    home: bool = False

    @model_validator(mode="after")
    def _within_one_turn(self) -> Self:
        if not self.positions or self.positions[-1] - self.positions[0] >= 360:
            raise ValueError("positions must be angles that span less than 360 degrees")
        return self


class SliderOptions(ElliptecOptions, ShutterOptions):
    open_slot: Annotated[int, Field(ge=1, le=2)]
    """The slot that lets the beam pass. It depends on the mounting."""


class _Elliptec[OptionsT: ElliptecOptions](SerialDevice[OptionsT]):
    _models: tuple[int, ...]
    _pulses_per_turn: int

    def _identify(self) -> Identity:
        data = self._query("in", "IN")
        model = int(data[:2], 16)
        if model not in self._models:
            raise DeviceError(
                f"address {self._options.address} is an ELL{model}, not an ELL{self._models[0]}."
            )
        self._pulses_per_turn = int(data[22:30], 16)
        return Identity(f"Thorlabs ELL{model}", serial=data[2:10], firmware=data[14:16])

    def _set_up(self) -> None:
        self._query("gs", "GS")  # reading the status clears an old error

    def _pulses(self) -> int:
        return int.from_bytes(bytes.fromhex(self._query("gp", "PO")), signed=True)

    def _move(self, command: str) -> int:
        """Returns the position read afterwards: the move's own reply is not taken on trust."""
        self._clock.sleep(self._line.last_move_s + MOVE_PAUSE_S - self._clock.now())
        self._line.send(self._options.address + command)
        try:
            self._await(("PO", "GS"), MOVE_TIMEOUT_S)
        finally:
            self._line.last_move_s = self._clock.now()
        return self._pulses()

    def _query(self, command: str, kind: str) -> str:
        self._line.send(self._options.address + command)
        return self._await((kind,), self._options.reply_timeout_s)

    def _await(self, kinds: tuple[str, ...], timeout_s: float) -> str:
        deadline_s = self._clock.now() + timeout_s
        busy = False
        while True:
            try:
                text = self._line.receive(
                    "\r\n", max(deadline_s - self._clock.now(), 0.0) if busy else timeout_s
                )
            except BadReply:
                if busy:
                    raise BadReply("it stays busy") from None
                raise
            match = _REPLY.fullmatch(text)
            if match is None or len(match[3]) != _DATA_LENGTHS.get(match[2], len(match[3])):
                raise BadReply(f"garbled reply {text[:60]!r}")
            address, kind, data = match.groups()
            if self._clock.now() > deadline_s:
                raise BadReply(f"no usable reply within {timeout_s:.3g} s")
            if address != self._options.address or kind in ("BO", "BS"):  # a neighbour, or its own buttons
                continue
            status = int(data, 16) if kind == "GS" else _OK
            if status == _BUSY:
                busy = True
            elif kind in kinds and (status in (_OK, _MECHANICAL_TIMEOUT) or kinds == ("GS",)):
                return data
            elif status in _WORTH_REPEATING:
                raise BadReply(f"unexpected reply {text!r}")
            else:
                meaning = _STATUS[status] if status < len(_STATUS) else "unknown error"
                raise DeviceError(f"it reports: {meaning} (status {data}).")


class Rotator(_Elliptec[RotatorOptions]):
    _models = (14, 16, 18, 21, 22)

    def _set_up(self) -> None:
        super()._set_up()
        if self._pulses_per_turn == 0:
            raise DeviceError("it reports 0 pulses per turn.")
        if self._options.home and self._identity is None:  # not after a reconnection, when gain may be on
            self._move("ho0")

    def settings(self) -> Mapping[str, Setting]:
        return {"position_deg": self.position(), "pulses_per_turn": self._pulses_per_turn}

    def position(self) -> float:
        return self._degrees(self._exchange(self._pulses))

    def move_to(self, position: float) -> float:
        def move() -> float:
            pulses = round(position / 360 * self._pulses_per_turn) % self._pulses_per_turn
            reached = self._degrees(self._move(f"ma{pulses:08X}"))
            if abs((reached - position + 180) % 360 - 180) > self._options.tolerance_deg:
                raise BadReply(f"it stopped at {reached:.2f} degrees instead of {position:.2f}")
            return reached

        return self._exchange(move)

    def _degrees(self, pulses: int) -> float:
        """On the turn that the bench file's positions are written in."""
        middle = (self._options.positions[0] + self._options.positions[-1]) / 2
        return middle + (360 * pulses / self._pulses_per_turn - middle + 180) % 360 - 180


class Slider(_Elliptec[SliderOptions]):
    _models = (6,)
    _SLOT_PULSES = {1: 0, 2: 0x1F}  # noqa: RUF012

    def settings(self) -> Mapping[str, Setting]:
        return {"open": self.is_open(), "open_slot": self._options.open_slot}

    def is_open(self) -> bool:
        """Half-way counts as open."""
        return not self._is_at(self._exchange(self._pulses), is_open=False)

    def set_open(self, is_open: bool) -> None:
        def move() -> None:
            if not self._is_at(self._move("bw" if self._slot(is_open) == 1 else "fw"), is_open):
                raise BadReply(f"it did not {'open' if is_open else 'close'}")

        self._exchange(move)

    def _slot(self, is_open: bool) -> int:
        return self._options.open_slot if is_open else 3 - self._options.open_slot

    def _is_at(self, pulses: int, is_open: bool) -> bool:
        return abs(pulses - self._SLOT_PULSES[self._slot(is_open)]) <= 2


_ADVICE = f"{SERIAL_ADVICE} Devices on one port each need their own address."
ROTATOR = Driver(RotatorOptions, Rotator.connect, _ADVICE, probe=Rotator.probe)
SHUTTER = Driver(SliderOptions, Slider.connect, _ADVICE, probe=Slider.probe)
