"""How many stages the unrolled network runs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from labapp_recon.defocus.problem import Problem

_MOST_MIDDLE = 14
_FAINT = 15.0  # of `contrast_to_noise2`
_LONG_DEFOCUS_PX2 = 500  # beyond it, broad features show clearly and take fewer stages


def contrast_to_noise2(problem: Problem) -> float:
    """The information on one pixel's phase, for an object scaled to a range of pi."""
    return problem.phase_information * (problem.modulation.phase_range_rad / math.pi) ** 2


@dataclass(frozen=True)
class Schedule:
    """The stages that follow the opening one. That and the coarse ones work at half the resolution.

    The default is the shortest that serves.
    """

    coarse: int = 2
    middle: int = 1
    closing: int = 1

    @classmethod
    def usual(cls, problem: Problem) -> Schedule:
        """Bright frames hold more than a few steps can draw out."""
        contrast2 = contrast_to_noise2(problem)
        middle = round(1.6 * contrast2**0.28 - 1.7)
        middle -= 2 if abs(problem.geometry.fresnel_area_px2) > _LONG_DEFOCUS_PX2 else 0
        return cls(4, min(max(middle, 1), _MOST_MIDDLE), closing=1 if contrast2 < _FAINT else 2)

    @classmethod
    def best(cls, problem: Problem) -> Schedule:
        return replace(cls.usual(problem), closing=4)

    @classmethod
    def drawn(cls, problem: Problem, rng: np.random.Generator) -> Schedule:
        """For a training step. Short ones are cheap, and the live view uses them at any light level."""
        usual = cls.usual(problem)
        other = cls(
            int(rng.integers(1, 5)), int(rng.integers(usual.middle + 3)), int(rng.choice([1, 1, 2, 3]))
        )
        choices = usual, cls(), cls.best(problem), other
        return choices[rng.choice(len(choices), p=[0.38, 0.24, 0.13, 0.25])]
