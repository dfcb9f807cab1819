"""An LED-array microscope. Plain data, in SI units; pairs are (row, column)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.pixel_map import MAX_SIDE_PX
from labapp_recon.ptychography.microscope.options import MAX_UPSAMPLING

MAX_LEDS = 4096
MIN_FRAME_PX = 16

Pairs = NDArray[np.float64]


def direction_sines(offsets_m: Pairs, height_m: float) -> Pairs:
    return np.asarray(offsets_m / np.sqrt((offsets_m**2).sum(-1, keepdims=True) + height_m**2))


def tangents_of(sines: Pairs) -> Pairs:
    """The LEDs' offsets over their height."""
    return np.asarray(sines / np.sqrt(1 - (sines**2).sum(-1, keepdims=True)))


def seen_from(sines: Pairs, position_m: Pairs, curvature: float) -> Pairs:
    """The directions of LEDs at a height of 1 / `curvature`, from a point off the field's centre."""
    return direction_sines(tangents_of(sines) - position_m * curvature, 1.0)


def centred_grid(half: NDArray[np.int64]) -> Pairs:
    """The whole numbers from -`half` to `half` along each axis, as (rows, columns, 2)."""
    return np.asarray(np.moveaxis(np.indices(tuple(2 * half + 1)), 0, -1) - half, np.float64)


@dataclass(frozen=True)
class Microscope:
    """Frame i sees the specimen's spectrum centred on `illumination[i]` / wavelength.

    That is the sine of LED i's direction, seen from the field's centre along the image's axes.
    """

    wavelength_m: float
    pixel_m: float  # at the specimen
    numerical_aperture: float
    frame_shape: tuple[int, int]
    illumination: tuple[tuple[float, float], ...]
    led_height_m: float | None = None
    magnification: float = 1.0

    def __post_init__(self) -> None:
        lengths = self.wavelength_m, self.pixel_m, self.magnification, self.led_height_m or 1.0
        if not all(0 < length < math.inf for length in lengths):
            raise LabError(
                "The wavelength, the pixel, the magnification and the LEDs' height must be positive."
            )
        if not 0 < self.numerical_aperture < 2:
            raise LabError(
                f"The numerical aperture must lie between 0 and 2, not {self.numerical_aperture:g}."
            )
        if not all(MIN_FRAME_PX <= side <= MAX_SIDE_PX for side in self.frame_shape):
            raise LabError(f"Frames must have {MIN_FRAME_PX} to {MAX_SIDE_PX} pixels a side.")
        if not 1 <= len(self.illumination) <= MAX_LEDS:
            raise LabError(f"A stack has 1 to {MAX_LEDS} LEDs, not {len(self.illumination)}.")
        sines = np.hypot(*self.sines.T)
        if not (sines < 1).all():
            raise LabError("The LED table holds a direction whose sine is not below 1. Check its units.")
        if sines.min() >= self.numerical_aperture:
            raise LabError(
                f"No LED shines into the objective: the nearest has NA {sines.min():.3g}, and the objective "
                f"{self.numerical_aperture:g}. Check the LED table's units and centre."
            )
        coarsest_m = self.wavelength_m / (2 * self.numerical_aperture)
        if self.pixel_m > coarsest_m:
            raise LabError(
                f"Pixels of {self.pixel_m * 1e6:.4g} um at the specimen are too coarse for NA "
                f"{self.numerical_aperture:g}, which needs {coarsest_m * 1e6:.3g} um or less. "
                "If that is the camera's pixel, give the magnification too."
            )
        if self.least_upsampling > MAX_UPSAMPLING:
            raise LabError(f"These LEDs call for more than {MAX_UPSAMPLING} times the frames' sampling.")

    @property
    def count(self) -> int:
        return len(self.illumination)

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.count, *self.frame_shape

    @property
    def sines(self) -> Pairs:
        return np.array(self.illumination, np.float64)

    @property
    def least_upsampling(self) -> int:
        return self.upsampling_for(self.sines, self.numerical_aperture)

    def step_sines(self, shape: tuple[int, ...]) -> Pairs:
        """From one sample to the next, in the spectrum of a region of this shape."""
        return np.asarray(self.wavelength_m / (np.array(shape) * self.pixel_m))

    def upsampling_for(self, sines: Pairs, numerical_aperture: float) -> int:
        """The even factor at which the image holds all that the frames saw."""
        reach = float(np.abs(sines).max()) + numerical_aperture
        return 2 * math.ceil(reach * self.pixel_m / self.wavelength_m)


def as_illumination(sines: Pairs) -> tuple[tuple[float, float], ...]:
    return tuple((row, column) for row, column in sines.tolist())
