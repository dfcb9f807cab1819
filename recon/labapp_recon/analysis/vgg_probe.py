"""How a VGG feature loss treats a ripple of each frequency: appendices B and C of the PLT-PhENN paper."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from labapp_recon.defocus.learning.losses import feature_distance
from labapp_recon.progress import Progress

SIDE_PX = 128
DIRECTIONS = {"horizontal": (0, 1), "vertical": (1, 0), "diagonal": (1, 1)}
SCAN_CYCLES_PER_PX = np.arange(1, SIDE_PX // 2) / SIDE_PX
MINIMISED_CYCLES_PER_PX = SCAN_CYCLES_PER_PX[1::2]
_AMPLITUDE = 0.1
_STEPS = 30


def _ripple(like: Tensor, cycles_per_px: float, direction: str) -> Tensor:
    """The paper's Eq. 9: two mirrored cosines, whose random phases are the same at every frequency."""
    down, across = DIRECTIONS[direction]
    rows, columns = (2 * math.pi * cycles_per_px * torch.arange(side) for side in like.shape[-2:])
    phases = torch.from_numpy(np.random.default_rng(0).uniform(-math.pi, math.pi, (2, len(like), 1, 1)))
    first = torch.cos(down * rows[:, None] + across * columns + phases[0])
    second = torch.cos(down * rows[:, None] - across * columns + phases[1])
    return (_AMPLITUDE * (first + second)).to(like)


@torch.no_grad()
def frequency_scan(features: nn.Module, pictures: Tensor, progress: Progress) -> NDArray[np.float32]:
    """The loss that a ripple causes, as (directions, frequencies, pictures). Pictures span [-1, 1]."""
    clean = features(pictures[:, None])
    losses = []
    for direction in DIRECTIONS:
        for cycles_per_px in SCAN_CYCLES_PER_PX:
            rippled = pictures + _ripple(pictures, cycles_per_px, direction)
            losses.append((features(rippled[:, None]) - clean).square().mean((1, 2, 3)))
            progress("Scanning VGG", len(losses), len(DIRECTIONS) * len(SCAN_CYCLES_PER_PX))
    return torch.stack(losses).view(len(DIRECTIONS), -1, len(pictures)).cpu().numpy()


def removed_by_minimising(features: nn.Module, pictures: Tensor, progress: Progress) -> NDArray[np.float64]:
    """The share of a diagonal ripple that is gone after descending the loss from the rippled pictures."""
    shares = []
    for cycles_per_px in MINIMISED_CYCLES_PER_PX:
        ripple = _ripple(pictures, cycles_per_px, "diagonal")
        estimate = (pictures + ripple).requires_grad_()
        optimiser = torch.optim.Adam([estimate], lr=_AMPLITUDE / _STEPS)
        for _ in range(_STEPS):
            optimiser.zero_grad()
            feature_distance(features, estimate, pictures).backward()
            optimiser.step()
        shares.append(1 - float(((estimate.detach() - pictures) * ripple).sum() / ripple.square().sum()))
        progress("Minimising VGG's loss", len(shares), len(MINIMISED_CYCLES_PER_PX))
    return np.array(shares)
