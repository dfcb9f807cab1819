"""L-BFGS with a preconditioner, which torch's own lacks, and a short memory for large frames."""

from collections import deque
from collections.abc import Callable

from torch import Tensor

_MEMORY = 5
_MOST_VALUES = 50_000_000  # in the remembered moves
_BACKTRACKS = 8


def minimise(
    cost: Callable[[Tensor], tuple[float, Tensor]],
    position: Tensor,
    precondition: Callable[[Tensor], Tensor],
    steps: int,
    stepped: Callable[[], None],
) -> tuple[float, Tensor]:
    """The least value found, and where. `cost` gives a vector's value and gradient.

    `position` is the start, and is overwritten.
    """
    value, gradient = cost(position)
    history: deque[tuple[Tensor, Tensor, float]] = deque(
        maxlen=min(_MEMORY, max(_MOST_VALUES // len(position), 1))
    )
    scale = 0.5
    for step in range(steps):
        stepped()
        direction = _direction(gradient, history, precondition, scale)
        if len(history) == history.maxlen:  # the oldest has served, and the cost needs the room
            history.popleft()
        for _ in range(_BACKTRACKS):
            trial_value, trial_gradient = cost(position.add_(direction))
            if trial_value < value:
                break
            position -= direction
            direction *= 0.3
        else:
            break
        gradient.neg_().add_(trial_gradient)  # now its change
        curvature = float(direction @ gradient)
        if curvature > 0:
            if step % 3 == 0:  # it changes slowly, and costs two transforms
                scale = curvature / float(gradient @ precondition(gradient))
            history.append((direction, gradient, curvature))
        value, gradient = trial_value, trial_gradient
    return value, position


def _direction(
    gradient: Tensor,
    history: deque[tuple[Tensor, Tensor, float]],
    precondition: Callable[[Tensor], Tensor],
    scale: float,
) -> Tensor:
    direction = -gradient
    shares = []
    for move, change, curvature in reversed(history):
        shares.append(float(move @ direction) / curvature)
        direction.sub_(change, alpha=shares[-1])
    direction = precondition(direction).mul_(scale)
    for (move, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction.add_(move, alpha=share - float(change @ direction) / curvature)
    return direction
