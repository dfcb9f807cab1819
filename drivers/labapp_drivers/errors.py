"""What can go wrong on a bench."""

from collections.abc import Sequence
from dataclasses import dataclass

from labapp_recon.errors import LabError


class DeviceError(LabError):
    """An instrument failed or refused. The bench puts the device's name in front of a driver's message."""


class MeterRangeError(DeviceError):
    """The power is beyond what the meter can read."""


class InterlockError(LabError):
    """The EM gain is too high for the light."""


class SaturationError(InterlockError):
    """A frame saturated with EM gain on, and the gain was cut."""


@dataclass(frozen=True)
class Failure:
    device: str  # camera, slm, filter, filter2, shutter or meter
    driver: str
    cause: str
    advice: str

    def __str__(self) -> str:
        return f"{self.device} ({self.driver}): {self.cause}" + (
            f"\n    {self.advice}" if self.advice else ""
        )


class ConnectError(LabError):
    """Every device that did not connect."""

    def __init__(self, failures: Sequence[Failure]) -> None:
        self.failures = tuple(failures)
        self.devices = tuple(failure.device for failure in failures)
        lines = [f"{len(failures)} of the bench's devices did not connect:"]
        lines += [f"  {failure}" for failure in failures]
        lines.append(
            f"To use simulated stand-ins, pass --simulate {','.join(self.devices)} "
            "or set simulated = true for them in the bench file."
        )
        super().__init__("\n".join(lines))
