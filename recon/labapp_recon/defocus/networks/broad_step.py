"""A step on the broadest features, which a short defocus records too faintly for a gradient to find.

They show as light moved sideways, in proportion to the phase's curvature (the transport of intensity). So
the light that a picture misplaces gives their error by a Poisson equation. The object's edge shows any phase,
which leaves no error there: the equation is solved in sine modes, and a small network weighs each mode.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.defocus.networks.schedule import contrast_to_noise2
from labapp_recon.defocus.problem import Problem

_FEWEST_MODES = 12  # each way
_WIDTH = 24
_MODE_FACTS, _TERMS = 3, 5
_SPECTRUM_DAMPING = 200.0  # of a Wiener filter, for a spectrum that falls as 1 / frequency^2


@dataclass(frozen=True)
class _Modes:
    down: Tensor  # (rows, modes)
    across: Tensor  # (columns, modes)
    facts: Tensor  # (modes, modes, facts)
    filters: Tensor  # (modes, modes, terms): from each image to a step, in units of the next
    usual_amounts: Tensor  # (modes, modes): of each in a photograph


class BroadStep(nn.Module):
    def __init__(self, condition_width: int) -> None:
        super().__init__()
        self.of_mode = nn.Linear(_MODE_FACTS, _WIDTH)
        self.of_terms = nn.Linear(_TERMS, _WIDTH, bias=False)
        self.of_stage = nn.Linear(condition_width, _WIDTH)
        self.mix = nn.Linear(_WIDTH, _WIDTH)
        self.gains = nn.Linear(_WIDTH, _TERMS)
        for parameter in self.gains.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self,
        problem: Problem,
        condition: Tensor,
        misplaced_light: Tensor,
        descent: Tensor,
        phase: Tensor,
        change: Tensor,
        last_change: Tensor,
    ) -> Tensor:
        """What to add to `phase`, which a prior has just moved by `change`. Each is a batch of images."""
        modes = _modes(problem)
        from_middle = phase - problem.modulation.phase_range_rad / 2
        images = torch.stack([misplaced_light, descent, from_middle, change, last_change], 1)
        terms = (modes.down.T @ (images @ modes.across)).permute(0, 2, 3, 1) * modes.filters
        amounts = self.weighed(terms, modes.facts, condition[:, None, None]) * modes.usual_amounts
        step: Tensor = modes.down @ amounts @ modes.across.T
        return step

    def weighed(self, terms: Tensor, facts: Tensor, condition: Tensor) -> Tensor:
        """The sum over the last axis, with gains that may distrust a term for its size."""
        sizes = (terms.detach().abs() + 0.01).log() / 2 + 0.5
        hidden = functional.silu(self.of_mode(facts) + self.of_terms(sizes) + self.of_stage(condition))
        gains: Tensor = self.gains(functional.silu(self.mix(hidden))).tanh()
        return (gains * terms).sum(-1)


@lru_cache(maxsize=8)
def _modes(problem: Problem) -> _Modes:
    area_px2 = problem.geometry.fresnel_area_px2
    rows, columns = problem.geometry.object_shape
    down, across = (_sines(side, abs(area_px2), problem.device) for side in (rows, columns))
    half_waves_down = torch.arange(1.0, down.shape[1] + 1, device=problem.device)[:, None]
    half_waves_across = torch.arange(1.0, across.shape[1] + 1, device=problem.device)
    frequency2 = (half_waves_down / (2 * rows)) ** 2 + (half_waves_across / (2 * columns)) ** 2
    contrast = (math.pi * max(abs(area_px2), 1) * frequency2).clamp_max(10)
    damping = _SPECTRUM_DAMPING * frequency2 / contrast_to_noise2(problem)
    order = torch.hypot(half_waves_down, half_waves_across)
    facts = [
        contrast.log() / 2.5 + 1,
        order.log() * 0.8 - 1.5,
        (4 * contrast**2 / damping).log() / 4,
    ]
    filters = [
        math.copysign(2, area_px2) * contrast / (4 * contrast**2 + damping),
        0.3 / (2 * contrast**2 + 0.3 * contrast + 10 * damping + 1e-4),
        torch.full_like(contrast, 0.3),
        torch.full_like(contrast, 2),
        torch.ones_like(contrast),
    ]
    usual_amounts = problem.modulation.phase_range_rad * math.sqrt(rows * columns) / (10 * order)
    scaled = [each / (usual_amounts * (1 + contrast**2)) for each in filters]
    return _Modes(down, across, torch.stack(facts, -1), torch.stack(scaled, -1), usual_amounts)


def _sines(side: int, area_px2: float, device: torch.device) -> Tensor:
    """Orthonormal, and as fine as the transport of intensity holds."""
    finest_frequency = math.sqrt(0.5 / (math.pi * max(area_px2, 1)))
    count = min(max(round(2 * side * finest_frequency), _FEWEST_MODES), side - 1)
    places = (torch.arange(side, device=device) + 0.5) / side
    half_waves = torch.arange(1, count + 1, device=device)
    return torch.sin(math.pi * torch.outer(places, half_waves)) * math.sqrt(2 / side)
