"""What the beam's own light says of a bench, whatever the object and the method: its focus."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.problem import Problem

_RING_BINS = 8  # the broad rings of the beam's edge move in proportion to a small change of distance


def change_with_distance(field: Tensor) -> Tensor:
    """dI/dz, less the outermost bins, in units of 2 pi bin^2 / wavelength. By the paraxial wave equation,
    dU/dz is i times the Laplacian of U."""
    neighbours = field[..., 2:, 1:-1] + field[..., :-2, 1:-1] + field[..., 1:-1, 2:] + field[..., 1:-1, :-2]
    centre = field[..., 1:-1, 1:-1]
    return centre.imag * neighbours.real - centre.real * neighbours.imag


def distance_change(problem: Problem, residual: Tensor, root_weight: Tensor) -> tuple[float, float]:
    """By the rings of the beam's edge: the relative change, and its sigma."""
    geometry = problem.geometry
    if geometry.beam is None or min(residual.shape[-2:]) < 2 * _RING_BINS:
        return 0.0, math.inf
    area_bins2 = geometry.fresnel_area_m2 / (geometry.camera_pitch_m * problem.optics.binning) ** 2
    slope = change_with_distance(problem.optics.beam_field) * (area_bins2 / (2 * math.pi))
    # Beyond the object's shadow and its first fringes, a poor picture leaves little.
    shadow = geometry.shadow(problem.optics.binning, margin_m=2 * geometry.fresnel_length_m)
    slope *= torch.from_numpy(~shadow[1:-1, 1:-1]).to(problem.device)
    template, seen = (
        functional.avg_pool2d(each, _RING_BINS) * _RING_BINS
        for each in (slope * root_weight[..., 1:-1, 1:-1], residual[..., 1:-1, 1:-1])
    )
    size = max(float(template.norm()), 1e-20)
    return float((template * seen).sum()) / size**2, 1 / size
