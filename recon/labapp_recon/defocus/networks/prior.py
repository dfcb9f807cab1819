"""The learned half of a stage: a U-net that corrects a step on the likelihood."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.defocus.networks.broad import BOOST_FLOORS, CELL_PX, boosted
from labapp_recon.defocus.networks.conditioning import rms
from labapp_recon.defocus.networks.unet import ResidualUnet, folded, unfolded
from labapp_recon.defocus.problem import Problem
from labapp_recon.defocus.transfer import transfer_of
from labapp_recon.precision import mixed_precision

CONDITION_WIDTH = 64
_CELL = CELL_PX**2
_MEMORY_WIDTH = 32
_INPUTS = 2 * _CELL + 4 + len(BOOST_FLOORS) + 3


@dataclass(frozen=True)
class Trial:
    """A step on the likelihood. The images are (frames, rows, columns), in radians."""

    phase: Tensor  # after the step
    step: Tensor
    descent: Tensor  # minus the gradient, over the information
    misplaced_light: Tensor  # shows errors of a radian and more, to which the phase's gradient is blind
    reach: Tensor  # (frames, 1, 1): the unit of the prior's correction


class Prior(nn.Module):
    def __init__(self, widths: tuple[int, ...], gives_errors: bool = False) -> None:
        super().__init__()
        self.gives_errors = gives_errors
        self.stem = nn.Conv2d(_INPUTS + _MEMORY_WIDTH, widths[0], 1)
        self.unet = ResidualUnet(widths, CONDITION_WIDTH)
        self.head = nn.Conv2d(widths[0], _CELL, 3, padding=1)
        self.side_head = nn.Conv2d(widths[0], 1 + _CELL * gives_errors, 1)
        for parameter in (*self.head.parameters(), *self.side_head.parameters()):
            nn.init.zeros_(parameter)

    def forward(
        self, trial: Trial, problem: Problem, condition: Tensor, memory: Tensor | None, flips: tuple[int, ...]
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """The corrected phase, the logarithm of its errors, and a memory for the next stage."""

        def cells(images: Tensor) -> Tensor:
            return folded(
                (images.flip(flips) if flips else images)[:, None], CELL_PX, self.unet.side_multiple
            )

        def picture(image_cells: Tensor) -> Tensor:
            images = unfolded(image_cells, CELL_PX, problem.geometry.object_shape)
            return images.flip(flips) if flips else images

        size = rms(trial.descent.detach())
        direction = cells(trial.descent / size)
        step = cells(trial.step)
        frames, _, *grid = step.shape
        recorded = (
            cells(transfer_of(problem.optics).local[None]).mean(1, keepdim=True).expand(frames, 1, *grid)
        )
        inputs = [
            cells(trial.phase * (4 / problem.modulation.phase_range_rad) - 2),
            direction,
            _quarter_means(cells(trial.misplaced_light)) / size[..., None],
            boosted(direction.mean(1, keepdim=True), problem),
            step.mean(1, keepdim=True) / rms(trial.step.detach())[..., None],
            recorded,
            recorded.sign(),  # tells the object from the padding
            step.new_zeros(frames, _MEMORY_WIDTH, *grid) if memory is None else memory,
        ]
        with mixed_precision(step.device):
            features = self.unet(self.stem(_stacked(inputs)), condition)
            correction = self.head(features)
            gate, log_errors = self.side_head(features).float().tensor_split([1], dim=1)
        change = torch.addcmul(correction * trial.reach[..., None], gate.tanh(), step)
        return (
            trial.phase + picture(change),
            picture(log_errors) if self.gives_errors else None,
            _remembered(features),
        )


def refined_memory(memory: Tensor, shape: tuple[int, int], side_multiple: int) -> Tensor:
    """For an object of this shape, from one of half the resolution."""
    rows, columns = (-(-side // (CELL_PX * side_multiple)) * side_multiple for side in shape)
    refined: Tensor = functional.interpolate(memory, scale_factor=2)
    return refined[..., :rows, :columns]


def _remembered(features: Tensor) -> Tensor:
    missing = _MEMORY_WIDTH - features.shape[1]
    kept = functional.pad(features, [0] * 5 + [missing]) if missing > 0 else features[:, :_MEMORY_WIDTH]
    return functional.softsign(kept).float()


def _quarter_means(cells: Tensor) -> Tensor:
    quarters = torch.eye(2, device=cells.device).repeat_interleave(CELL_PX // 2, 1) / 2
    return functional.linear(cells.permute(0, 2, 3, 1), torch.kron(quarters, quarters)).permute(0, 3, 1, 2)


def _stacked(parts: list[Tensor]) -> Tensor:
    """Along the channels, laid out channels last."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts], -1).permute(0, 3, 1, 2)
