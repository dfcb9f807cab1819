"""Gerchberg-Saxton, and its first iterate, the approximant."""

from dataclasses import dataclass

import torch
from torch.nn import functional

from labapp_recon.defocus.approximant import first_iterate, with_measured_modulus
from labapp_recon.defocus.interface import Estimate
from labapp_recon.defocus.problem import Observation, Problem

_FILLED = 0.1  # where less of the amplitude than this is absorbed, the phase is not trusted in full


@dataclass(frozen=True)
class Approximant:
    absorbing: bool = False

    def __call__(self, problem: Problem, observation: Observation, /) -> Estimate:
        transmittance = first_iterate(problem, observation)
        return Estimate(transmittance.angle(), transmittance.abs() if self.absorbing else None)


@dataclass(frozen=True)
class GerchbergSaxton:
    """Alternates between the measured modulus and a transmittance of modulus 1, or of at most 1.

    For an absorbing specimen, what hardly absorbs is taken for empty, which wears the twin image away.
    """

    iterations: int = 100
    absorbing: bool = False

    def __call__(self, problem: Problem, observation: Observation, /) -> Estimate:
        optics = problem.optics
        transmittance = first_iterate(problem, observation)
        for _ in range(self.iterations - 1):
            transmittance = self._constrained(problem, transmittance)
            field = optics.field(transmittance)
            transmittance += optics.backpropagate(with_measured_modulus(field, observation) - field)
        amplitude = transmittance.abs().clamp_max(1) if self.absorbing else None
        return Estimate(problem.phase_of(transmittance), amplitude)

    def _constrained(self, problem: Problem, transmittance: torch.Tensor) -> torch.Tensor:
        if self.absorbing:
            amplitude = transmittance.abs()
            nearby = functional.avg_pool2d(amplitude, 5, 1, 2, count_include_pad=False)
            filled = ((1 - nearby) / _FILLED).clamp(0, 1)
            return 1 + filled * (transmittance / amplitude.clamp_min(1) - 1)
        if problem.phase_bounds_rad is None:
            return transmittance.sgn()
        return problem.transmittance(problem.phase_of(transmittance))
