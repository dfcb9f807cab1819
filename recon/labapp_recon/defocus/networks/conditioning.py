"""The numbers that tell a prior which bench, light and stage it serves. Each is scaled to about -1 to 1."""

import math

import torch
from torch import Tensor

from labapp_recon.defocus.networks.schedule import contrast_to_noise2
from labapp_recon.defocus.problem import Problem
from labapp_recon.defocus.transfer import transfer_of

_NUMBERED_STAGES = 3  # from either end; the others are alike, so any number of them can run
FACT_COUNT = 9 + 2 * _NUMBERED_STAGES + 3


def stage_facts(problem: Problem, stages: int, is_coarse: bool) -> Tensor:
    """(stages, facts): what holds for every frame."""
    geometry = problem.geometry
    bench = [
        math.copysign(1, geometry.fresnel_area_px2),
        math.log(contrast_to_noise2(problem)) / 3 - 1,
        math.log(max(abs(geometry.fresnel_area_px2), 1) / 300) / 1.5,
        math.log(math.prod(geometry.object_shape) / 256**2) / 3,
        math.log(transfer_of(problem.optics).recorded_share + 1e-3) / 1.5 + 1,
        problem.modulation.phase_range_rad / math.pi - 1,
        float(is_coarse),
    ]
    rows = [
        [
            *bench,
            math.log(1 + stage) - 1,
            math.log(stages - stage) - 1,
            *(float(stage == number) for number in range(_NUMBERED_STAGES)),
            *(float(stages - 1 - stage == number) for number in range(_NUMBERED_STAGES)),
        ]
        for stage in range(stages)
    ]
    return torch.tensor(rows).to(problem.device, non_blocking=True)


def frame_facts(problem: Problem, descent: Tensor, last_descent: Tensor, last_change: Tensor) -> Tensor:
    """(frames, facts): the gradient against its noise, the last change, and how far short that fell."""
    slope_now = (descent * last_change).mean((1, 2))
    slope_before = (last_descent * last_change).mean((1, 2))
    facts = [
        (rms(descent).flatten() * math.sqrt(problem.phase_information)).log() / 1.5,
        (rms(last_change).flatten() / problem.modulation.phase_range_rad + 1e-3).log() / 2 + 2,
        2 * slope_now / (slope_now.abs() + slope_before.abs() + 1e-20),
    ]
    return torch.stack(facts, 1)


def rms(images: Tensor) -> Tensor:
    return images.square().mean((1, 2), keepdim=True).sqrt().clamp_min(1e-5)
