"""Which objects train, which validate and which test."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Split(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


def split_objects(count: int) -> NDArray[np.uint8]:
    """95, 4.5 and 0.5 %, with at least one of each from three objects up. The same count splits the same way."""
    validation, test = (max(round(count * share), 1) if count >= 3 else 0 for share in (0.045, 0.005))
    parts = np.repeat(np.array(list(Split), np.uint8), [count - validation - test, validation, test])
    return np.random.default_rng(0).permutation(parts)
