"""The defocus bench's forward model, shared by the simulator and every solver."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.beam import about_centre, bare_field, ideal_amplitude, illumination
from labapp_recon.defocus.fresnel import MatrixPropagator
from labapp_recon.defocus.placement import Placement
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation

Operator = Callable[[Tensor], Tensor]


class Optics:
    """camera field = beam_field + scatter(t - 1), for a transmittance t that is 1 outside the object.

    Object arrays are (..., object rows, object columns) and camera arrays (..., rows // binning,
    columns // binning). The bare beam's intensity has a mean of 1 over the sensor. Crosstalk spills
    a phase into a rim of one pixel around the object, so arrays from `spread` have that too.
    """

    def __init__(self, geometry: Geometry, binning: int = 1, device: torch.device | str = "cpu") -> None:
        self.geometry = geometry
        self.binning = binning
        self.device = torch.device(device)
        rows, columns = (side + 2 * bool(geometry.light) for side in geometry.object_shape)
        self._rimmed_shape = rows, columns
        self._placement = Placement(replace(geometry, object_shape=self._rimmed_shape), self.device)
        self._propagator = MatrixPropagator(geometry, self._placement.shape, binning, self.device)
        shape = self._placement.shape
        beam_field = bare_field(geometry, shape, binning)
        self._root_response = None
        if geometry.light:
            response = torch.from_numpy(geometry.light.response.array())
            root_response = functional.avg_pool2d(response[None], binning)[0].sqrt()
            beam_field *= root_response
            self._root_response = root_response.to(self.device)
        scale = squared_modulus(beam_field).mean().rsqrt()
        self.beam_field = (beam_field * scale).to(self.device)
        lit = illumination(geometry, shape) * scale
        ideal = ideal_amplitude(geometry, shape)
        self.peak_illumination = float(ideal.max() * lit.norm() / ideal.norm()) ** 2  # but for its ripples
        self._illumination = lit.to(self.device)

    @cached_property
    def light_shares(self) -> Tensor:
        """How much of the bare frame's light passes each pixel of the object and its rim."""
        with torch.autocast(self.device.type, enabled=False):
            return self.adjoint(self.beam_field).real / self.beam_field.numel()

    def gathered(self, gradient: Tensor) -> Tensor:
        """The adjoint of `spread`."""
        light = self.geometry.light
        return gradient if light is None else self.without_rim(three_tap_blur(gradient, light.crosstalk))

    def transmittance(
        self, phase_rad: Tensor, modulation: Modulation, amplitude: Tensor | None = None
    ) -> Tensor:
        transmittance = transmittance_of(spread(phase_rad, self.geometry), modulation)[0]
        return transmittance if amplitude is None else transmittance * (1 + self._rimmed(amplitude - 1))

    def without_rim(self, array: Tensor) -> Tensor:
        return about_centre(array, self.geometry.object_shape)

    def scatter(self, change: Tensor) -> Tensor:
        placed = self._placement.forward(self._rimmed(change))
        return self._sensed(self._propagator.forward(placed * self._illumination))

    def adjoint(self, field: Tensor) -> Tensor:
        """With the rim."""
        returned = self._propagator.adjoint(self._sensed(field))
        return self._placement.adjoint(returned * self._illumination.conj())

    def field(self, transmittance: Tensor) -> Tensor:
        return self.scatter(transmittance - 1).add_(self.beam_field)

    def differentiable_field(self, transmittance: Tensor) -> Tensor:
        return _linear(self._rimmed(transmittance - 1), self.scatter, self.adjoint) + self.beam_field

    def differentiable_adjoint(self, field: Tensor) -> Tensor:
        return _linear(field, self.adjoint, self.scatter)

    def intensity(self, transmittance: Tensor) -> Tensor:
        return squared_modulus(self.field(transmittance))

    def backpropagate(self, change: Tensor) -> Tensor:
        """Undoes `scatter`, for the light that meets the sensor."""
        area_ratio = (self.geometry.camera_pitch_m * self.binning / self.geometry.object_pitch_m) ** 2
        return self.without_rim(self.adjoint(change)) * (area_ratio / self.peak_illumination)

    def _rimmed(self, array: Tensor) -> Tensor:
        return about_centre(array, self._rimmed_shape)

    def _sensed(self, field: Tensor) -> Tensor:
        return field if self._root_response is None else field * self._root_response


class _Linear(torch.autograd.Function):
    """Autograd cannot follow the real products, but a linear operator's gradient is its adjoint."""

    @staticmethod
    def forward(context: Any, array: Tensor, operator: Operator, adjoint: Operator) -> Tensor:
        context.adjoint = adjoint
        return operator(array)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.adjoint(gradients[0]), None, None


_linear: Callable[[Tensor, Operator, Operator], Tensor] = _Linear.apply


def squared_modulus(field: Tensor) -> Tensor:
    real, imaginary = field.real, field.imag
    return torch.addcmul(real * real, imaginary, imaginary)


def transmittance_of(phase_rad: Tensor, modulation: Modulation) -> tuple[Tensor, Tensor]:
    """The SLM's transmittance t at each phase, and dt / dphase."""
    unit = torch.complex(phase_rad.cos(), phase_rad.sin())
    if set(modulation.amplitudes) == {1.0}:
        return unit, unit * 1j
    amplitudes = _amplitudes(modulation, phase_rad.dtype, phase_rad.device)
    step_rad = modulation.phase_range_rad / (len(amplitudes) - 1)
    position = phase_rad / step_rad
    below = position.long().clamp(0, len(amplitudes) - 2)
    rise = amplitudes.diff()[below]
    amplitude = amplitudes[below] + rise * (position - below)
    return unit * amplitude, unit * torch.complex(rise / step_rad, amplitude)


@lru_cache(maxsize=8)
def _amplitudes(modulation: Modulation, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(modulation.amplitudes, dtype=dtype, device=device)


def spread(phase_rad: Tensor, geometry: Geometry) -> Tensor:
    """The phase that the SLM shows when it is asked for this."""
    light = geometry.light
    return phase_rad if light is None else three_tap_blur(functional.pad(phase_rad, [1] * 4), light.crosstalk)


def three_tap_blur(images: Tensor, shares: tuple[float, float]) -> Tensor:
    """Each pixel gives these shares to either neighbour, down and across. It is its own adjoint."""
    flow = functional.pad(images.diff(dim=-2), [0, 0, 1, 1])
    images = images.add(flow.diff(dim=-2), alpha=shares[0])
    flow = functional.pad(images.diff(dim=-1), [1, 1])
    return images.add(flow.diff(dim=-1), alpha=shares[1])
