"""A variational autoencoder whose noise level is learned with it (the sigma-VAE of Rybkin et al., 2021)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.precision import mixed_precision
from labapp_recon.ptychography.generators.recipe import Blueprint
from labapp_recon.training.optimiser import Optimiser

_COARSE_WIDTH, _FINE_WIDTH = 64, 48
_PIXELS_PER_ERROR = 4  # neighbouring pixels err together, so counting each would overrate the likelihood


class _Residual(nn.Conv2d):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(functional.silu(input))


class Decoder(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self._side_px = blueprint.side_px
        self._cells = math.ceil(blueprint.side_px / 8)
        self.stem = nn.Sequential(
            nn.Linear(blueprint.latents, 192), nn.SiLU(), nn.Linear(192, _COARSE_WIDTH * self._cells**2)
        )
        self.body = nn.Sequential(
            _Residual(_COARSE_WIDTH),
            _Residual(_COARSE_WIDTH),
            nn.SiLU(),
            nn.Conv2d(_COARSE_WIDTH, 4 * _FINE_WIDTH, 3, padding=1),
            nn.PixelShuffle(2),
            _Residual(_FINE_WIDTH),
            _Residual(_FINE_WIDTH),
            nn.SiLU(),
        )
        self.head = nn.Conv2d(_FINE_WIDTH, 16 * blueprint.channels, 3, padding=1)

    def forward(self, latents: Tensor) -> Tensor:
        cells = self.stem(latents).view(-1, self._cells, self._cells, _COARSE_WIDTH).permute(0, 3, 1, 2)
        logits = functional.pixel_shuffle(self.head(self.body(cells)), 4)
        return logits[..., : self._side_px, : self._side_px].float().sigmoid()


class _Encoder(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self._margin_px = -blueprint.side_px % 8
        self.body = nn.Sequential(
            nn.PixelUnshuffle(4),
            nn.Conv2d(16 * blueprint.channels, 32, 3, padding=1),
            _Residual(32),
            nn.SiLU(),
            nn.Conv2d(32, _COARSE_WIDTH, 3, stride=2, padding=1),
            _Residual(_COARSE_WIDTH),
            nn.SiLU(),
        )
        self.head = nn.Linear(_COARSE_WIDTH * math.ceil(blueprint.side_px / 8) ** 2, 2 * blueprint.latents)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The latents' mean and the logarithm of their deviation."""
        padded = functional.pad(2 * images - 0.5, (0, self._margin_px) * 2)
        features = self.body(padded.contiguous(memory_format=torch.channels_last))
        mean, log_deviation = self.head(features.permute(0, 2, 3, 1).flatten(1)).float().chunk(2, 1)
        return mean, (log_deviation / 4 - 2).clamp(-7, 1)


class VaeLearner(nn.Module):
    def __init__(self, blueprint: Blueprint, learning_rate: float, steps: int, device: torch.device) -> None:
        super().__init__()
        self.generator = Decoder(blueprint)
        self.encoder = _Encoder(blueprint)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = Optimiser(self, learning_rate, steps)
        self.optimisers = self._optimiser.parts

    def learn(self, images: Tensor, step: int) -> float:
        with mixed_precision(images.device):
            mean, log_deviation = self.encoder(images)
            decoded = self.generator(mean + log_deviation.exp() * torch.randn_like(mean))
        divergence = ((mean**2 + (2 * log_deviation).exp() - 1) / 2 - log_deviation).sum(1).mean()
        error = functional.mse_loss(decoded, images) + 1e-6
        loss = error.log() / 2 + divergence * _PIXELS_PER_ERROR / images[0].numel()
        self._optimiser.descend(loss, step)
        return float(loss.item())
