"""The defocus bench's forward model, shared by the simulator and every solver."""

import math
from typing import Any

import torch
from torch import Tensor

from labapp_recon.defocus.fresnel import MatrixPropagator, axis_matrix, centred
from labapp_recon.defocus.placement import Placement
from labapp_recon.geometry import MAX_SIDE_PX, Beam, Geometry
from labapp_recon.modulation import Modulation


class Optics:
    """camera field = beam_field + scatter(t - 1), for a transmittance t that is 1 outside the object.

    Object arrays are (..., object rows, object columns) and camera arrays (..., rows // binning,
    columns // binning). The bare beam's intensity has a mean of 1 over the sensor.
    """

    def __init__(self, geometry: Geometry, binning: int = 1, device: torch.device | str = "cpu") -> None:
        self.geometry = geometry
        self.binning = binning
        self.device = torch.device(device)
        self._placement = Placement(geometry, self.device)
        self._propagator = MatrixPropagator(geometry, self._placement.shape, binning, self.device)
        self._illumination: Tensor | None = None
        if geometry.beam is None:
            beam_field = torch.ones(
                [side // binning for side in geometry.camera_shape], dtype=torch.complex64
            )
        else:
            beam_field = _bare_beam(geometry, geometry.beam, self._placement.shape, binning)
            scale = squared_modulus(beam_field).mean().rsqrt()
            beam_field *= scale
            illumination = _beam_amplitude(geometry.beam, geometry.object_pitch_m, self._placement.shape)
            self._illumination = (illumination * scale).to(self.device)
        self.beam_field = beam_field.to(self.device)

    def scatter(self, change: Tensor) -> Tensor:
        return self._propagator.forward(self._lit(self._placement.forward(change)))

    def adjoint(self, field: Tensor) -> Tensor:
        return self._placement.adjoint(self._lit(self._propagator.adjoint(field)))

    def field(self, transmittance: Tensor) -> Tensor:
        return self.scatter(transmittance - 1).add_(self.beam_field)

    def differentiable_field(self, transmittance: Tensor) -> Tensor:
        scattered: Tensor = _Scatter.apply(transmittance - 1, self)  # type: ignore[no-untyped-call]
        return scattered + self.beam_field

    def intensity(self, transmittance: Tensor) -> Tensor:
        return squared_modulus(self.field(transmittance))

    def backpropagate(self, change: Tensor) -> Tensor:
        """Undoes `scatter`, for the light that meets the sensor."""
        area_ratio = (self.geometry.camera_pitch_m * self.binning / self.geometry.object_pitch_m) ** 2
        return self.adjoint(change) * (area_ratio / self.peak_illumination)

    @property
    def peak_illumination(self) -> float:
        return 1.0 if self._illumination is None else float(self._illumination.max()) ** 2

    def _lit(self, array: Tensor) -> Tensor:
        return array if self._illumination is None else array * self._illumination


class _Scatter(torch.autograd.Function):
    """Autograd cannot follow the real products, but a linear operator's gradient is its adjoint."""

    @staticmethod
    def forward(context: Any, change: Tensor, optics: Optics) -> Tensor:
        context.optics = optics
        return optics.scatter(change)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.optics.adjoint(gradients[0]), None


def squared_modulus(field: Tensor) -> Tensor:
    real, imaginary = field.real, field.imag
    return torch.addcmul(real * real, imaginary, imaginary)


def transmittance_of(phase_rad: Tensor, modulation: Modulation) -> tuple[Tensor, Tensor]:
    """The SLM's transmittance t at each phase, and dt / dphase."""
    unit = torch.complex(phase_rad.cos(), phase_rad.sin())
    if set(modulation.amplitudes) == {1.0}:
        return unit, unit * 1j
    amplitudes = phase_rad.new_tensor(modulation.amplitudes)
    step_rad = modulation.phase_range_rad / (len(amplitudes) - 1)
    position = phase_rad / step_rad
    below = position.long().clamp(0, len(amplitudes) - 2)
    rise = amplitudes.diff()[below]
    amplitude = amplitudes[below] + rise * (position - below)
    return unit * amplitude, unit * torch.complex(rise / step_rad, amplitude)


def _beam_amplitude(beam: Beam, pitch_m: float, shape: tuple[int, int]) -> Tensor:
    rows, columns = (
        torch.from_numpy(centred(shape[axis]) - beam.centre_m[axis] / pitch_m) for axis in (0, 1)
    )
    radius_px = torch.hypot(rows[:, None], columns).float()
    amplitude = (beam.diameter_m / pitch_m / 2 + 0.5 - radius_px).clamp(0, 1)
    if beam.waist_m is not None:
        amplitude *= torch.exp(-((radius_px * pitch_m / beam.waist_m) ** 2))
    return amplitude


def _bare_beam(geometry: Geometry, beam: Beam, object_shape: tuple[int, int], binning: int) -> Tensor:
    """The whole beam, sampled on the object's grid carried on outwards, and propagated like the object."""
    rows, columns = (
        min(2 * math.ceil((beam.diameter_m / 2 + abs(centre_m)) / geometry.object_pitch_m + 1), MAX_SIDE_PX)
        + side % 2
        for side, centre_m in zip(object_shape, beam.centre_m, strict=True)
    )
    amplitude = _beam_amplitude(beam, geometry.object_pitch_m, (rows, columns)).to(torch.complex64)
    return axis_matrix(geometry, 0, rows, binning) @ amplitude @ axis_matrix(geometry, 1, columns, binning).T
