"""The unrolled network that model files of version 1 hold: one U-net, trained for one bench."""

import math

import torch
from torch import nn

from labapp_recon.defocus.networks.broad import BOOST_FLOORS, CELL_PX, boosted
from labapp_recon.defocus.networks.output import Output
from labapp_recon.defocus.networks.unet import ResidualUnet, folded, unfolded
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.precision import mixed_precision

_CONDITION_WIDTH = 64
_NUMBERED_STAGES = 4  # later stages are alike, so any number of them can run


def stage_count(problem: Problem) -> int:
    """Bright frames hold more than a few steps can draw out."""
    return round(min(max(1.2 + 2.2 * problem.phase_information**0.3, 4), 12))


class UnrolledV1(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(2 + _NUMBERED_STAGES, _CONDITION_WIDTH),
            nn.SiLU(),
            nn.Linear(_CONDITION_WIDTH, _CONDITION_WIDTH),
            nn.SiLU(),
        )
        self.stem = nn.Conv2d(2 * CELL_PX**2 + len(BOOST_FLOORS) + 1, widths[0], 3, padding=1)
        self.recall = nn.Conv2d(widths[0], widths[0], 1)
        self.unet = ResidualUnet(widths, _CONDITION_WIDTH)
        self.head = nn.Conv2d(widths[0], CELL_PX**2, 3, padding=1)
        self.gains = nn.Linear(_CONDITION_WIDTH, 3)
        for parameter in (*self.head.parameters(), *self.gains.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, problem: Problem, observation: Observation) -> Output:
        """Every stage's estimate in radians, each (frames, rows, columns), starting from a flat phase."""
        shape = problem.geometry.object_shape
        information = problem.phase_information
        middle_rad = problem.modulation.phase_range_rad / 2
        phase = observation.statistic.new_zeros(len(observation.statistic), *shape)
        change = phase
        memory = None
        estimates = []
        # In faint light a full Newton step would be mostly noise.
        trust = information / (information + 10)
        for stage in range(stage_count(problem)):
            with torch.no_grad():
                with problem.quick_optics():
                    step = problem.gradient(phase, observation).real / -information
                size = step.square().mean((1, 2), keepdim=True).sqrt_().clamp_min_(1e-4)
                facts = step.new_zeros(len(step), 2 + _NUMBERED_STAGES)
                facts[:, 0], facts[:, 1] = math.log(information) / 3 - 1, size.flatten().log() / 1.5 + 1.3
                facts[:, 2 + min(stage, _NUMBERED_STAGES - 1)] = 1
                direction = folded((step / size)[:, None], CELL_PX, self.unet.side_multiple)
                broad = boosted(direction.mean(1, keepdim=True), problem)
            present = folded((phase / middle_rad - 1)[:, None], CELL_PX, self.unet.side_multiple) * 2
            condition = self.embed(facts)
            inputs = torch.cat([present, direction, broad, torch.ones_like(broad[:, :1])], dim=1)
            with mixed_precision(phase.device):
                features = self.stem(inputs.contiguous(memory_format=torch.channels_last))
                if memory is not None:
                    features = features + self.recall(torch.tanh(memory))
                memory = self.unet(features, condition)
                cells = self.head(memory)
            learned, newton, momentum = self.gains(condition).T[..., None, None]
            proposal = unfolded(cells, CELL_PX, shape) * (0.3 * (size * trust).sqrt() * learned.exp())
            change = proposal + (0.4 + newton) * trust * step + momentum * change * (stage > 1)
            phase = phase + change + (middle_rad if stage == 0 else 0)
            estimates.append(phase)
        return Output(estimates)
