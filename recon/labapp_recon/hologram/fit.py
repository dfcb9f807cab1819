"""Fitting a specimen to clean frames at one resolution."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from labapp_recon.hologram.cleaning import CleanFrames
from labapp_recon.hologram.images import blurred, enlarged, extended, squared_steps, unwrapped
from labapp_recon.hologram.lbfgs import minimise
from labapp_recon.hologram.objective import Objective, Unknowns
from labapp_recon.hologram.prior import Prior
from labapp_recon.hologram.propagation import Propagator

# The prior's weight and corner, from the residual's RMS and the fringes' contrast. Tuned on synthetic scenes.
_PER_RESIDUAL = 1.2
_FIRST_PER_CONTRAST = 0.1
_LEAST_PER_CONTRAST = 0.05
_CORNER_PER_CONTRAST = 0.03
_BLURRED_SHARE = 0.5
_TEXTURE = 6.0
_LEAST_BLUR_PX = 0.6


class Solution(NamedTuple):
    unknowns: Unknowns
    absorbs: bool
    cost: float = math.nan
    rms: float = math.nan  # of the residual, in units of the beam

    def enlarged(self) -> Solution:
        """On pixels half as wide."""
        images, shifts_px = enlarged(self.unknowns.images, 2), 2 * self.unknowns.shifts_px
        return self._replace(unknowns=self.unknowns._replace(images=images, shifts_px=shifts_px))


class Fit:
    """`stepped` is called before each step. `grid` is the periodic grid that holds the frames."""

    def __init__(
        self,
        frames: CleanFrames,
        propagator: Propagator,
        grid: Sequence[int],
        stepped: Callable[[], None] = lambda: None,
    ) -> None:
        self.frames = frames
        self.propagator = propagator
        self.grid = grid
        self.stepped = stepped
        self.transfer = propagator.transfer(grid)
        self.corner = _CORNER_PER_CONTRAST * math.hypot(frames.contrast, frames.noise)
        weight = math.hypot(_PER_RESIDUAL * frames.noise, _FIRST_PER_CONTRAST * frames.contrast)
        self._prior = Prior(weight, self.corner, propagator.fresnel_px, len(self.transfer))

    def empty(self, absorbs: bool) -> Solution:
        return Solution(Unknowns.empty(self.frames, self.grid), absorbs)

    def cleared(self, solution: Solution) -> Solution:
        """With no absorption, but for the beam's own edge."""
        images = solution.unknowns.images.clone()
        images[1] *= 1 - extended(self.frames.inside, self.grid)
        return Solution(solution.unknowns._replace(images=images), absorbs=False)

    def refined(self, start: Solution, steps: int) -> Solution:
        """Under the one prior by which the costs of all explanations compare."""
        return self._minimised(start, steps, self._prior)

    def through_blurs(self, absorbs: bool, blurs: Sequence[float], steps: int) -> Solution:
        """Blurred frames show only where the light was bent to, which has one answer however thick the
        specimen is. `blurs` are shares of the first fringe's width, and each gets `steps`."""
        solution = self.empty(absorbs)
        for index, blur in enumerate(blurs):
            blur_px = blur * self.propagator.fresnel_px
            if blur_px > _LEAST_BLUR_PX:
                weight = self._prior.weight * _BLURRED_SHARE * (index + 1) / len(blurs)
                solution = self._minimised(
                    solution, steps, replace(self._prior, weight=weight, skew=self._skew(solution)), blur_px
                )
        return solution

    def polished(self, start: Solution, steps: int, smoothing: float) -> Solution:
        """Smoothed for what `start` left unexplained: in real frames, far more than the pixels' noise."""
        rms = max(start.rms, self.frames.noise / 2)
        weight = smoothing * math.hypot(_PER_RESIDUAL * rms, _LEAST_PER_CONTRAST * self.frames.contrast)
        delay = self._delay(start) if start.absorbs and self.frames.inside.all() else 0.0
        prior = replace(
            self._prior, weight=weight, texture=self._texture(start), delay=delay, skew=self._skew(start)
        )
        # With no amplitude to take it, a shadow in the beam would become a hill of phase.
        return self._minimised(start, steps, prior, mottled=not start.absorbs)

    def _texture(self, solution: Solution) -> float:
        """Only a specimen that fills the frame has steps even in its quietest tenth."""
        steps = self.in_frame(squared_steps(solution.unknowns.images[:1]))
        roughness = blurred(steps, 3)[0][self.frames.seen]
        quietest = float(roughness.kthvalue(len(roughness) // 10 + 1).values.clamp_min(0).sqrt())
        return _TEXTURE * (quietest - 3 * self.corner)

    def _skew(self, solution: Solution) -> float:
        """Most specimens only delay the light, or only advance it. 0 for one that does both."""
        phase = self.in_frame(solution.unknowns.images)[0][self.frames.seen]
        cubes = (phase - phase.median()) ** 3
        skew = float(cubes.sum() / (cubes.abs().sum() + 1e-20))
        return math.copysign(max(2 * abs(skew) - 1, 0), skew)

    def _delay(self, solution: Solution) -> float:
        """In a specimen of one material, phase follows absorption. Edges show the ratio, which then fills in
        the broad phase that a frame hardly shows."""
        images = self.in_frame(solution.unknowns.images)
        steps = torch.cat([images.diff(dim=1).flatten(1), images.diff(dim=2).flatten(1)], 1)
        (phase, both), (_, absorbed) = (steps @ steps.T + 1e-9 * torch.eye(2)).tolist()
        return float(both / absorbed * abs(both) / math.sqrt(phase * absorbed))

    def in_frame(self, images: Tensor) -> Tensor:
        rows, columns = self.frames.shape
        return images[:, :rows, :columns]

    def _minimised(
        self, start: Solution, steps: int, prior: Prior, blur_px: float = 0.0, mottled: bool = False
    ) -> Solution:
        objective = Objective(
            self.frames, self.propagator, self.transfer, prior, start.absorbs, blur_px, mottled
        )
        cost, vector = minimise(
            objective, objective.pack(start.unknowns), objective.precondition, steps, self.stepped
        )
        found = objective.unpack(vector)
        absorbed = (found if objective.channels == 2 else start.unknowns).images[1]
        images = torch.stack([unwrapped(found.images[0]), absorbed])
        others = (part.clone() for part in found[1:])  # as views they would keep the whole vector
        rms = math.sqrt(2 * objective.data_cost / float(self.frames.valid.mean(0).sum()))
        return Solution(Unknowns(images, *others), start.absorbs, cost, rms)
