"""From one stored or live frame to its phase."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.storage.reference import Reference
from recon.conditions import Conditions
from recon.evidence import Evidence
from recon.fit import gather_evidence
from recon.geometry import Geometry
from recon.grain import guessed_conditions
from recon.methods.registry import choose_method
from recon.modulation import Modulation
from recon.options import MethodOptions
from recon.problem import Problem


@dataclass(frozen=True, eq=False)
class Solved:
    phase_rad: NDArray[np.float32]
    amplitude: NDArray[np.float32] | None
    evidence: Evidence


def conditions_of(frame: NDArray[Any], photons: float, reference: Reference) -> Conditions:
    if reference.noise is None or math.isnan(photons):
        return guessed_conditions(frame, reference.offset_counts, reference.flat)
    # Rounded far inside its uncertainty, so that frames share their likelihood's tables.
    return Conditions(
        float(f"{photons:.3g}"),
        reference.noise,
        reference.offset_counts,
        reference.bad_pixels,
        reference.flat,
    )


class FrameSolver:
    """Refuses at once if the method is not valid for this geometry and these light levels."""

    def __init__(
        self,
        options: MethodOptions,
        geometry: Geometry,
        modulation: Modulation,
        levels: tuple[float, ...],
        judged: bool = True,
    ) -> None:
        self.method = choose_method(options, geometry, modulation, levels)
        self._geometry, self._modulation, self._judged = geometry, modulation, judged
        self._request = options, geometry, modulation, levels, judged

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker is sent the request, and reads the model itself."""
        return FrameSolver, self._request

    def solve(self, frame: NDArray[Any], photons: float, reference: Reference) -> Solved:
        problem = Problem(self._geometry, self._modulation, conditions_of(frame, photons, reference))
        observation = problem.observe(frame[None])
        estimate = self.method.solve(problem, observation)
        amplitude = None if estimate.amplitude is None else estimate.amplitude[0].cpu().numpy()
        evidence = gather_evidence(problem, observation, estimate) if self._judged else Evidence()
        return Solved(estimate.phase_rad[0].cpu().numpy(), amplitude, evidence)
