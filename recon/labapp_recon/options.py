"""The methods' names and settings. Imports no torch, so that a bad request is refused at once."""

import math
from dataclasses import dataclass
from pathlib import Path

from labapp_recon.defocus.learning.recipe import TRAINED_METHODS
from labapp_recon.errors import LabError

ITERATIVE_METHODS = ("gerchberg-saxton", "poisson-tv")
METHODS = ("approximant", *ITERATIVE_METHODS, *TRAINED_METHODS)
MAX_ITERATIONS = 100_000


@dataclass(frozen=True)
class MethodOptions:
    """No `method` means the model's; with no model either, `unrolled` where valid, else `poisson-tv`."""

    method: str | None = None
    model: Path | None = None
    iterations: int | None = None
    absorbing: bool = False
    smoothing: float = 1.0  # times the total-variation weight that the light level calls for

    def __post_init__(self) -> None:
        if self.method is not None and self.method not in METHODS:
            raise LabError(f"Unknown method {self.method!r}. Choose one of {', '.join(METHODS)}.")
        if self.iterations is not None and not 1 <= self.iterations <= MAX_ITERATIONS:
            raise LabError(f"Iterations must be 1 to {MAX_ITERATIONS}, not {self.iterations}.")
        if not 0 <= self.smoothing < math.inf:
            raise LabError(f"Smoothing must be 0 or more, not {self.smoothing}.")
        for option, given, methods in (
            ("--model", self.model is not None, TRAINED_METHODS),
            ("--iterations", self.iterations is not None, ITERATIVE_METHODS),
            ("--absorbing", self.absorbing, ("approximant", *ITERATIVE_METHODS)),
            ("--smoothing", self.smoothing != 1, ("poisson-tv",)),
        ):
            if given and not set(self.candidates) & set(methods):
                raise LabError(f"{option} applies only to {' and '.join(methods)}.")

    @property
    def candidates(self) -> tuple[str, ...]:
        """The methods that this request could mean, best first."""
        if self.method:
            return (self.method,)
        if self.model:
            return TRAINED_METHODS
        tuned = self.iterations is not None or self.absorbing or self.smoothing != 1
        return ("poisson-tv",) if tuned else ("unrolled", "poisson-tv")
