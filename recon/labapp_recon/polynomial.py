"""The polynomial that turns a network's raw output into phase."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labapp_recon.errors import LabError

_RARE_SHARE = 2e-4  # a high degree swings freely where it has only a few samples to hold it


@dataclass(frozen=True)
class Polynomial:
    """`coefficients`, lowest power first, act on the raw value mapped from `raw_range` onto [-1, 1]."""

    coefficients: tuple[float, ...]
    raw_range: tuple[float, float]

    def __call__(self, raw: Tensor) -> Tensor:
        low, high = self.raw_range
        position = raw.clamp(low, high).sub_((low + high) / 2).mul_(2 / (high - low))
        value = torch.full_like(position, self.coefficients[-1])
        for coefficient in self.coefficients[-2::-1]:
            value.mul_(position).add_(coefficient)
        return value

    def of_array(self, raw: NDArray[np.float32]) -> NDArray[np.float32]:
        return self(torch.from_numpy(raw)).numpy()


def fit_polynomial(raw: NDArray[np.floating], truth: NDArray[np.floating], degree: int) -> Polynomial:
    """Least squares. Raw values outside the fitted range are later clamped to it, never extrapolated."""
    low, high = (float(end) for end in np.quantile(raw, [_RARE_SHARE, 1 - _RARE_SHARE]))
    if not low < high:
        raise LabError(
            "The network's output is flat or not finite, so it cannot be calibrated. Train it again."
        )
    position = (raw.astype(np.float64).clip(low, high).ravel() - (low + high) / 2) * (2 / (high - low))
    powers = np.polynomial.polynomial.polyvander(position, degree)
    coefficients = np.linalg.lstsq(powers, truth.astype(np.float64).ravel())[0]
    return Polynomial(tuple(coefficients.tolist()), (low, high))
