"""The same frames as a problem of half the resolution, on which a first estimate costs a fifth as much."""

from dataclasses import replace
from functools import lru_cache

import torch
from torch.nn import functional

from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.geometry import Geometry
from labapp_recon.pixel_map import PixelMap


@lru_cache(maxsize=4)
def coarse_problem(problem: Problem) -> Problem:
    geometry = coarse_geometry(problem.geometry)
    return Problem(geometry, problem.modulation, problem.conditions, 2 * problem.optics.binning)


def coarse_observation(observation: Observation) -> Observation:
    pixels = observation.pixels
    if isinstance(pixels, float):
        statistic = functional.avg_pool2d(observation.statistic, 2)
        return Observation(lambda: statistic, lambda: statistic, 4 * pixels)
    weights = pixels.expand_as(observation.statistic)
    mean_pixels = functional.avg_pool2d(weights, 2)
    statistic = functional.avg_pool2d(observation.statistic * weights, 2) / mean_pixels.clamp_min(0.25)
    return Observation(lambda: statistic, lambda: statistic, 4 * mean_pixels)


@lru_cache(maxsize=16)
def coarse_geometry(geometry: Geometry) -> Geometry:
    light = geometry.light
    if light is not None:
        changes = {
            "deviation_real": _halved(light.deviation_real),
            "deviation_imaginary": _halved(light.deviation_imaginary),
            "crosstalk": tuple(share / 4 for share in light.crosstalk),
        }
        light = light.model_copy(update=changes)
    rows, columns = (-(-side // 2) for side in geometry.object_shape)
    return replace(
        geometry, object_pitch_m=2 * geometry.object_pitch_m, object_shape=(rows, columns), light=light
    )


def _halved(image: PixelMap) -> PixelMap:
    means = functional.avg_pool2d(torch.from_numpy(image.array())[None], 2, ceil_mode=True)
    return PixelMap.of(means[0].numpy(), image.step)
