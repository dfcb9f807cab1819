"""Filters and other plain operations on stacks of images."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def phasor(phase: Tensor) -> Tensor:
    return torch.complex(phase.cos(), phase.sin())


def squared_frequency(shape: Sequence[int]) -> Tensor:
    """On the grid of `rfft2`, in cycles per pixel."""
    squared: Tensor = torch.fft.fftfreq(shape[0])[:, None] ** 2 + torch.fft.rfftfreq(shape[1]) ** 2
    return squared


def gaussian_gains(shape: Sequence[int], sigma_px: float) -> Tensor:
    return torch.exp((-2 * (math.pi * sigma_px) ** 2 * squared_frequency(shape)).clamp_min(-30))


def filtered(images: Tensor, gains: Tensor) -> Tensor:
    result: Tensor = torch.fft.irfft2(torch.fft.rfft2(images).mul_(gains), s=images.shape[-2:])
    return result


def blurred(images: Tensor, sigma_px: float) -> Tensor:
    """By a Gaussian, of (planes, rows, columns) mirrored at their edges."""
    rows, columns = images.shape[-2:]
    margin = min(math.ceil(3 * sigma_px), rows - 1, columns - 1)
    wide = functional.pad(images, [margin] * 4, mode="reflect")
    smooth = filtered(wide, gaussian_gains(wide.shape[-2:], sigma_px))
    return smooth[:, margin : margin + rows, margin : margin + columns]


def binned(images: Tensor, binning: int) -> Tensor:
    """Means of blocks of (planes, rows, columns). The last blocks may be smaller."""
    return images if binning == 1 else functional.avg_pool2d(images, binning, ceil_mode=True)


def enlarged(images: Tensor, factor: int) -> Tensor:
    """The smooth inverse of `binned`."""
    return images if factor == 1 else functional.interpolate(images[None], None, factor, "bicubic")[0]


def unwrapped(phase: Tensor) -> Tensor:
    """With the whole turns that follow the least-squares integral of its wrapped steps. Periodic."""
    down, across = (wrapped(phase.roll(-1, axis) - phase) for axis in (0, 1))
    divergence = down - down.roll(1, 0) + across - across.roll(1, 1)
    rows = torch.fft.fftfreq(phase.shape[0])[:, None]
    columns = torch.fft.rfftfreq(phase.shape[1])
    gains = -0.25 / (torch.sin(math.pi * rows) ** 2 + torch.sin(math.pi * columns) ** 2)
    gains[0, 0] = 0
    smooth = filtered(divergence, gains)
    smooth += (phase - smooth).median()
    return smooth + wrapped(phase - smooth)


def wrapped(phase: Tensor) -> Tensor:
    return phase - math.tau * (phase / math.tau).round_()


def squared_steps(images: Tensor) -> Tensor:
    """The squared length of the gradient of (planes, rows, columns), on a periodic grid."""
    return (images.roll(1, 1) - images).square_().add_((images.roll(1, 2) - images).square_())


def extended(image: Tensor, grid: Sequence[int]) -> Tensor:
    """In the first rows and columns of a periodic grid, with each edge continued outwards."""
    below, right = (wide - side for wide, side in zip(grid, image.shape, strict=True))
    margins = (right // 2, right - right // 2, below // 2, below - below // 2)
    return functional.pad(image[None], margins, mode="replicate")[0].roll((-margins[2], -margins[0]), (0, 1))
