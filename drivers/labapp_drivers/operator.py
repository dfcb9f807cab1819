"""What the bench asks of the person at it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol, runtime_checkable

from labapp_recon.errors import LabError


class Action(Enum):
    BLOCK_BEAM = auto()
    UNBLOCK_BEAM = auto()
    SET_FILTER = auto()
    READ_FILTER = auto()
    INSERT_METER = auto()
    REMOVE_METER = auto()
    COVER_CAMERA = auto()
    UNCOVER_CAMERA = auto()
    ZERO_METER = auto()
    READ_METER = auto()
    PLACE_HOLDER = auto()  # these two on an aperture-scan bench
    REMOVE_HOLDER = auto()
    PLACE_SAMPLE = auto()
    REMOVE_SAMPLE = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Prompt:
    action: Action
    text: str
    device: str = "camera"  # whose being simulated lets the simulated operator answer
    value: float | None = None  # the position to set
    unit: str = ""  # of the number to read


@runtime_checkable
class Operator(Protocol):
    """Both methods block until the person answers, and raise CancelledError if they decline."""

    def confirm(self, prompt: Prompt) -> None: ...

    def read_number(self, prompt: Prompt) -> float:
        """In `prompt.unit`."""


class Nobody:
    """The operator of an unattended bench."""

    def confirm(self, prompt: Prompt) -> None:
        raise self._absent(prompt)

    def read_number(self, prompt: Prompt) -> float:
        raise self._absent(prompt)

    @staticmethod
    def _absent(prompt: Prompt) -> LabError:
        return LabError(
            f'The bench needs a person ("{prompt.text}"), and there is no terminal or window to ask in.'
        )
