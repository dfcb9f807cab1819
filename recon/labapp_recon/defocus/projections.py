"""Gerchberg-Saxton, and its first iterate, the approximant."""

from dataclasses import replace

import torch
from torch.nn import functional

from labapp_recon.defocus.approximant import first_iterate, with_measured_modulus
from labapp_recon.defocus.measurement import DefocusMeasurement, estimate_of
from labapp_recon.measurement import Estimate

_FILLED = 0.1  # where less of the amplitude than this is absorbed, the phase is not trusted in full


def approximant(measurement: DefocusMeasurement, absorbing: bool = False) -> Estimate:
    transmittance = first_iterate(*measurement.prepared())[0]
    estimate = estimate_of(transmittance.angle(), transmittance.abs() if absorbing else None)
    return replace(estimate, rough=True)


def gerchberg_saxton(
    measurement: DefocusMeasurement, iterations: int = 100, absorbing: bool = False
) -> Estimate:
    """Alternates between the measured modulus and a transmittance of modulus 1, or of at most 1."""
    problem, observation = measurement.prepared()
    transmittance = first_iterate(problem, observation)
    for _ in range(iterations - 1):
        transmittance = (
            _mostly_empty(transmittance)
            if absorbing
            else problem.optics.without_rim(problem.transmittance(problem.phase_of(transmittance)))
        )
        field = problem.optics.field(transmittance)
        transmittance += problem.optics.backpropagate(with_measured_modulus(field, observation) - field)
    amplitude = transmittance[0].abs().clamp_max(1) if absorbing else None
    return estimate_of(problem.phase_of(transmittance[0]), amplitude)


def _mostly_empty(transmittance: torch.Tensor) -> torch.Tensor:
    """What hardly absorbs is taken for empty, which wears the twin image away."""
    amplitude = transmittance.abs()
    nearby = functional.avg_pool2d(amplitude, 5, 1, 2, count_include_pad=False)
    filled = ((1 - nearby) / _FILLED).clamp(0, 1)
    return 1 + filled * (transmittance / amplitude.clamp_min(1) - 1)
