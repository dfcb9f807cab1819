"""Fits to the frame of a two-level pattern.

With the bare beam U, the field V scattered by the pattern's mask, and the transmittance 1 + c under it,

    frame = flat + 2 Re(c U* V) + |c|^2 |V|^2.

That is linear in (Re c, Im c, |c|^2), so the frame gives the SLM's phase and amplitude with no
interferometer. Small errors of geometry add terms that are linear too: derivatives of V.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from labapp_calibration.fits.frames import Floats, Image, Mask, binned, binned_positions, regress
from labapp_calibration.fits.spots import feature_size_px, working_binning
from labapp_recon.defocus.optics import Optics
from labapp_recon.geometry import Geometry

_PATTERN_SEED = 1


def block_mask(geometry: Geometry) -> Mask:
    """Random blocks, always the same ones."""
    size = feature_size_px(geometry)
    rows, columns = geometry.object_shape
    blocks = np.random.default_rng(_PATTERN_SEED).random((rows // size + 1, columns // size + 1)) < 0.5
    return blocks.repeat(size, axis=0).repeat(size, axis=1)[:rows, :columns]


@dataclass(frozen=True)
class Misfit:
    """How far the bench is from the model: rows and columns in pixels, turn in radians, scale, distance."""

    steps: Floats
    sigmas: Floats
    transmittance: complex
    unexplained: float  # share of the pattern's variance

    @property
    def distance_change(self) -> float:
        # Enlarging the picture by 1 + e is enlarging the object by 1 + e and the distance by (1 + e)^2.
        return float((1 + self.steps[3]) ** 2 * (1 + self.steps[4]) - 1)

    @property
    def distance_sigma(self) -> float:
        return math.hypot(2 * self.sigmas[3], self.sigmas[4])

    def applied_to(self, geometry: Geometry) -> Geometry:
        """The corrected geometry. The beam stays where it is on the camera."""
        rows, columns, turn_rad, scale = map(float, self.steps[:4])
        beam, pitch_m = geometry.beam, geometry.camera_pitch_m
        if beam is not None:
            beam = replace(
                beam, centre_m=(beam.centre_m[0] - rows * pitch_m, beam.centre_m[1] - columns * pitch_m)
            )
        return replace(
            geometry,
            shift_px=(geometry.shift_px[0] + rows, geometry.shift_px[1] + columns),
            rotation_deg=geometry.rotation_deg + math.degrees(turn_rad),
            object_pitch_m=geometry.object_pitch_m * (1 + scale),
            distance_m=geometry.distance_m * (1 + self.distance_change),
            beam=beam,
        )


class PatternModel:
    """A mask as the camera sees it. Frames are given without offset or smear, in any unit.

    `coarse` computes the field on binned pixels: four times quicker, and good to about a percent.
    """

    def __init__(
        self, geometry: Geometry, mask: Mask | NDArray[np.complex64], flat: Image, coarse: bool = False
    ) -> None:
        self.geometry = geometry
        self.binning = working_binning(geometry)
        self._field_binning = 2 if coarse and self.binning == 4 else 1
        optics = Optics(geometry, self._field_binning)
        self._beam = optics.beam_field.numpy()
        self._scattered = optics.scatter(torch.from_numpy(mask).to(torch.complex64)).numpy()
        self._flat = binned(flat, self.binning)
        cross = self._beam.conj() * self._scattered
        terms = (2 * cross.real, -2 * cross.imag, self._scattered.real**2 + self._scattered.imag**2)
        self._basis = [self._flat / self._flat.mean(), *map(self._reduced, terms)]

    def transmittance(self, frame: Image) -> tuple[complex, float]:
        """Under the mask, relative to the rest of the panel; and its standard error."""
        (light, real, imaginary, _), sigmas, _ = regress(binned(frame, self.binning), self._basis)
        return complex(1 + real / light, imaginary / light), math.hypot(*sigmas[1:3]) / abs(light)

    def compared(self, frame: Image) -> tuple[Image, Image]:
        """The frame, binned, and the nearest that the model comes to it."""
        measured = binned(frame, self.binning)
        weights = regress(measured, self._basis)[0]
        return measured, np.tensordot(weights, self._basis, 1).astype(np.float32)

    def misfit(self, frame: Image) -> Misfit:
        """One Gauss-Newton step."""
        contrast = np.complex64(self.transmittance(frame)[0] - 1)
        weight = 2 * contrast * (self._beam + contrast * self._scattered).conj()
        slopes = [self._reduced((weight * change).real) for change in self._field_derivatives()]
        measured = binned(frame, self.binning)
        weights, sigmas, residual = regress(measured, self._basis + slopes)
        pattern_rms = regress(measured, self._basis[:1])[2]
        return Misfit(
            steps=weights[4:] / weights[0],
            sigmas=sigmas[4:] / abs(weights[0]),
            transmittance=complex(1 + weights[1] / weights[0], weights[2] / weights[0]),
            unexplained=(residual / pattern_rms) ** 2,
        )

    def _field_derivatives(self) -> list[NDArray[np.complex64]]:
        geometry, step_px = self.geometry, self._field_binning
        rows, columns = (
            (binned_positions(geometry.camera_shape[axis], step_px) - geometry.shift_px[axis]).astype(
                np.float32
            )
            for axis in (0, 1)
        )
        rows = rows[:, None]
        field = self._scattered
        down, across = np.gradient(field, step_px)
        curvature = np.zeros_like(field)
        neighbours = field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2]
        curvature[1:-1, 1:-1] = neighbours - 4 * field[1:-1, 1:-1]
        area = geometry.fresnel_area_m2 / (geometry.camera_pitch_m * step_px) ** 2
        turning = columns * down - rows * across
        scaling = -(rows * down + columns * across)
        return [-down, -across, turning, scaling, curvature * np.complex64(1j * area / (4 * math.pi))]

    def _reduced(self, image: Image) -> Image:
        return binned(image, self.binning // self._field_binning)


def refine_geometry(
    geometry: Geometry, mask: Mask, flat: Image, frame: Image, rounds: int
) -> tuple[Geometry, Misfit]:
    """Gauss-Newton steps, until one is too small to matter."""
    negligible = np.array([0.01, 0.01, 3e-5, 3e-5, 1e-4])
    largest = np.array([20, 20, 0.03, 0.03, 0.05])
    for _ in range(rounds):
        misfit = PatternModel(geometry, mask, flat).misfit(frame)
        geometry = replace(misfit, steps=misfit.steps.clip(-largest, largest)).applied_to(geometry)
        if np.all(np.abs(misfit.steps) < np.maximum(negligible, misfit.sigmas)):
            break
    return geometry, misfit
