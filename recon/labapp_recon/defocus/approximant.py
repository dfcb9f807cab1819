"""Projections between the camera's plane and the object's."""

import torch
from torch import Tensor

from labapp_recon.defocus.problem import Observation, Problem


def with_measured_modulus(field: Tensor, observation: Observation) -> Tensor:
    """sqrt(g) exp(i arg field). Bins with no usable pixel keep the field that they had."""
    projected = field.sgn() * observation.intensity.clamp_min(0).sqrt_()
    if isinstance(observation.pixels, Tensor):
        return torch.where(observation.pixels > 0, projected, field)
    return projected


def first_iterate(problem: Problem, observation: Observation) -> Tensor:
    """backpropagate(sqrt(g) exp(i arg U0)), with U0 the bare beam. Its phase is the approximant."""
    beam_field = problem.optics.beam_field
    with problem.quick_optics():
        return 1 + problem.optics.backpropagate(with_measured_modulus(beam_field, observation) - beam_field)
