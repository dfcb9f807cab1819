"""What every network gives."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Output:
    """Raw phases in radians, before any polynomial; each is (frames, rows, columns)."""

    stages: list[Tensor]
    errors: Tensor | None = None  # of the last stage, as one standard deviation

    @property
    def phase(self) -> Tensor:
        return self.stages[-1]
