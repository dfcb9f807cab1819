"""The deep convolutional GAN of Radford et al. (2016), at half its width."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.ptychography.generators.adversarial import AdversarialLearner
from labapp_recon.ptychography.generators.recipe import Blueprint

_NARROWEST, _WIDEST = 32, 256


def doublings(side_px: int) -> int:
    """From 4 x 4 to the first power of two that holds the image."""
    return math.ceil(math.log2(side_px / 4))


def resized(images: Tensor, side_px: int) -> Tensor:
    if images.shape[-1] == side_px:
        return images
    smaller = side_px < images.shape[-1]
    return functional.interpolate(images, (side_px, side_px), mode="area" if smaller else "bilinear")


def _widths(blueprint: Blueprint) -> list[int]:
    """From the finest level to 4 x 4."""
    return [min(_NARROWEST * 2**level, _WIDEST) for level in range(doublings(blueprint.side_px))]


class Dcgan(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        widths = _widths(blueprint)[::-1]
        self._side_px = blueprint.side_px
        self.stem = nn.Linear(blueprint.latents, 16 * widths[0], bias=False)
        self.body = nn.Sequential()
        for width, following in zip(widths, [*widths[1:], blueprint.channels], strict=True):
            self.body.extend(
                [nn.BatchNorm2d(width), nn.ReLU(), nn.ConvTranspose2d(width, following, 4, 2, 1)]
            )

    def forward(self, latents: Tensor) -> Tensor:
        cells = self.stem(latents).view(len(latents), 4, 4, -1).permute(0, 3, 1, 2)
        return resized((self.body(cells).float().tanh() + 1) / 2, self._side_px)


class _DcganDiscriminator(nn.Sequential):
    def __init__(self, blueprint: Blueprint) -> None:
        widths = _widths(blueprint)
        layers: list[nn.Module] = []
        for before, width in zip([blueprint.channels, *widths], widths, strict=False):
            normalised = [nn.BatchNorm2d(width)] if layers else []
            layers += [nn.Conv2d(before, width, 4, 2, 1), *normalised, nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Flatten(), nn.Linear(16 * widths[-1], 1))
        self._side_px = 4 * 2 ** len(widths)

    def forward(self, input: Tensor) -> Tensor:
        verdicts: Tensor = super().forward(resized(input, self._side_px))  # type: ignore[no-untyped-call]
        return verdicts


class DcganLearner(AdversarialLearner):
    def __init__(self, blueprint: Blueprint, learning_rate: float, steps: int, device: torch.device) -> None:
        networks = Dcgan(blueprint), _DcganDiscriminator(blueprint)
        for layer in (layer for network in networks for layer in network.modules()):
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=0.02)
        super().__init__(*networks, blueprint.latents, learning_rate, momentum=0.5, penalty=0, device=device)
