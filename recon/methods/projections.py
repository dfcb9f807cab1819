"""Gerchberg-Saxton, and its first iterate, the approximant."""

import math
from dataclasses import dataclass

import torch

from recon.approximant import first_iterate, with_measured_modulus
from recon.methods.interface import Estimate
from recon.problem import Observation, Problem


@dataclass(frozen=True)
class Approximant:
    absorbing: bool = False

    def __call__(self, problem: Problem, observation: Observation, /) -> Estimate:
        transmittance = first_iterate(problem, observation)
        return Estimate(transmittance.angle(), transmittance.abs() if self.absorbing else None)


@dataclass(frozen=True)
class GerchbergSaxton:
    """Alternates between the measured modulus and a transmittance of modulus 1, or at most 1 if absorbing."""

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
        return Estimate(self._phase(problem, transmittance), amplitude)

    def _constrained(self, problem: Problem, transmittance: torch.Tensor) -> torch.Tensor:
        if self.absorbing:
            return transmittance / transmittance.abs().clamp_min(1)
        if problem.phase_bounds_rad is None:
            return transmittance.sgn()
        return problem.transmittance(self._phase(problem, transmittance))

    @staticmethod
    def _phase(problem: Problem, transmittance: torch.Tensor) -> torch.Tensor:
        """Wrapped about the middle of what the SLM can show, and kept within it."""
        if problem.phase_bounds_rad is None:
            return transmittance.angle()
        middle_rad = sum(problem.phase_bounds_rad) / 2
        turned = transmittance * complex(math.cos(middle_rad), -math.sin(middle_rad))
        return (turned.angle() + middle_rad).clamp(*problem.phase_bounds_rad)
