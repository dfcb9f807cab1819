"""How well a reconstruction explains the frames."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.scan.forward import Floats

_WORST_SHARE = 0.15
NO_DETAIL = 2 / _WORST_SHARE  # more than any misfit of frames that hold some
_WORST_RESIDUAL = 0.03  # noise apart
_JUDGED_RADII = 2.5
_LEAST_JUDGED = 25


def _shared_by_neighbours(image: Floats) -> float:
    """An image's power without its noise, which neighbouring pixels do not share."""
    return float(np.vdot(image[1:], image[:-1]))


def _signal_level(microscope: Microscope) -> float:
    """The share of a frame's variance that neighbours share when it is half speckle, half noise."""
    argument = 2 * math.pi * microscope.numerical_aperture * microscope.pixel_m / microscope.wavelength_m
    return float(2 * special.j1(argument) / argument) ** 2 / 2


def signal_share(frame: Floats, microscope: Microscope) -> float:
    """About 0 for a frame of mere noise, and 1 or more for one whose detail stands above its noise."""
    varying = frame - frame.mean()
    return _shared_by_neighbours(varying) / (
        _signal_level(microscope) * float(np.vdot(varying, varying)) + 1e-30
    )


@dataclass(frozen=True, eq=False)
class Residuals:
    """Sums of squared amplitudes over each frame, as (LEDs,). Those of tiles add."""

    errors: NDArray[np.float64]
    energies: NDArray[np.float64]
    error_detail: NDArray[np.float64]  # noise apart
    detail: NDArray[np.float64]  # noise apart
    least_detail: NDArray[np.float64]  # below which the frame is mostly noise

    @classmethod
    def of(cls, frames: Iterable[Floats], errors: Iterable[Floats], microscope: Microscope) -> Self:
        """`errors` are the measured amplitudes less the modelled ones."""
        sums = []
        for frame, error in zip(frames, errors, strict=True):
            varying = frame - frame.mean()
            powers = [float(np.vdot(image, image)) for image in (error, frame)]
            least_detail = _signal_level(microscope) * float(np.vdot(varying, varying))
            sums.append([*powers, _shared_by_neighbours(error), _shared_by_neighbours(varying), least_detail])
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
        return np.where(self.detail > self.least_detail, shares, np.nan)

    def misfit(self, radii: NDArray[np.float64]) -> float:
        """The median frame's share over the most that a good result leaves, so that over 1 is a failure.

        `radii` are the LEDs' in pupil radii. The outermost frames are left out, as they can be fitted
        whatever they hold. `NO_DETAIL` if the frames hold only noise.
        """
        shares = self.shares[radii <= max(_JUDGED_RADII, np.sort(radii)[:_LEAST_JUDGED].max())]
        shares = shares[np.isfinite(shares)]
        if not len(shares):
            return NO_DETAIL
        # Frames that overlap little can mostly be fitted one by one, but the brightest then fail badly.
        overall = min(self.error_detail.sum() / self.energies.sum() / _WORST_RESIDUAL, 1 / _WORST_SHARE)
        return float(max(np.median(shares) / _WORST_SHARE, overall))
