"""One Protocol for each role on the bench. Setters return what the instrument reports afterwards."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Frame = NDArray[np.uint16]
Greys = NDArray[np.uint8]
Setting = str | int | float | bool | None


@dataclass(frozen=True)
class Identity:
    model: str
    serial: str = ""
    firmware: str = ""


@runtime_checkable
class Device(Protocol):
    def identity(self) -> Identity: ...

    def settings(self) -> Mapping[str, Setting]:
        """Read from the instrument now. Never prompts."""

    def close(self) -> None:
        """May be called more than once."""


@runtime_checkable
class Camera(Device, Protocol):
    def saturation_counts(self) -> int: ...

    def exposure_s(self) -> float: ...

    def set_exposure(self, exposure_s: float) -> float: ...

    def em_gain_range(self) -> tuple[float, float]:
        """The settings above 1 that the register takes; (1, 1) without a register."""

    def em_gain(self) -> float: ...

    def set_em_gain(self, gain: float) -> float:
        """1 turns the register off, and must work from a second thread."""

    def temperature_c(self) -> float | None:
        """Measured, never the set point. None if the camera does not tell."""

    def snap(self) -> Frame:
        """A new array that the caller may keep."""

    def sequence(self, count: int) -> Generator[Frame]:
        """Consecutive frames; a lost one is an error. Closing the generator stops the camera."""


@runtime_checkable
class Slm(Device, Protocol):
    def display(self, panel: Greys) -> None:
        """Send a whole panel of drive levels, unchanged. The bench waits for it to settle."""


@runtime_checkable
class Attenuator(Device, Protocol):
    def position(self) -> float:
        """Degrees for a rotator; the slot, from 1, for a wheel."""

    def move_to(self, position: float) -> float:
        """Returns once the move is over and confirmed."""


@runtime_checkable
class Shutter(Device, Protocol):
    def is_open(self) -> bool: ...

    def set_open(self, is_open: bool) -> None:
        """Returns once the move is over and confirmed."""


@runtime_checkable
class PowerMeter(Device, Protocol):
    def zero(self) -> None:
        """Take the present light as darkness."""

    def read_w(self) -> float:
        """Raises MeterRangeError beyond the meter's range."""
