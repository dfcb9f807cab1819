"""The objective's pupil, as a function of the direction sines (row, column) of the light that it passes."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_recon.errors import LabError
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs
from labapp_recon.ptychography.scan.forward import Fields, Floats

MODE_COUNT = 10
_ODD_MODES = np.isin(np.arange(MODE_COUNT), (3, 4, 5, 6))
_MOST_DEFOCUS_M = 300e-6


def zernike_modes(places: NDArray[np.floating]) -> Floats:
    """Defocus, then astigmatism, coma and trefoil in pairs, spherical aberration and secondary astigmatism.

    `places` is (..., 2), in pupil radii. The result is (`MODE_COUNT`, ...), and each mode has an RMS of 1.
    """
    row, column = np.moveaxis(places.astype(np.float32), -1, 0).copy()
    squared = row * row + column * column
    cosine, sine = row * row - column * column, 2 * row * column
    coma = math.sqrt(8) * (3 * squared - 2)
    secondary = math.sqrt(10) * (4 * squared - 3)
    return np.stack(
        [
            math.sqrt(3) * (2 * squared - 1),
            math.sqrt(6) * cosine,
            math.sqrt(6) * sine,
            coma * row,
            coma * column,
            math.sqrt(8) * (cosine * row - sine * column),
            math.sqrt(8) * (cosine * column + sine * row),
            math.sqrt(5) * (6 * squared * (squared - 1) + 1),
            secondary * cosine,
            secondary * sine,
        ]
    )


def defocus_rad_per_m(microscope: Microscope) -> float:
    """The first mode's share of the pupil exp(-i pi z sine^2 / wavelength), for each metre of z."""
    return -math.pi * microscope.numerical_aperture**2 / (2 * math.sqrt(3) * microscope.wavelength_m)


@dataclass(frozen=True, eq=False)
class ZernikePupil:
    modes_rad: NDArray[np.float64]
    numerical_aperture: float

    @classmethod
    def defocused(cls, microscope: Microscope, defocus_m: float) -> Self:
        modes_rad = np.zeros(MODE_COUNT)
        modes_rad[0] = defocus_m * defocus_rad_per_m(microscope)
        return cls(modes_rad, microscope.numerical_aperture)

    def __call__(self, sines: Pairs) -> Fields:
        phase_rad = np.tensordot(self.modes_rad, zernike_modes(sines / self.numerical_aperture), 1)
        return np.asarray(np.exp(1j * phase_rad), np.complex64)

    def twin(self) -> Self:
        """P*(-k): what the pupil becomes when the LED table's signs are reversed."""
        return replace(self, modes_rad=self.modes_rad * np.where(_ODD_MODES, 1, -1))


@dataclass(frozen=True, eq=False)
class SampledPupil:
    """`values` has the axis at index side // 2, and steps of `step_sines` along its rows and columns."""

    values: Fields
    step_sines: Pairs

    @classmethod
    def spanning(cls, values: NDArray[Any], microscope: Microscope) -> Self:
        """From a picture of the frames' whole spectrum, of any size."""
        if values.ndim != 2 or values.dtype.kind != "c" or not np.isfinite(values).all() or not values.size:
            raise LabError("A pupil must be one picture of finite complex numbers.")
        if not (level := abs(values[values.shape[0] // 2, values.shape[1] // 2])):
            raise LabError("A pupil must have the optical axis in its middle, but this one is zero there.")
        return cls(np.asarray(values / level, np.complex64), microscope.step_sines(values.shape))

    def __call__(self, sines: Pairs) -> Fields:
        places = np.moveaxis(sines / self.step_sines + np.array(self.values.shape) // 2, -1, 0)
        return np.asarray(ndimage.map_coordinates(self.values, places, order=1, mode="nearest"), np.complex64)

    def twin(self) -> Self:
        return replace(self, values=self.values.conj(), step_sines=-self.step_sines)


Pupil = ZernikePupil | SampledPupil


def defocus_scan_rad(microscope: Microscope) -> NDArray[np.float64]:
    """Modes to try, as (trials, `MODE_COUNT`), nearest to focus first. Large ones need only coarse steps."""
    reach_rad = max(_MOST_DEFOCUS_M * abs(defocus_rad_per_m(microscope)), 4)
    one_way = 4 * np.sinh(np.arange(0.1, math.asinh(reach_rad / 4) + 0.1, 0.1))
    return np.outer([0, *np.outer(one_way, (1, -1)).ravel()], np.eye(MODE_COUNT)[0])
