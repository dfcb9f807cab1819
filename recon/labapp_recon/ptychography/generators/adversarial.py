"""The game between a generator and a discriminator, with the non-saturating loss."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from labapp_recon.precision import mixed_precision

_PENALTY_INTERVAL = 16  # the gradient penalty costs three steps, and works as well when it is applied rarely
_LONGEST_MEMORY = 0.999


class AdversarialLearner(nn.Module):
    """`generator` is a running average of `live_generator`, whose images swing from step to step."""

    def __init__(
        self,
        live_generator: nn.Module,
        discriminator: nn.Module,
        latents: int,
        learning_rate: float,
        momentum: float,
        penalty: float,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.live_generator, self.discriminator = live_generator, discriminator
        self.generator = deepcopy(live_generator).requires_grad_(False)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._latents = latents
        self._penalty = penalty
        self._loss = 0.0
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(network.parameters(), learning_rate, (momentum, 0.99), fused=True)
            for network in (live_generator, discriminator)
        ]

    def learn(self, images: Tensor, step: int) -> float:
        def judged(pictures: Tensor) -> Tensor:
            with mixed_precision(images.device):
                centred = (2 * pictures - 1).contiguous(memory_format=torch.channels_last)
                verdicts: Tensor = self.discriminator(centred)
            return verdicts.float()

        with mixed_precision(images.device):
            made = self.live_generator(torch.randn(len(images), self._latents, device=images.device))
        loss = softplus(-judged(images)).mean() + softplus(judged(made.detach())).mean()
        if self._penalty and step % _PENALTY_INTERVAL == 0:
            loss = loss + self._penalty * _PENALTY_INTERVAL / 2 * _squared_slope(judged, images)
        _descend(self.optimisers[1], loss)
        self.discriminator.requires_grad_(False)
        generator_loss = softplus(-judged(made)).mean()
        _descend(self.optimisers[0], generator_loss)
        self.discriminator.requires_grad_(True)
        self._average(min(_LONGEST_MEMORY, step / (step + 20)))
        if step % _PENALTY_INTERVAL == 0:  # reading it makes the CPU wait for the GPU
            self._loss = (loss + generator_loss).item()
        return self._loss

    @torch.no_grad()
    def _average(self, memory: float) -> None:
        torch._foreach_lerp_(
            list(self.generator.parameters()), list(self.live_generator.parameters()), 1 - memory
        )
        for average, latest in zip(self.generator.buffers(), self.live_generator.buffers(), strict=True):
            if average.is_floating_point():
                average.lerp_(latest, 1 - memory)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def _squared_slope(judged: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    images = images.clone().requires_grad_()
    (slope,) = torch.autograd.grad(judged(images).sum(), images, create_graph=True)
    return slope.square().sum((1, 2, 3)).mean()
