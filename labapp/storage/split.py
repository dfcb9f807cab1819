"""Which objects train, which validate and which test."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError

USUAL_SHARES = (0.045, 0.005)  # validation and test, as in the PLT-PhENN paper


class Split(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


def check_shares(held_back: tuple[float, float]) -> None:
    if not (min(held_back) >= 0 and sum(held_back) <= 1):
        raise LabError("The validation and test shares must be 0 or more, and together at most 100 %.")


def split_objects(count: int, held_back: tuple[float, float] = USUAL_SHARES) -> NDArray[np.uint8]:
    """From three objects up, each share above 0 gets at least one. The same count splits the same way."""
    check_shares(held_back)
    validation, test = (max(round(count * share), share > 0 and count >= 3) for share in held_back)
    validation = min(validation, count - test)
    parts = np.repeat(np.array(list(Split), np.uint8), [count - validation - test, validation, test])
    return np.random.default_rng(0).permutation(parts)
