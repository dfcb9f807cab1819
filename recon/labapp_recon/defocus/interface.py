"""What every reconstruction method takes and gives."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from labapp_recon.defocus.problem import Observation, Problem


@dataclass(frozen=True)
class Estimate:
    """(frames, object rows, object columns). `amplitude` is there only when it was solved for."""

    phase_rad: Tensor
    amplitude: Tensor | None = None

    def frame(self, index: int) -> "Estimate":
        """One frame, as a batch of one."""
        part = slice(index, index + 1)
        return Estimate(self.phase_rad[part], None if self.amplitude is None else self.amplitude[part])


class Method(Protocol):
    def __call__(self, problem: Problem, observation: Observation, /) -> Estimate: ...
