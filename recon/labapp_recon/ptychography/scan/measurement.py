"""One object's stack, as the solvers see it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from labapp_recon.errors import LabError
from labapp_recon.measurement import Estimate, Evidence, Measurement
from labapp_recon.ptychography.scan.apertures import ApertureScan
from labapp_recon.ptychography.scan.forward import (
    IDEAL_LIGHTING,
    Floats,
    Lighting,
    SampledModel,
    as_stored,
    colours_first,
)
from labapp_recon.ptychography.scan.relay import LARGEST_MOVE, MEASURE_AGAIN

if TYPE_CHECKING:
    from torch import Tensor

_WORST_RESIDUAL = 0.05  # beyond what the noise accounts for; a result with more is flagged
_SMALLEST_MODULUS = np.float32(1e-9)
_WORST_SMOOTH_RESIDUAL, _SMOOTHING_PX = 0.03, 3
_WORST_SPILL = 0.25


@dataclass(frozen=True, eq=False)
class CameraLaw:
    """For each aperture: an intensity I, with white as 1, has the variance `slopes` x (I + `floors`)."""

    slopes: Floats
    floors: Floats
    margins: Floats  # the variance of amplitudes that a fit allows besides their noise


class Slip(NamedTuple):
    """In the image's pixels. NaN: nobody looked."""

    sample_px: float = math.nan  # between the stack's start and its end
    window_px: float = math.nan  # of the empty holder from its calibrated place, once the sample was out


NOT_LOOKED_AT = Slip()


class ScanMeasurement(Measurement):
    """`amplitudes` and `mask` come as stored. `noise` is the amplitudes' deviation, for each aperture.

    A camera's amplitudes are signed roots of intensities that follow its `law`. `spill` is the light just
    outside the window, over that inside.
    """

    modality = "aperture-scan"
    quantity = "amplitude"

    def __init__(
        self,
        scan: ApertureScan,
        amplitudes: Floats,
        mask: NDArray[np.bool_],
        noise: ArrayLike = 0.0,
        lighting: Lighting = IDEAL_LIGHTING,
        law: CameraLaw | None = None,
        spill: float = 0.0,
        slip: Slip = NOT_LOOKED_AT,
    ) -> None:
        self.scan = scan
        self.law = law
        self.spill = spill
        self.slip = slip
        self.mask = np.ascontiguousarray(colours_first(mask, scan))
        self.stack = colours_first(amplitudes, scan)
        self.values: Floats = self.stack[self.mask].astype(np.float32)
        self.noise = np.broadcast_to(np.asarray(noise, np.float32), scan.count)
        self.fit_noise = self.noise if law is None else np.sqrt(self.noise**2 + law.margins)
        if not (len(self.values) and np.isfinite(self.values).all() and np.isfinite(self.noise).all()):
            raise LabError("A stack has no kept samples, or holds values that are not numbers.")
        self.model = SampledModel(scan, self.mask, lighting)
        self.energy = max(float(self.values @ self.values), 1e-30)
        self.noise_energy = float(np.sum(self.noise[self.model.apertures] ** 2))
        self.kept_shares: Floats = self.mask.mean((0, 2, 3), np.float32)

    @property
    def frames(self) -> Floats:
        """Amplitudes on the object's grid, with white as 1. Discarded samples are 0."""
        return as_stored(self.stack * self.mask)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.image_shape

    def forward(self, phase: Tensor, amplitude: Tensor | None = None) -> Tensor:
        import torch

        image = torch.exp(1j * phase) * (1 if amplitude is None else amplitude)
        lighting = self.model.lighting
        if lighting.beam is not None:
            image = image * torch.from_numpy(lighting.beam).to(phase.device)
        spectra = torch.fft.fft2(image.reshape(*self.shape[:2], -1).movedim(-1, 0))[:, None]
        if lighting.wavefront_rad is not None:
            spectra = spectra * torch.exp(1j * torch.from_numpy(lighting.wavefront_rad).to(phase.device))
        pupils, mask = (torch.from_numpy(each).to(phase.device) for each in (self.scan.pupils(), self.mask))
        moduli: Tensor = torch.fft.ifft2(pupils * spectra).abs() * mask
        return moduli.movedim(0, -1).reshape(self.scan.stack_shape)

    def evidence(self, estimate: Estimate) -> Evidence:
        assert estimate.amplitude is not None
        image = estimate.amplitude * (1 if estimate.phase is None else np.exp(1j * estimate.phase))
        model = self.model
        if (aperture := estimate.details.get("aperture")) is not None:
            model = SampledModel(self.scan.with_aperture(aperture), self.mask, model.lighting)
        moduli = np.abs(model.fields(colours_first(image, self.scan)))
        errors = moduli - self.values
        residual = float(errors @ errors) / self.energy
        if self.law is None:
            return {
                "residual": residual,
                "misfit": (residual - self.noise_energy / self.energy) / _WORST_RESIDUAL,
            }
        misfit = max(self._unexplained(moduli**2) / _WORST_SMOOTH_RESIDUAL, self.spill / _WORST_SPILL)
        slipped = np.nan_to_num(self.slip).max() / LARGEST_MOVE
        return {"residual": residual, "misfit": max(misfit, float(slipped)) if slipped > 1 else misfit}

    def _unexplained(self, intensities: Floats) -> float:
        """The residual beyond the noise, after smoothing, without which faint frames' noise would hide it."""
        assert self.law is not None
        measured, floors, _ = self._counted
        stacks = np.zeros((3, *self.mask.shape), np.float32)
        stacks[:, self.mask] = intensities + floors, measured, np.ones_like(floors)
        *sums, kept = ndimage.uniform_filter(stacks, _SMOOTHING_PX, axes=(-2, -1))[:, self.mask]
        expected, found = np.sqrt(np.maximum(sums / kept, 0))
        noise = self.law.slopes[self.model.apertures] / (4 * kept * _SMOOTHING_PX**2)
        return float(np.sum((expected - found) ** 2 - noise) / np.abs(np.sum(measured - floors)))

    def remarks(self, evidence: Evidence) -> list[str]:
        if self.slip.sample_px > LARGEST_MOVE:
            return [f"The sample or its holder moved by {self.slip.sample_px:.1f} pixels during the scan."]
        if self.slip.window_px > LARGEST_MOVE:
            return [f"After this sample the holder was {self.slip.window_px:.1f} pixels off. {MEASURE_AGAIN}"]
        if self.spill > _WORST_SPILL:
            return [f"Light falls outside the calibrated window: the holder or camera moved. {MEASURE_AGAIN}"]
        if self.law and evidence["misfit"] > 1:
            return ["If the sample has phase, use epry. Otherwise the beam may have moved on the SLM."]
        return []

    def cost(self, image: Floats, weights: Floats) -> tuple[float, Floats]:
        """As `misfit`; but with a camera's law, its -log likelihood where the weights are 1 / fit_noise^2."""
        if self.law is None:
            return self.misfit(image, weights)
        measured, floors, scales = self._counted
        fields = self.model.fields(image)
        expected = fields.real**2 + fields.imag**2 + floors
        scales = scales * weights
        deviances = expected - measured - measured * np.log(expected / np.maximum(measured, floors))
        gradient = self.model.adjoint(fields * (2 * scales * (1 - measured / expected))).real
        return float((scales * deviances).sum(dtype=np.float64)), np.ascontiguousarray(gradient)

    @cached_property
    def _counted(self) -> tuple[Floats, Floats, Floats]:
        """For each sample of a shifted Poisson law: its intensity with the floor, the floor, and a scale."""
        assert self.law is not None
        floors = self.law.floors[self.model.apertures]
        scales = (self.fit_noise**2 / self.law.slopes)[self.model.apertures]
        return self.values * np.abs(self.values) + floors, floors, scales

    def misfit(self, image: Floats, weights: Floats) -> tuple[float, Floats]:
        """Half the weighted sum of (y - |A x|)^2, and its gradient in x. Each sample has a weight."""
        fields = self.model.fields(image)
        moduli = np.abs(fields) + _SMALLEST_MODULUS
        errors = moduli - self.values
        pulls = weights * errors
        gradient = self.model.adjoint(fields * (pulls / moduli)).real
        return float((pulls * errors).sum(dtype=np.float64)) / 2, np.ascontiguousarray(gradient)

    def coverage(self, weights: ArrayLike = 1.0) -> Floats:
        """The misfit's mean curvature at each frequency of an `rfft2`. Each aperture has a weight."""
        total = np.tensordot(self.kept_shares * np.asarray(weights, np.float32), self._pupil_power, 1)
        # A real image ties each frequency to its opposite, and a modulus sees one of a field's two parts.
        mirrored = np.roll(total[::-1, ::-1], 1, (0, 1))
        return np.asarray((total + mirrored)[:, : self.scan.side_px // 2 + 1] / 4, np.float32)

    @cached_property
    def _pupil_power(self) -> Floats:
        return np.asarray(np.abs(self.scan.pupils()) ** 2, np.float32)

    def mean_frame(self) -> Floats:
        """The mean of the frames that hold the zero order, with its gaps filled: a blurred image."""
        bright = self._pupil_power[:, 0, 0] >= self._pupil_power[:, 0, 0].max() / 2
        kept = self.mask[:, bright]
        total, count = np.where(kept, self.stack[:, bright], 0).sum(1), kept.sum(1, np.float32)
        mean = total.sum() / max(count.sum(), 1)  # where no sample is near
        width_px = 0.7 / math.sqrt(max(float(count.mean()), 1e-3))
        total, count = (ndimage.gaussian_filter(part, (0, width_px, width_px)) for part in (total, count))
        return np.asarray(((total + 1e-6 * mean) / (count + 1e-6)).clip(1e-3, 1), np.float32)
