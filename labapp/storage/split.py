"""Which objects train, which validate and which test."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.storage.checked import checksum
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


def fingerprint(image: NDArray[Any]) -> int:
    """An object is known by its content. That is the same as greys, and as amplitudes of 0 to 1."""
    return checksum(image if image.dtype == np.uint8 else np.rint(image * 255).astype(np.uint8))


def split_by_content(
    fingerprints: Sequence[int], held_back: tuple[float, float] = USUAL_SHARES
) -> NDArray[np.uint8]:
    """Copies of one object count once, and stay together."""
    numbers = {each: number for number, each in enumerate(dict.fromkeys(fingerprints))}
    return split_objects(len(numbers), held_back)[[numbers[each] for each in fingerprints]]
