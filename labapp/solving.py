"""From one stored or live frame to its phase."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.storage.reference import Reference
from labapp_recon.defocus.evidence import Evidence
from labapp_recon.defocus.fit import gather_evidence
from labapp_recon.defocus.interface import Estimate
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.defocus.registry import ChosenMethod, choose_method
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.pixel_noise import guessed_conditions
from labapp_recon.options import MethodOptions


@dataclass(frozen=True, eq=False)
class Solved:
    phase_rad: NDArray[np.float32]
    amplitude: NDArray[np.float32] | None
    evidence: Evidence


def conditions_of(
    frame: NDArray[Any], photons: float, reference: Reference, absorbing: bool = False
) -> Conditions:
    if reference.noise is None or math.isnan(photons):
        return guessed_conditions(frame, reference.offset_counts, reference.flat, absorbing)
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
        self._options, self._geometry, self._modulation = options, geometry, modulation
        self._levels, self._judged = levels, judged
        self._model_crc32 = self.method.model_crc32

    @cached_property
    def method(self) -> ChosenMethod:
        return choose_method(self._options, self._geometry, self._modulation, self._levels)

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker is sent the request alone, and reads the model itself."""
        return {name: value for name, value in vars(self).items() if name != "method"}

    def solve(self, frame: NDArray[Any], photons: float, reference: Reference) -> Solved:
        return self.solve_batch(frame[None], photons, reference)[0]

    def solve_batch(self, frames: NDArray[Any], photons: float, reference: Reference) -> list[Solved]:
        if self.method.model_crc32 != self._model_crc32:
            raise LabError(
                "A worker has another model than this computer. Give both the same labapp and files."
            )
        problem = Problem(
            self._geometry,
            self._modulation,
            conditions_of(frames[0], photons, reference, self._options.absorbing),
        )
        observation = problem.observe(frames)
        estimate = self.method.solve(problem, observation)
        return [
            self._solved(problem, observation.frame(index), estimate.frame(index))
            for index in range(len(frames))
        ]

    def _solved(self, problem: Problem, observation: Observation, estimate: Estimate) -> Solved:
        amplitude = None if estimate.amplitude is None else estimate.amplitude[0].cpu().numpy()
        evidence = gather_evidence(problem, observation, estimate) if self._judged else Evidence()
        return Solved(estimate.phase_rad[0].cpu().numpy(), amplitude, evidence)
