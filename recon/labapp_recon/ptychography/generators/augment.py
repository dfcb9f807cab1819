"""Random changes to batches of images, (images, colours, rows, columns), made where the images lie."""

import torch
from torch import Tensor

_LARGEST_GAMMA = 1.5
_LONGEST_SHIFT, _HOLE = 1 / 8, 1 / 2  # of the side


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    """One value for each image."""
    return torch.rand(len(images), 1, 1, 1, device=images.device) * (high - low) + low


def varied(images: Tensor) -> Tensor:
    """Each square image, from 0 to 1, in one of its eight orientations and with another gamma."""
    for axis in (2, 3):
        images = torch.where(_uniform(images, 0, 1) < 0.5, images.flip(axis), images)
    images = torch.where(_uniform(images, 0, 1) < 0.5, images.mT, images)
    return images.pow(torch.pow(_LARGEST_GAMMA, _uniform(images, -1, 1)))


def disguised(images: Tensor) -> Tensor:
    """Another contrast and brightness, a shift and a hole (after Zhao et al., 2020), for images of -1 to 1.

    A discriminator that sees real and drawn images only so cannot learn a small set by heart.
    """
    side = images.shape[-1]
    mean = images.mean((1, 2, 3), keepdim=True)
    images = (images - mean) * _uniform(images, 0.5, 1.5) + mean + _uniform(images, -0.5, 0.5)
    steps = torch.arange(side, device=images.device)
    within_hole = []
    for axis, places in ((2, steps[:, None]), (3, steps)):
        sources = places + (side * _uniform(images, -_LONGEST_SHIFT, _LONGEST_SHIFT)).round().long()
        inside = sources.clamp(0, side - 1)
        images = images.gather(axis, inside.expand_as(images)) * (inside == sources)
        within_hole.append((places - _uniform(images, 0, side)).abs() < _HOLE * side / 2)
    return images * ~(within_hole[0] & within_hole[1])
