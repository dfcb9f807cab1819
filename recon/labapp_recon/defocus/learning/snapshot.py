"""What a training run shows of itself at each validation. Imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Snapshot:
    curve: list[dict[str, float]]  # step, training_loss, validation_loss, validation_pcc
    raw_output: NDArray[np.float32]  # for the first validation object, before any polynomial
    truth_rad: NDArray[np.float32]


Watch = Callable[[Snapshot], None]
