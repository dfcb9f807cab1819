"""Whether a reconstruction explains its frame. A network always draws something plausible; this can say no.

The estimate is sent through the forward model, and the residual is tested twice against the camera's noise:
for structure of any kind, and for the particular structure that a wrong distance leaves.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.evidence import Evidence
from labapp_recon.defocus.interface import Estimate
from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.defocus.problem import Observation, Problem

_PATCH_BINS = 4


def gather_evidence(problem: Problem, observation: Observation, estimate: Estimate) -> Evidence:
    """For a batch of one frame."""
    if not problem.conditions.calibrated:
        return Evidence()
    transmittance = problem.transmittance(estimate.phase_rad)
    with problem.quick_optics():
        field = problem.optics.field(
            transmittance if estimate.amplitude is None else transmittance * estimate.amplitude
        )
    intensity = squared_modulus(field)
    root_weight = (observation.pixels / problem.linear_likelihood.variance(intensity)).sqrt_()
    residual = (observation.intensity - intensity).mul_(root_weight)
    patches = functional.avg_pool2d(residual, _PATCH_BINS) * _PATCH_BINS
    template = _change_with_distance(field).mul_(root_weight[..., 1:-1, 1:-1])
    focus_sigma = (residual[..., 1:-1, 1:-1] * template).sum() / template.norm().clamp_min(1e-20)
    pixel_variance = float(problem.linear_likelihood.variance(torch.ones(())))
    return Evidence(
        chi_squared=float(residual.square().mean()),
        patch_chi_squared=float(patches.square().mean()),
        patch_variance=pixel_variance / (problem.optics.binning * _PATCH_BINS) ** 2,
        patches=patches.numel(),
        focus_sigma=float(focus_sigma) * math.copysign(1, problem.geometry.distance_m),
    )


def _change_with_distance(field: Tensor) -> Tensor:
    """In proportion to dI/dz, by the paraxial wave equation: dU/dz is i times the Laplacian of U."""
    neighbours = field[..., 2:, 1:-1] + field[..., :-2, 1:-1] + field[..., 1:-1, 2:] + field[..., 1:-1, :-2]
    centre = field[..., 1:-1, 1:-1]
    return centre.imag * neighbours.real - centre.real * neighbours.imag
