"""Muon for the inner convolutions and Adam for the rest."""

import torch
from torch import Tensor, nn

from labapp_recon.training.muon import Muon

_RAMP_STEPS = 40
_DECAY_SHARE = 0.6


class Optimiser:
    def __init__(self, network: nn.Module, learning_rate: float, steps: int) -> None:
        self._network, self._learning_rate, self._steps = network, learning_rate, steps
        named = dict(network.named_parameters())
        self._kernels = [
            named.pop(name) for name in list(named) if named[name].ndim == 4 and "head" not in name
        ]
        # Muon takes matrices, so it is handed views of the kernels.
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        self.parts: list[torch.optim.Optimizer] = [
            Muon(self._matrices),
            torch.optim.Adam(named.values(), betas=(0.9, 0.99)),
        ]

    def descend(self, loss: Tensor, step: int) -> None:
        self._network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        share = min((step + 1) / _RAMP_STEPS, 1, (self._steps - step) / (_DECAY_SHARE * self._steps))
        for part in self.parts:
            part.param_groups[0]["lr"] = self._learning_rate * share
            part.step()


def _as_matrix(channels_last_kernel: Tensor) -> Tensor:
    return channels_last_kernel.permute(0, 2, 3, 1).view(len(channels_last_kernel), -1)
