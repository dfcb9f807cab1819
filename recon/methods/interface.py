"""What every reconstruction method takes and gives."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from recon.problem import Observation, Problem


@dataclass(frozen=True)
class Estimate:
    """(frames, object rows, object columns). `amplitude` is there only when it was solved for."""

    phase_rad: Tensor
    amplitude: Tensor | None = None


class Method(Protocol):
    def __call__(self, problem: Problem, observation: Observation, /) -> Estimate: ...
