"""Whether a reconstruction explains its frame. A network always draws something plausible; this can say no.

The estimate is sent through the forward model, and the residual is tested twice against the camera's noise:
for structure of any kind, and for the particular structure that a wrong distance leaves.
"""

import math
from collections import deque
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from recon.methods.interface import Estimate
from recon.optics import squared_modulus
from recon.problem import Observation, Problem

_PATCH_BINS = 4
_POOLED_PHOTONS = 2.0  # fainter frames are judged together with those before them, up to this much light


@dataclass(frozen=True)
class Fit:
    """All NaN when the camera's noise is not known."""

    chi_squared: float = math.nan  # reduced; near 1 when only noise is left
    unexplained: float = math.nan  # RMS structure left in the residual, relative to the beam's mean
    focus_sigma: float = math.nan  # evidence that the camera stood further (+) or nearer (-) than believed
    misfit: float = math.nan  # the worse test over its limit

    @property
    def flagged(self) -> bool:
        return self.misfit > 1


class FitJudge:
    """Give it a run's frames one at a time and in order."""

    def __init__(self) -> None:
        self._pool: deque[tuple[float, float]] = deque(maxlen=1)

    def judge(self, problem: Problem, observation: Observation, estimate: Estimate) -> Fit:
        if not problem.conditions.calibrated:
            return Fit()
        chi_squared, patch_chi_squared, patch_variance, focus_sigma = residual_statistics(
            problem, observation, estimate
        )
        size = max(round(_POOLED_PHOTONS / problem.conditions.photons - 0.5), 1)
        if abs(size - (self._pool.maxlen or 1)) > size / 10:
            self._pool = deque(maxlen=size)
        self._pool.append((patch_chi_squared, focus_sigma))
        pooled_chi_squared, pooled_focus_sigma = (
            sum(values) / len(values) for values in zip(*self._pool, strict=True)
        )
        patches = observation.intensity.numel() / _PATCH_BINS**2 * len(self._pool)
        structure_limit = 0.1 + 6 * math.sqrt(2 / patches) + 0.05**2 / patch_variance
        focus_limit = math.hypot(6 / math.sqrt(len(self._pool)), 0.01 / math.sqrt(patch_variance) * 100)
        misfit = max((pooled_chi_squared - 1) / structure_limit, abs(pooled_focus_sigma) / focus_limit)
        unexplained = math.sqrt(max(patch_chi_squared - 1, 0) * patch_variance)
        return Fit(chi_squared, unexplained, focus_sigma, misfit if math.isfinite(misfit) else math.inf)


def residual_statistics(
    problem: Problem, observation: Observation, estimate: Estimate
) -> tuple[float, float, float, float]:
    """Reduced chi-squared of bins, that of patches, a patch's typical variance, and the focus test."""
    transmittance = problem.transmittance(estimate.phase_rad)
    field = problem.optics.field(
        transmittance if estimate.amplitude is None else transmittance * estimate.amplitude
    )
    intensity = squared_modulus(field)
    weight = observation.pixels / problem.linear_likelihood.variance(intensity)
    root_weight = weight.sqrt()
    residual = (observation.intensity - intensity).mul_(root_weight)
    patches = functional.avg_pool2d(residual, _PATCH_BINS) * _PATCH_BINS
    template = _change_with_distance(field).mul_(root_weight[..., 1:-1, 1:-1])
    focus_sigma = (residual[..., 1:-1, 1:-1] * template).sum() / template.norm().clamp_min(1e-20)
    patch_variance = (
        float(problem.linear_likelihood.variance(torch.ones(())))
        / (problem.optics.binning * _PATCH_BINS) ** 2
    )
    return (
        float(residual.square().mean()),
        float(patches.square().mean()),
        patch_variance,
        float(focus_sigma) * math.copysign(1, problem.geometry.distance_m),
    )


def _change_with_distance(field: Tensor) -> Tensor:
    """In proportion to dI/dz, by the paraxial wave equation: dU/dz is i times the Laplacian of U."""
    neighbours = field[..., 2:, 1:-1] + field[..., :-2, 1:-1] + field[..., 1:-1, 2:] + field[..., 1:-1, :-2]
    centre = field[..., 1:-1, 1:-1]
    return centre.imag * neighbours.real - centre.real * neighbours.imag
