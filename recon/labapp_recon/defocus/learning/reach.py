"""How far a network for any bench reaches: as far as it holds its own against `poisson-tv`."""

import math
from functools import cache, partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from labapp_recon.defocus.learning.examples import Examples, central_level, nearest_level
from labapp_recon.defocus.learning.exposure import simulated_observation
from labapp_recon.defocus.model import raw_output
from labapp_recon.defocus.poisson_tv import solved_phase
from labapp_recon.defocus.problem import Problem
from labapp_recon.defocus.validity import (
    ANY_BENCH_PARAMETERS,
    DIM_PHOTONS,
    LIGHT,
    MIDDLING_BENCH,
    Ranges,
    Setup,
    fresnel_zones,
    measured_range,
)
from labapp_recon.metrics import psnr_db
from labapp_recon.noise.conditions import Conditions
from labapp_recon.progress import Progress

_BRIGHT_PHOTONS = 100
_BRIGHT_ALLOWANCE_DB = 0.2  # so few pictures cannot tell a smaller loss from a draw
_MOST_BRIGHT_ZONES = 400  # beyond it, some pictures lose several dB, and a few trial ones can miss that
_OBJECTS = 8
_OBJECTS_PX = 2**19  # in all; fewer large objects are tried
_LIGHT_LADDERS = ((1, 0.8), (1, 2))


def measure_reach(network: nn.Module, examples: Examples, progress: Progress) -> tuple[Ranges, Ranges]:
    """The ranges for any light, and those for dim light, where a prior counts for more.

    Steps each parameter away from a bench in the middle of the range, on validation objects.
    """
    central = central_level(examples)
    bright = nearest_level(examples, _BRIGHT_PHOTONS)
    batches = examples.validation(central, _OBJECTS)
    objects = torch.cat([batch.phase_rad for batch in batches]) / examples.modulation.phase_range_rad

    @cache
    def wins(bench: Setup, level: float, light_factor: float = 1.0) -> bool:
        geometry, modulation = bench
        range_rad = modulation.phase_range_rad
        noise = next(examples.validation(level, 1)).problem.noise
        problem = Problem(*bench, Conditions(level * light_factor, noise))
        chosen = objects[: math.ceil(_OBJECTS_PX / max(geometry.object_shape) ** 2), None]
        resized = functional.interpolate(chosen, geometry.object_shape, mode="bicubic", antialias=True)
        truths = resized[:, 0].clamp(0, 1) * range_rad
        observation = simulated_observation(problem, truths, np.random.default_rng(0))
        lead_db = 0.0
        for index, ours in enumerate(raw_output(network, problem, observation).clamp(0, range_rad)):
            theirs = solved_phase(problem, observation.frame(index))
            ours_db, theirs_db = (
                psnr_db(each.cpu().numpy(), truths[index].cpu().numpy(), range_rad) for each in (ours, theirs)
            )
            lead_db += ours_db - theirs_db
        return lead_db / len(truths) >= (-_BRIGHT_ALLOWANCE_DB if level > central else 0)

    def wins_at_both(bench: Setup) -> bool:
        is_trusted = round(fresnel_zones(bench[0])) <= _MOST_BRIGHT_ZONES
        return is_trusted and wins(bench, level=central) and wins(bench, level=bright)

    ranges = {}
    dim_ranges = {}
    for done, (name, parameter) in enumerate(ANY_BENCH_PARAMETERS.items()):
        progress("Measuring tolerances", done, len(ANY_BENCH_PARAMETERS) + 1)
        ranges[name] = measured_range(parameter, MIDDLING_BENCH, wins_at_both)
        if central <= DIM_PHOTONS:
            dim_ranges[name] = measured_range(parameter, MIDDLING_BENCH, partial(wins, level=central))
    dimmest, brightest = (
        next(
            (
                level * factor
                for level in levels
                for factor in reversed(ladder)
                if wins(MIDDLING_BENCH, level, factor)
            ),
            central,
        )
        for levels, ladder in zip((examples.levels, examples.levels[::-1]), _LIGHT_LADDERS, strict=True)
    )
    progress("Measuring tolerances", len(ranges) + 1, len(ranges) + 1)
    return ranges | {LIGHT: (dimmest, brightest)}, dim_ranges
