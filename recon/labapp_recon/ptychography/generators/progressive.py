"""A GAN that is grown from 8 x 8, one doubling at a time (Karras et al., 2018)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.ptychography.generators.adversarial import AdversarialLearner
from labapp_recon.ptychography.generators.augment import disguised
from labapp_recon.ptychography.generators.dcgan import doublings, resized
from labapp_recon.ptychography.generators.recipe import Blueprint

_WIDTH_FACTORS = (12, 12, 8, 4, 2, 1)  # at 4, 8, ... 128 pixels a side
_MOST_STEPS_PER_SIZE = 1500
_PENALTY = 4.0  # with a sixteenth of this, photographs of 128 pixels collapse to a few blobs


class _Convolution(nn.Module):
    """Scaled when used, not when initialised, so that every weight learns at the same rate."""

    def __init__(self, inputs: int, outputs: int, size: int, gain: float = math.sqrt(2)) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, size, size))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self._scale = gain / (size * math.sqrt(inputs))

    def forward(self, features: Tensor) -> Tensor:
        return functional.conv2d(features, self.weight * self._scale, self.bias, padding="same")


def _activated(features: Tensor) -> Tensor:
    return functional.leaky_relu(features, 0.2)


def _normalised(features: Tensor) -> Tensor:
    return features * (features.square().mean(1, keepdim=True) + 1e-6).rsqrt()


class _Growing(nn.Module):
    """`growth` counts the doublings in use; its fraction is how far the newest has faded in."""

    growth: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.widths = [blueprint.width * each for each in _WIDTH_FACTORS[: doublings(blueprint.side_px) + 1]]
        self.register_buffer("growth", torch.tensor(len(self.widths) - 1.0))

    def level_and_share(self) -> tuple[int, float]:
        level = min(max(math.ceil(self.growth - 1e-4), 1), len(self.widths) - 1)
        return level, min(float(self.growth) - level + 1, 1.0)


class ProgressiveGan(_Growing):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        widths = self.widths
        self._side_px = blueprint.side_px
        self.stem = _Convolution(blueprint.latents, 16 * widths[0], 1)
        self.blocks = nn.ModuleList(
            _Convolution(before, width, 3)
            for before, width in zip((widths[0], *widths), widths, strict=False)
        )
        self.to_image = nn.ModuleList(_Convolution(width, blueprint.channels, 1, 1) for width in widths)

    def forward(self, latents: Tensor) -> Tensor:
        level, share = self.level_and_share()
        features = _activated(functional.pixel_shuffle(self.stem(latents[..., None, None]), 4))
        coarse = features = _normalised(_activated(self.blocks[0](features)))
        for block in self.blocks[1 : level + 1]:
            coarse = features
            features = _normalised(_activated(block(resized(features, 2 * features.shape[-1]))))
        logits: Tensor = self.to_image[level](features)
        if share < 1:
            earlier = resized(self.to_image[level - 1](coarse), logits.shape[-1])
            logits = earlier.float().lerp(logits.float(), share)  # CUDA's autocast gives them different types
        images = logits.float().sigmoid()
        return images if self.training else resized(images, self._side_px)


class _GrowingDiscriminator(_Growing):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        widths = self.widths
        self.from_image = nn.ModuleList(_Convolution(blueprint.channels, width, 1) for width in widths)
        self.blocks = nn.ModuleList(
            _Convolution(width, after, 3) for after, width in zip((widths[0], *widths), widths, strict=False)
        )
        self.mixer = _Convolution(16 * widths[0] + 1, widths[0], 1)
        self.head = _Convolution(widths[0], 1, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        level, share = self.level_and_share()
        images = resized(images, 4 * 2**level)
        if share < 1:  # or sharpness alone would tell real images from those that are still fading in
            blurred = resized(functional.avg_pool2d(images, 2), images.shape[-1])
            images = blurred.lerp(images, share)
        images = disguised(images).contiguous(memory_format=torch.channels_last)
        features = _activated(self.from_image[level](images))
        for number in range(level, 0, -1):
            features = functional.avg_pool2d(_activated(self.blocks[number](features)), 2)
            if number == level and share < 1:
                coarse = _activated(self.from_image[level - 1](functional.avg_pool2d(images, 2)))
                features = coarse.lerp(features, share)
        features = _activated(self.blocks[0](features)).flatten(1)
        # A generator that repeats itself is given away by the batch's lack of variety.
        variety = (features.var(0) + 1e-6).sqrt().mean().expand(len(features), 1)
        verdicts: Tensor = self.head(
            _activated(self.mixer(torch.cat([features, variety], 1)[..., None, None]))
        )
        return verdicts


class ProgressiveLearner(AdversarialLearner):
    """Each size gets the same number of steps, and fades in during the first half of them.

    A long run spends the rest at full size.
    """

    def __init__(self, blueprint: Blueprint, learning_rate: float, steps: int, device: torch.device) -> None:
        super().__init__(
            ProgressiveGan(blueprint),
            _GrowingDiscriminator(blueprint),
            blueprint.latents,
            learning_rate,
            momentum=0.0,
            penalty=_PENALTY,
            device=device,
        )
        self._growing = [network for network in self.children() if isinstance(network, _Growing)]
        for network in self._growing:
            network.growth = network.growth.cpu()  # reading it from a GPU would stall every pass
        self._doublings = doublings(blueprint.side_px)
        self._steps_per_size = min(max(steps, 1) / self._doublings, _MOST_STEPS_PER_SIZE)

    def learn(self, images: Tensor, step: int) -> float:
        size, within = divmod(step + 1 - 1e-6, self._steps_per_size)
        growth = max(size + min(2 * within / self._steps_per_size, 1), 1)
        for network in self._growing:
            network.growth.fill_(min(growth, self._doublings))
        return super().learn(images, step)
