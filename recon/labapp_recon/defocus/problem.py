"""One inverse problem: optics, SLM and camera conditions, ready to meet frames."""

import cmath
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labapp_recon.defocus.optics import Optics, spread, squared_modulus, transmittance_of
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.likelihood import best_likelihood, linear_likelihood
from labapp_recon.noise.rays import struck_pixels
from labapp_recon.precision import compute_device, mixed_precision

_QUICK_OPTICS_INFORMATION = 20.0  # per camera pixel; about 40 photons with EM gain


@lru_cache(maxsize=16)
def solver_optics(geometry: Geometry, binning: int) -> Optics:
    return Optics(geometry, binning, compute_device())


class Observation:
    """A batch of frames on the solver's binned grid, each (frames, rows, columns).

    Most methods need only one of the two images, so each is computed when first asked for.
    """

    def __init__(
        self, intensity: Callable[[], Tensor], statistic: Callable[[], Tensor], pixels: Tensor | float
    ) -> None:
        self._intensity, self._statistic = intensity, statistic
        self.pixels = pixels  # how many usable camera pixels each bin holds

    @cached_property
    def intensity(self) -> Tensor:
        """Unbiased, and relative to the bare beam's mean. Negatives are kept."""
        return self._intensity()

    @cached_property
    def statistic(self) -> Tensor:
        """What the likelihood takes."""
        return self._statistic()

    @staticmethod
    def joined(frames: Sequence[Observation]) -> Observation:
        """Batches of one frame each, as one batch."""
        pixels = frames[0].pixels
        if any(isinstance(each.pixels, Tensor) for each in frames):
            pixels = torch.cat([each.pixels * torch.ones_like(each.intensity) for each in frames])
        return Observation(
            lambda: torch.cat([each.intensity for each in frames]),
            lambda: torch.cat([each.statistic for each in frames]),
            pixels,
        )

    def frame(self, index: int) -> Observation:
        """One frame, as a batch of one."""
        part = slice(index, index + 1)
        pixels = (
            self.pixels[part] if isinstance(self.pixels, Tensor) and self.pixels.ndim == 3 else self.pixels
        )
        return Observation(lambda: self.intensity[part], lambda: self.statistic[part], pixels)


class Problem:
    def __init__(
        self, geometry: Geometry, modulation: Modulation, conditions: Conditions, binning: int | None = None
    ) -> None:
        self.geometry, self.modulation, self.conditions = geometry, modulation, conditions
        self.optics = solver_optics(geometry, binning or geometry.lossless_binning)
        self.device = self.optics.device
        assert conditions.noise is not None
        self.noise = conditions.noise
        self.linear_likelihood = linear_likelihood(conditions.photons, self.noise)
        self.likelihood = best_likelihood(conditions.photons, self.noise)

    @cached_property
    def phase_information(self) -> float:
        """Typical Fisher information on one object pixel's phase, in 1/rad^2, for detail that is recorded."""
        camera_pixels = (self.geometry.object_pitch_m / self.geometry.camera_pitch_m) ** 2
        return 2 * self.likelihood.information * camera_pixels * self.optics.peak_illumination

    def quick_optics(self) -> torch.autocast:
        """Inside it, light is propagated in bfloat16 if the noise is far above that rounding."""
        return mixed_precision(self.device, self.likelihood.information < _QUICK_OPTICS_INFORMATION)

    def observe(self, frames: NDArray[Any]) -> Observation:
        """From (frames, rows, columns) as measured."""
        conditions, noise = self.conditions, self.noise
        counts = torch.from_numpy(frames.astype(np.float32)).to(self.device)
        usable = self._good_pixels
        peak_counts = float(counts.max())
        if not peak_counts < noise.saturation_counts:  # true of NaN too
            unsaturated = counts < noise.saturation_counts
            usable = unsaturated.float() if usable is None else unsaturated * usable
            counts.nan_to_num_(0, 0, 0)
        raw = counts.sub_(self._tensor(conditions.offset_counts)).div_(noise.counts_per_photon)
        most_electrons = (peak_counts - self._lowest_offset_counts) / noise.counts_per_photon
        if (struck := struck_pixels(raw, conditions.photons, most_electrons)) is not None:
            usable = (1 - struck) * (1 if usable is None else usable)
        pixels = float(self.optics.binning**2) if usable is None else self._binned_sum(usable)

        def binned_mean(values: Tensor) -> Tensor:
            if usable is None or isinstance(pixels, float):
                return self._binned_sum(values) / pixels
            return self._binned_sum(values * usable) / pixels.clamp_min(1)

        intensity = binned_mean(raw).sub_(noise.background_e).div_(conditions.photons)
        if noise.smear_fraction:
            intensity -= intensity.mean(-2, keepdim=True) * (
                noise.smear_fraction / (1 + noise.smear_fraction)
            )

        def statistic() -> Tensor:
            return intensity if self.likelihood.table is None else binned_mean(self.likelihood.statistic(raw))

        return Observation(lambda: intensity, statistic, pixels)

    def transmittance(self, phase_rad: Tensor, amplitude: Tensor | None = None) -> Tensor:
        return self.optics.transmittance(phase_rad, self.modulation, amplitude)

    def phase_of(self, transmittance: Tensor) -> Tensor:
        """Wrapped about the middle of what the SLM can show, and kept within it."""
        middle_rad = self.modulation.phase_range_rad / 2
        turned = transmittance * cmath.exp(-1j * middle_rad)
        return (turned.angle() + middle_rad).clamp(0, self.modulation.phase_range_rad)

    def misfit_gradient(self, field: Tensor, intensity: Tensor, observation: Observation) -> Tensor:
        """G such that a change dt of the transmittance changes -log likelihood by sum Re(conj(G) dt)."""
        return self.optics.differentiable_adjoint(field * self._slope(intensity, observation))

    def gradient(self, phase_rad: Tensor | None, observation: Observation) -> Tensor:
        """d(-log likelihood) / d(phase) + i d(-log likelihood) / d(log amplitude). Autograd can follow it.

        The second part leaves out what an error of the whole frame's light level would explain.
        None stands for a flat phase in the middle of the range, whose field is propagated only once.
        """
        frames = len(observation.statistic)
        if frames > 1 and self.device.type == "cpu":  # one frame's fields fit in the processor's cache
            phases = [None] * frames if phase_rad is None else phase_rad.split(1)
            return torch.cat(
                [self.gradient(each, observation.frame(index)) for index, each in enumerate(phases)]
            )
        field, derivative = self._flat_light if phase_rad is None else self._light(phase_rad)
        intensity = squared_modulus(field)
        slope = self._slope(intensity, observation)
        gradient = self.optics.differentiable_adjoint(field * slope).conj() * derivative
        level_slope = (slope.flatten(1)[:, None] @ intensity.flatten(1)[..., None]).detach()
        return self.optics.gathered(gradient - 1j * level_slope * self.optics.light_shares)

    def _slope(self, intensity: Tensor, observation: Observation) -> Tensor:
        return self.likelihood.slope(intensity, observation.statistic).mul_(2 * observation.pixels)

    def _light(self, phase_rad: Tensor) -> tuple[Tensor, Tensor]:
        """The camera's field, and d(transmittance) / d(phase)."""
        transmittance, derivative = transmittance_of(spread(phase_rad, self.geometry), self.modulation)
        return self.optics.differentiable_field(transmittance), derivative

    @cached_property
    def _flat_light(self) -> tuple[Tensor, Tensor]:
        middle_rad = self.modulation.phase_range_rad / 2
        return self._light(torch.full((1, *self.geometry.object_shape), middle_rad, device=self.device))

    @cached_property
    def _lowest_offset_counts(self) -> float:
        return float(np.min(self.conditions.offset_counts))

    @cached_property
    def _good_pixels(self) -> Tensor | None:
        bad = self.conditions.bad_pixels
        return self._tensor(~bad) if bad is not None and bad.any() else None

    def _tensor(self, values: NDArray[Any] | float) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def _binned_sum(self, values: Tensor) -> Tensor:
        if self.optics.binning == 1:
            return values
        rows, columns = (2 * side for side in self.optics.beam_field.shape)
        pairs = values[..., 0:rows:2, :] + values[..., 1:rows:2, :]
        return pairs[..., 0:columns:2] + pairs[..., 1:columns:2]
