"""The cost that `poisson_tv` minimises, with its gradient derived by hand.

frame = illumination x (|propagate(amplitude x exp(i phase))|^2 + veil), on a periodic grid that is wider than
the frame. The frame lies in the grid's first rows and columns; the specimen may reach beyond it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.hologram.cleaning import CleanFrames
from labapp_recon.hologram.images import (
    blurred,
    extended,
    filtered,
    gaussian_gains,
    phasor,
    squared_frequency,
)
from labapp_recon.hologram.prior import Prior, total
from labapp_recon.hologram.propagation import Propagator

ORDERS = 4  # of the illumination's polynomial, along each axis
_MOTTLE = 0.7  # the share of a broad residual that is put down to dust and speckle in the beam
_DARKEST = 0.2  # of the beam: fringes darker than this weigh no more


class Unknowns(NamedTuple):
    images: Tensor  # (2, *grid): the phase, and 1 - amplitude
    shifts_px: Tensor  # (planes, 2)
    illumination: Tensor  # (planes, ORDERS, ORDERS): Legendre coefficients of its logarithm
    root_veil: Tensor  # (1,): the root of the light that does not interfere, or of an unknown offset

    @classmethod
    def empty(cls, frames: CleanFrames, grid: Sequence[int]) -> Unknowns:
        planes = len(frames.intensity)
        images = torch.zeros(2, *grid)
        images[1] = 1 - extended(frames.beam, grid)
        return cls(images, torch.zeros(planes, 2), torch.zeros(planes, ORDERS, ORDERS), torch.full((1,), 0.1))


class Objective:
    def __init__(
        self,
        frames: CleanFrames,
        propagator: Propagator,
        transfer: Tensor,
        prior: Prior,
        absorbs: bool,
        blur_px: float = 0.0,
        mottled: bool = False,
    ) -> None:
        """The residual is blurred by `blur_px`, or its broad part discounted as a `mottled` beam."""
        self.frames = frames
        self.propagator = propagator
        self.transfer = transfer
        self.prior = prior
        self.grid = transfer.shape[1:]
        planes, rows, columns = frames.intensity.shape
        self.window = (..., slice(rows), slice(columns))
        self.blur = gaussian_gains(self.grid, blur_px) if blur_px else None
        if mottled:
            self.blur = 1 - _MOTTLE * gaussian_gains(self.grid, propagator.fresnel_px)
        variance = blurred(frames.intensity, max(blur_px, 1.0, 2 * frames.noise)).clamp_min(0) + _DARKEST
        self.weight = frames.weight / variance / planes
        self.bases = [legendre(side) for side in (rows, columns)]
        self.frequencies = [torch.fft.fftfreq(side) for side in self.grid]
        self.inside = extended(frames.inside, self.grid) if frames.inside.min() < 1 else None
        self.channels = 2 if absorbs or self.inside is not None else 1
        # The beam's own edge takes an amplitude, even if the specimen has none.
        self.free = None if absorbs or self.inside is None else 1 - self.inside
        self.anchor = min(range(planes), key=lambda plane: abs(propagator.distances_px[plane]))
        self.sizes = (self.channels * self.grid.numel(), 2 * planes, planes * ORDERS**2, 1)
        self._set_preconditioner()

    def pack(self, unknowns: Unknowns) -> Tensor:
        images = unknowns.images[: self.channels]
        return torch.cat([part.flatten() for part in (images, *unknowns[1:])])

    def unpack(self, vector: Tensor) -> Unknowns:
        """Views of `vector`."""
        images, shifts, illumination, root_veil = vector.split(self.sizes)
        return Unknowns(
            images.view(-1, *self.grid), shifts.view(-1, 2), illumination.view(-1, ORDERS, ORDERS), root_veil
        )

    def __call__(self, vector: Tensor) -> tuple[float, Tensor]:
        unknowns = self.unpack(vector)
        gradient = torch.zeros_like(vector)
        slopes = self.unpack(gradient)
        self.data_cost = self._data(unknowns, slopes)
        value = self.data_cost + self.prior.cost(unknowns.images, slopes.images, self.inside)
        if self.free is not None:
            slopes.images[1] *= self.free
        return value, gradient

    def _data(self, unknowns: Unknowns, slopes: Unknowns) -> float:
        phase = unknowns.images[0]
        cosine, sine = phase.cos(), phase.sin()
        amplitude = 1 - unknowns.images[1] if self.channels == 2 else None
        real, imaginary = (cosine, sine) if amplitude is None else (cosine * amplitude, sine * amplitude)
        spectrum = torch.fft.fft2(torch.complex(real, imaginary))
        value, summed = self._plane(0, spectrum, unknowns, slopes)
        for plane in range(1, len(self.transfer)):
            plane_value, back = self._plane(plane, spectrum, unknowns, slopes)
            value += plane_value
            summed += back
        back = torch.fft.ifft2(summed)
        slopes.images[0].addcmul_(back.imag, real).addcmul_(back.real, imaginary, value=-1)
        if amplitude is not None:
            slopes.images[1].addcmul_(back.real, cosine, value=-1).addcmul_(back.imag, sine, value=-1)
        return value

    def _plane(
        self, plane: int, spectrum: Tensor, unknowns: Unknowns, slopes: Unknowns
    ) -> tuple[float, Tensor]:
        """One plane's cost, and its gradient with respect to the specimen's spectrum."""
        transfer = self.transfer[plane]
        if plane != self.anchor:
            down, across = (
                phasor(-math.tau * shift * frequency)
                for shift, frequency in zip(unknowns.shifts_px[plane], self.frequencies, strict=True)
            )
            transfer = (transfer * down[:, None]).mul_(across)
        field = torch.fft.ifft2(spectrum * transfer)
        illumination = (self.bases[0] @ unknowns.illumination[plane] @ self.bases[1].T).exp_()
        expected = squared_modulus(field[self.window]).add_(unknowns.root_veil**2).mul_(illumination)
        error = expected - self.frames.intensity[plane]
        counted = self.frames.counted(plane, error)
        residual = self._blurred(error.mul_(counted))
        pull = residual * self.weight[plane]
        value = total(residual.mul_(pull)) / 2
        pull = self._blurred(pull).mul_(counted)
        slopes.illumination[plane] = self.bases[0].T @ expected.mul_(pull) @ self.bases[1]
        pull *= illumination
        if not self.frames.offset_known:
            slopes.root_veil.add_(2 * unknowns.root_veil * pull.sum())
        field *= self._on_grid(pull.mul_(2))
        back = torch.fft.fft2(field).mul_(transfer.conj())
        if plane != self.anchor:
            turn = (back.real * spectrum.imag).addcmul_(back.imag, spectrum.real, value=-1)
            moments = [turn.sum(1) @ self.frequencies[0], turn.sum(0) @ self.frequencies[1]]
            slopes.shifts_px[plane] = torch.stack(moments) * (math.tau / turn.numel())
        return value, back

    def _on_grid(self, image: Tensor) -> Tensor:
        return functional.pad(image, (0, self.grid[1] - image.shape[1], 0, self.grid[0] - image.shape[0]))

    def _blurred(self, image: Tensor) -> Tensor:
        return image if self.blur is None else filtered(self._on_grid(image), self.blur)[self.window]

    def _set_preconditioner(self) -> None:
        """The inverse of the cost's typical curvature, for each spatial frequency and each other unknown."""
        squared = squared_frequency(self.grid)
        chirps = [
            math.pi * self.propagator.wavelength_px * distance for distance in self.propagator.distances_px
        ]
        contrast = torch.stack([(4 * (chirp * squared) ** 2).clamp_max(2) for chirp in chirps]).mean(0)
        seen = self.transfer[self.anchor, :, : squared.shape[1]].abs().square().clamp_min(0.02)
        if self.blur is not None:
            seen *= self.blur**2 + 0.003
        laplacian = 4 * torch.sin(math.pi * squared.sqrt().clamp_max(0.5)) ** 2
        curvatures = seen * torch.stack([contrast, 4 - contrast]) + self.prior.curvatures(laplacian)
        self.gains = 1 / curvatures[: self.channels]
        intensity = self.frames.intensity
        if self.blur is not None:
            intensity = torch.stack([self._blurred(image - 1) for image in intensity]) + 1
        steepness = (intensity.diff(dim=1)[:, :, 1:] ** 2 * self.weight[:, 1:, 1:]).sum((1, 2)) + 1e-6
        light = (self.weight * intensity**2).sum((1, 2)) + 1e-6
        self.scales = torch.cat(
            [
                1 / steepness.repeat_interleave(2),
                1 / light.repeat_interleave(ORDERS**2),
                10 / light.sum()[None],
            ]
        )

    def precondition(self, vector: Tensor) -> Tensor:
        images = filtered(self.unpack(vector).images, self.gains)
        if self.free is not None:
            images[1] *= self.free
        return torch.cat([images.flatten(), vector[self.sizes[0] :] * self.scales])


def legendre(side: int) -> Tensor:
    """(side, ORDERS), each of mean square 1."""
    orders = torch.arange(ORDERS)
    values: Tensor = torch.special.legendre_polynomial_p(torch.linspace(-1, 1, side)[:, None], orders)
    return values * (2 * orders + 1).sqrt()
