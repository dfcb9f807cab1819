"""L-BFGS with a preconditioner, which torch's own lacks, and a short memory for large frames."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

_MEMORY = 5
_BACKTRACKS = 8


def minimise(
    cost: Callable[[Tensor], tuple[float, Tensor]],
    start: Tensor,
    precondition: Callable[[Tensor], Tensor],
    steps: int,
    stepped: Callable[[], None],
) -> tuple[float, Tensor]:
    """The least value found, and where. `cost` gives a vector's value and gradient."""
    position = start
    value, gradient = cost(position)
    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=_MEMORY)
    scale = 0.5
    for step in range(steps):
        stepped()
        direction = -gradient
        shares = []
        for move, change, curvature in reversed(history):
            shares.append(float(move @ direction) / curvature)
            direction.sub_(change, alpha=shares[-1])
        direction = precondition(direction).mul_(scale)
        for (move, change, curvature), share in zip(history, reversed(shares), strict=True):
            direction.add_(move, alpha=share - float(change @ direction) / curvature)
        for _ in range(_BACKTRACKS):
            trial = position + direction
            trial_value, trial_gradient = cost(trial)
            if trial_value < value:
                break
            direction *= 0.3
        else:
            break
        change = torch.sub(trial_gradient, gradient, out=gradient)
        curvature = float(direction @ change)
        if curvature > 0:
            if step % 3 == 0:  # it changes slowly, and costs two transforms
                scale = curvature / float(change @ precondition(change))
            history.append((direction, change, curvature))
        position = trial
        value, gradient = trial_value, trial_gradient
    return value, position
