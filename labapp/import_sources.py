"""The two ways in which imported frames get their optics and their noise."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from calibration.record import Calibration
from labapp.frames_io import FrameStack
from labapp.storage.reference import Reference
from recon.autofocus import find_distance_m
from recon.camera_noise import NEVER_SATURATES, CameraNoise
from recon.errors import LabError
from recon.geometry import Geometry
from recon.grain import grain_variance, mean_signal
from recon.modulation import Modulation

Map = NDArray[np.float32]
_DIMMEST_BACKGROUND = 0.02  # of its mean; dividing by less would only magnify noise


class PlaneWave:
    """A specimen on the camera's grid. Only frames given in photons get a photon count."""

    modulation = Modulation()

    def __init__(
        self,
        stack: FrameStack,
        geometry: Geometry,
        distance_m: float | Literal["auto"],
        units: str,
        dark: Map | None,
        background: Map | None,
    ) -> None:
        offset, flat, noise = 0.0 if dark is None else dark, None, None
        if background is not None:
            flat = np.maximum(
                (background - offset) / mean_signal(background - offset), np.float32(_DIMMEST_BACKGROUND)
            )
        first = stack.frame(0).astype(np.float32) - offset
        if units == "photons":
            excess_noise_squared = max(grain_variance(first) / mean_signal(first), 1.0)
            noise = CameraNoise(
                1.0, 0.0, excess_noise_squared=excess_noise_squared, saturation_counts=NEVER_SATURATES
            )
        if isinstance(distance_m, str):
            wavelength_m = geometry.wavelength_m / geometry.medium_index
            flattened = np.nan_to_num(first if flat is None else first / flat, nan=mean_signal(first))
            distance_m = find_distance_m(flattened, wavelength_m, geometry.camera_pitch_m)
        if distance_m == 0:
            raise LabError("At a distance of 0 a phase object leaves no trace; give the defocus distance.")
        self.geometry = replace(geometry, distance_m=distance_m)
        self._reference = Reference(noise, offset, flat=flat)

    def describe(self, frame: NDArray[Any]) -> tuple[float, Reference]:
        """The frame's light level, and what goes with it."""
        mean = mean_signal(frame.astype(np.float32) - self._reference.offset_counts)
        return mean if self._reference.noise else math.nan, self._reference


class OnBench:
    """Frames of a calibrated bench. Each frame's light level is estimated from its mean."""

    def __init__(self, stack: FrameStack, calibration: Calibration, units: str, dark: Map | None) -> None:
        self.geometry, self.modulation = calibration.geometry, calibration.modulation
        if stack.shape != self.geometry.camera_shape:
            raise LabError(
                "{} has frames of {} x {} pixels, but the bench's camera has {} x {}. Name the right --bench, "
                "or give --wavelength, --pixel and --distance.".format(
                    stack.path, *stack.shape, *self.geometry.camera_shape
                )
            )
        self._calibration, self._units, self._dark = calibration, units, dark
        self._references: dict[CameraNoise, Reference] = {}
