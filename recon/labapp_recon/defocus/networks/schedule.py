"""How many stages the unrolled network runs."""

import math
from dataclasses import dataclass

import numpy as np

from labapp_recon.defocus.problem import Problem
from labapp_recon.defocus.validity import fresnel_zones

_MOST_MIDDLE = 6
_BRIGHT = 15.0  # of `contrast_to_noise2`
# With a long defocus for the object's size, broad features show clearly and take fewer stages.
_LONG_DEFOCUS_PX2, _MOST_FRESNEL_ZONES = 500, 90


def contrast_to_noise2(problem: Problem) -> float:
    """The information on one pixel's phase, for an object scaled to a range of pi."""
    return problem.phase_information * (problem.modulation.phase_range_rad / math.pi) ** 2


@dataclass(frozen=True)
class Schedule:
    """The stages that follow the opening one. That and the coarse ones work at half the resolution.

    The default is the shortest that serves.
    """

    coarse: int = 2
    middle: int = 0
    closing: int = 1

    @classmethod
    def usual(cls, problem: Problem) -> Schedule:
        """Bright frames hold more than a few steps can draw out."""
        contrast2 = contrast_to_noise2(problem)
        area_px2 = abs(problem.geometry.fresnel_area_px2)
        is_easy = area_px2 > _LONG_DEFOCUS_PX2 and fresnel_zones(problem.geometry) < _MOST_FRESNEL_ZONES
        wanted = round(1.6 * contrast2**0.24 - (5.3 if is_easy else 1.3))
        middle = min(max(wanted, 0), _MOST_MIDDLE)
        closing = (1 if is_easy else 2) + (contrast2 > _BRIGHT)
        return cls(4 if is_easy and not middle else 3, middle, closing)

    @classmethod
    def best(cls, problem: Problem) -> Schedule:
        return cls(4, cls.usual(problem).middle + 1, 4)

    @classmethod
    def drawn(cls, problem: Problem, rng: np.random.Generator) -> Schedule:
        """For a training step. Short ones are cheap, and the live view uses them at any light level."""
        usual = cls.usual(problem)
        other = cls(int(rng.integers(1, 5)), int(rng.integers(usual.middle + 2)), int(rng.choice([1, 1, 2])))
        choices = usual, cls(), cls.best(problem), other
        return choices[rng.choice(len(choices), p=[0.6, 0.08, 0.07, 0.25])]
