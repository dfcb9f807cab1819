"""Patterns by which an operator lines up SLM and camera."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Axis = NDArray[np.float64]  # from -1 to 1 across the object


def _letter_f(down: Axis, across: Axis) -> NDArray[np.bool_]:
    """No flip or turn leaves it the same."""
    stem = (abs(across + 0.35) < 0.12) & (abs(down) < 0.7)
    top = (abs(down + 0.58) < 0.12) & (abs(across) < 0.47)
    return stem | top | ((abs(down) < 0.12) & (abs(across + 0.12) < 0.35))


_DRAWERS: dict[str, Callable[[Axis, Axis], NDArray[np.bool_]]] = {
    "blank": lambda down, across: down + across > 9,
    "cross": lambda down, across: (abs(down) < 0.1) | (abs(across) < 0.1),
    "outline": lambda down, across: np.maximum(abs(down), abs(across)) > 0.8,
    "letter F": _letter_f,
    "checkerboard": lambda down, across: (np.floor(2 * down) + np.floor(2 * across)) % 2 == 1,
}
ALIGNMENT_PATTERNS = tuple(_DRAWERS)


def alignment_pattern(name: str, shape: tuple[int, int]) -> NDArray[np.uint8]:
    down, across = ((np.arange(side) + 0.5) / side * 2 - 1 for side in shape)
    return _DRAWERS[name](down[:, None], across).astype(np.uint8) * np.uint8(255)
