"""Frames of a specimen behind known patterns, and their likelihood."""

from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.beam import about_centre
from labapp_recon.defocus.optics import Optics, squared_modulus
from labapp_recon.noise.likelihood import Likelihood

_binned_optics = lru_cache(maxsize=2)(Optics)


def behind(code: Tensor, transmittance: Tensor) -> Tensor:
    """The SLM's `code` may have a rim, where there is no specimen."""
    return code * (1 + about_centre(transmittance - 1, code.shape[-2:]))


@dataclass(frozen=True, eq=False)
class CodedFrame:
    """intensity = brightness x |optics(code x transmittance)|^2 + correction, on the optics' binned grid."""

    optics: Optics
    code: Tensor  # (1, rows, columns): the SLM's transmittance
    likelihood: Likelihood
    statistic: Tensor
    pixels: Tensor  # the usable camera pixels in each bin
    brightness: float = 1.0  # over that of the references
    correction: Tensor | float = 0.0

    def intensity(self, transmittance: Tensor) -> Tensor:
        return self.optics.intensity(behind(self.code, transmittance)).mul_(self.brightness)

    def cost(self, transmittance: Tensor) -> tuple[float, Tensor]:
        """-log likelihood, and G such that a change dt changes it by sum Re(conj(G) dt)."""
        field = self.optics.field(behind(self.code, transmittance))
        intensity = squared_modulus(field).mul_(self.brightness).add_(self.correction).clamp_min_(0)
        cost = self.likelihood.cost(intensity, self.statistic).mul_(self.pixels)
        slope = self.likelihood.slope(intensity, self.statistic).mul_(self.pixels).mul_(2 * self.brightness)
        gradient = self.optics.adjoint(field.mul_(slope)) * self.code.conj()
        return float(cost.sum(-1).double().sum()), self.optics.without_rim(gradient)[0]

    def rescaled(self, transmittance: Tensor) -> CodedFrame:
        """With the brightness that explains the frame's total: a slide reflects, and the laser drifts."""
        mean, _ = self.likelihood.mean(self.intensity(transmittance))
        ratio = float((self.statistic * self.pixels).sum() / (mean * self.pixels).sum())
        return replace(self, brightness=self.brightness * ratio)

    def coarsened(self, factor: int, transmittance: Tensor) -> CodedFrame:
        """With wider bins. They average the field, which the correction makes exact at this transmittance."""
        if factor == 1:
            return self
        optics = _binned_optics(self.optics.geometry, self.optics.binning * factor, self.optics.device)
        pixels = functional.avg_pool2d(self.pixels, factor, divisor_override=1)

        def pooled(image: Tensor) -> Tensor:
            return functional.avg_pool2d(image * self.pixels, factor, divisor_override=1) / pixels.clamp_min(
                1
            )

        coarse = replace(self, optics=optics, statistic=pooled(self.statistic), pixels=pixels)
        return replace(
            coarse, correction=pooled(self.intensity(transmittance)) - coarse.intensity(transmittance)
        )


def total_cost(frames: list[CodedFrame], transmittance: Tensor) -> tuple[float, Tensor]:
    costs, gradients = zip(*(frame.cost(transmittance) for frame in frames), strict=True)
    return sum(costs), torch.stack(gradients).sum(0)
