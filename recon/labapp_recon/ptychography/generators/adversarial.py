"""The game between a generator and a discriminator, with the non-saturating loss."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from labapp_recon.precision import mixed_precision

_PENALTY_INTERVAL = 8  # the gradient penalty costs three steps, and works as well when it is applied rarely
_LONGEST_MEMORY = 0.995


class AdversarialLearner(nn.Module):
    """`generator` is a running average of the network that plays, whose images swing from step to step."""

    def __init__(
        self,
        player: nn.Module,
        discriminator: nn.Module,
        latents: int,
        learning_rate: float,
        momentum: float,
        penalty: float,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.player, self.discriminator = player, discriminator
        self.generator = deepcopy(player).requires_grad_(False)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._latents, self._penalty = latents, penalty
        self._optimisers = {
            network: torch.optim.Adam(network.parameters(), learning_rate, (momentum, 0.99), fused=True)
            for network in (player, discriminator)
        }

    def learn(self, images: Tensor, step: int) -> float:
        def judged(pictures: Tensor) -> Tensor:
            with mixed_precision(images.device):
                centred = (2 * pictures - 1).contiguous(memory_format=torch.channels_last)
                verdicts: Tensor = self.discriminator(centred)
            return verdicts.float()

        with mixed_precision(images.device):
            made = self.player(torch.randn(len(images), self._latents, device=images.device))
        loss = softplus(-judged(images)).mean() + softplus(judged(made.detach())).mean()
        if self._penalty and step % _PENALTY_INTERVAL == 0:
            loss = loss + self._penalty * _PENALTY_INTERVAL / 2 * _squared_slope(judged, images)
        self._descend(self.discriminator, loss)
        self.discriminator.requires_grad_(False)
        player_loss = softplus(-judged(made)).mean()
        self._descend(self.player, player_loss)
        self.discriminator.requires_grad_(True)
        self._average(min(_LONGEST_MEMORY, step / (step + 20)))
        return (loss + player_loss).item()

    def _descend(self, network: nn.Module, loss: Tensor) -> None:
        network.zero_grad()
        loss.backward()
        self._optimisers[network].step()

    @torch.no_grad()
    def _average(self, memory: float) -> None:
        played = self.player.state_dict()
        for name, average in self.generator.state_dict().items():
            if average.is_floating_point():
                average.lerp_(played[name], 1 - memory)


def _squared_slope(judged: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    images = images.clone().requires_grad_()
    (slope,) = torch.autograd.grad(judged(images).sum(), images, create_graph=True)
    return slope.square().sum((1, 2, 3)).mean()
