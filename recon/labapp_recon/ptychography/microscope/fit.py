"""How well a reconstruction explains the frames."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.scan.forward import Floats

_WORST_SHARE = 0.15
NO_DETAIL = 2 / _WORST_SHARE  # more than any misfit of frames that hold some
_JUDGED_RADII = 2.5
_LEAST_JUDGED = 25
_LEAST_SIGNAL = 0.15  # of a frame's variance


def _shared_by_neighbours(image: Floats) -> float:
    """An image's power without its noise, which neighbouring pixels do not share."""
    return float(np.vdot(image[1:], image[:-1]))


@dataclass(frozen=True, eq=False)
class Fit:
    """Sums of squared amplitudes over each frame, as (LEDs,). Those of tiles add."""

    errors: NDArray[np.float64]
    energies: NDArray[np.float64]
    variances: NDArray[np.float64]
    error_detail: NDArray[np.float64]  # noise apart
    detail: NDArray[np.float64]  # noise apart

    @classmethod
    def of(cls, frames: Iterable[Floats], errors: Iterable[Floats]) -> Self:
        """`errors` are the measured amplitudes less the modelled ones."""
        sums = []
        for frame, error in zip(frames, errors, strict=True):
            varying = frame - frame.mean()
            powers = [float(np.vdot(image, image)) for image in (error, frame, varying)]
            sums.append([*powers, _shared_by_neighbours(error), _shared_by_neighbours(varying)])
        return cls(*np.transpose(sums))

    def __mul__(self, weights: NDArray[np.float64]) -> Self:
        return type(self)(*np.multiply(astuple(self), weights))

    def __add__(self, other: Self) -> Self:
        return type(self)(*np.add(astuple(self), astuple(other)))

    @property
    def residual(self) -> float:
        """Sum (measured - modelled amplitude)^2 / sum measured^2, which the bright-field frames rule."""
        return float(self.errors.sum() / (self.energies.sum() + 1e-300))

    @property
    def shares(self) -> NDArray[np.float64]:
        """The share of each frame's detail that is left in its errors; NaN where it holds only noise."""
        shares = np.clip(self.error_detail / (np.abs(self.detail) + 1e-300), 0, 1)
        return np.where(self.detail > _LEAST_SIGNAL * self.variances, shares, np.nan)

    def misfit(self, radii: NDArray[np.float64]) -> float:
        """The median frame's share over the most that a good result leaves, so that over 1 is a failure.

        `radii` are the LEDs' in pupil radii. The outermost frames are left out, as they can be fitted
        whatever they hold. `NO_DETAIL` if the frames hold only noise.
        """
        shares = self.shares[radii <= max(_JUDGED_RADII, np.sort(radii)[:_LEAST_JUDGED].max())]
        shares = shares[np.isfinite(shares)]
        return float(np.median(shares)) / _WORST_SHARE if len(shares) else NO_DETAIL
