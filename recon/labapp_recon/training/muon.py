"""Muon (Jordan et al., 2024). torch's always works in bfloat16, which most processors emulate very slowly."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from labapp_recon.precision import mixed_precision

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.05
_ADAM_RMS = 0.2  # of its usual update, so that both take one learning rate
_ROUNDS = 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Sequence[Tensor]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            average = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            average.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalised(matrix.grad.lerp(average, _MOMENTUM))
            matrix.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            matrix.sub_(update, alpha=group["lr"] * _ADAM_RMS * math.sqrt(max(matrix.shape)))


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With singular values near 1, by the Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / torch.linalg.norm(matrix).clamp_min(1e-7)
    with mixed_precision(matrix.device):
        for _ in range(_ROUNDS):
            gram = matrix @ matrix.T
            factor = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
            matrix = torch.addmm(matrix, factor, matrix, beta=_LINEAR)
    return matrix
