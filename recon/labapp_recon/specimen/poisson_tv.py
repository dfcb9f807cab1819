"""Amplitude and unwrapped phase by maximum likelihood, with total variation of first and second order.

A phase that starts flat sticks wherever it must pass pi. A complex number does not, for it can go through
zero, but it makes a poor picture. So the solver alternates between the two, and unwraps in between.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
import torch
from scipy import ndimage
from skimage.restoration import unwrap_phase
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.beam import about_centre
from labapp_recon.defocus.measurement import estimate_of
from labapp_recon.defocus.poisson_tv import total_variation
from labapp_recon.hologram.lbfgs import minimise
from labapp_recon.measurement import Estimate
from labapp_recon.progress import Progress, silent
from labapp_recon.specimen.exposures import CodedFrame, total_cost
from labapp_recon.specimen.measurement import SpecimenMeasurement, WideEstimate, fresnel_length_bins

# Checked on simulated cells, from smooth to hard-edged.
_WEIGHT, _WEIGHT_POWER = 0.6, 0.38
_BENDING = 1.0  # the weight of second differences, over that of the first
_AMPLITUDE_SCALE = 3.0  # steps of the log amplitude cost as much as phase steps this much larger
_FREE_SMOOTHING = 6.0
_ROUNDS = 3
_FINAL_SHARE = 0.2  # of the iterations, taken at full resolution
_COARSE_BIN = 1 / 16  # in Fresnel lengths
_BEYOND_WINDOW = 0.5  # the misfit around it
_NO_ZERO = "The specimen reaches beyond the window, so its phase is counted from the commonest value in it."

Cost = Callable[[Tensor], tuple[float, Tensor]]


def poisson_tv(
    measurement: SpecimenMeasurement,
    iterations: int = 100,
    absorbing: bool = True,
    smoothing: float = 1.0,
    progress: Progress = silent,
) -> Estimate:
    """In a live view it takes one short round from the picture before.

    A specimen that reaches beyond the window is solved again, over the whole beam.
    """
    estimate = _estimate(_solved(measurement, iterations, smoothing, progress), absorbing=True)
    whole = None
    if not measurement.warm_start and measurement.misfits(estimate)[1] > _BEYOND_WINDOW:
        whole = measurement.widened()
    if whole is None:
        return estimate if absorbing else replace(estimate, amplitude=None)
    images = _solved(whole, iterations, smoothing, progress)
    window = about_centre(images, measurement.shape).clone()
    # No pattern codes the light around the window, so unwrapping must not pass through there.
    smooth = ndimage.gaussian_filter(_transmittance(window).cpu().numpy(), 1)
    unwrapped_rad = torch.tensor(unwrap_phase(np.angle(smooth), rng=0)).to(window)
    window[0] += 2 * math.pi * ((unwrapped_rad - window[0]) / (2 * math.pi)).round()
    window[0] -= _commonest(window[0])
    found = _estimate(window, absorbing)
    return WideEstimate(
        found.phase, found.amplitude, notes=(_NO_ZERO,), whole=_transmittance(images).cpu().numpy()
    )


def _estimate(images: Tensor, absorbing: bool) -> Estimate:
    return estimate_of(images[0], images[1].exp() if absorbing else None)


def _commonest(phase_rad: Tensor) -> float:
    """The middle of the densest quarter."""
    ranked = phase_rad.flatten().sort().values
    count = len(ranked) // 4
    return float(ranked[int((ranked[count:] - ranked[:-count]).argmin()) + count // 2])


def _solved(
    measurement: SpecimenMeasurement, iterations: int, smoothing: float, progress: Progress
) -> Tensor:
    steps = count()
    solver = _Solver(
        measurement, smoothing, lambda: progress("Solving", min(next(steps), iterations), iterations)
    )
    images = torch.zeros(2, *measurement.shape, device=solver.device)
    each = math.ceil(iterations * (1 - _FINAL_SHARE) / (2 * _ROUNDS))
    if warm_start := measurement.warm_start:
        images = solver.free(images if warm_start.images is None else warm_start.images, (each + 1) // 2)
        images = warm_start.images = solver.bound(images, (each + 1) // 2, coarse=True)
    else:
        for _ in range(_ROUNDS):
            images = solver.bound(solver.free(images, each), each, coarse=True)
        images = solver.bound(_unwrapped(_transmittance(images), 0), math.ceil(iterations * _FINAL_SHARE))
    return images


def approximant(measurement: SpecimenMeasurement, absorbing: bool = False) -> Estimate:
    """One step down the likelihood from empty space: the edges, at once."""
    frames = measurement.coded_frames
    empty = torch.ones(measurement.shape, dtype=torch.complex64, device=frames[0].optics.device)
    transmittance = empty - total_cost(frames, empty)[1] / measurement.phase_information
    return estimate_of(transmittance.angle(), transmittance.abs() if absorbing else None)


class _Solver:
    """Its images are (2, rows, columns): the phase and the log amplitude."""

    def __init__(
        self, measurement: SpecimenMeasurement, smoothing: float, stepped: Callable[[], None]
    ) -> None:
        self._frames = measurement.coded_frames
        self._stepped = stepped
        optics = self._frames[0].optics
        self.device = optics.device
        information = measurement.phase_information
        self._weight: float = smoothing * _WEIGHT * information**_WEIGHT_POWER
        self._free_weight = _FREE_SMOOTHING * math.sqrt(information)
        fresnel_px = measurement.geometry.fresnel_length_px
        self._coarsening = max(round(_COARSE_BIN * fresnel_length_bins(optics)), 1)
        rows, columns = measurement.shape
        cycles2 = (torch.fft.fftfreq(rows)[:, None] ** 2 + torch.fft.rfftfreq(columns) ** 2).to(self.device)
        self._laplacian = 4 * torch.sin(math.pi * cycles2.sqrt().clamp_max(0.5)) ** 2
        # The patterns make light interfere that passed about a Fresnel length apart.
        contrast = (cycles2 * (2 * math.pi * fresnel_px) ** 2 + 0.1).clamp_max(1)
        self._curvature = information * torch.stack([contrast, torch.ones_like(contrast)])
        self._scales = torch.tensor([1, _AMPLITUDE_SCALE], device=self.device)[:, None, None]

    def free(self, images: Tensor, steps: int) -> Tensor:
        """Fits a smooth complex factor to the present phase, and unwraps their product."""
        frames = self._frames_at(images, coarse=True)
        base = torch.exp(1j * images[0])

        def transmittance(change: Tensor) -> Tensor:
            return base * torch.complex(1 + change[1], change[0])

        def cost(change: Tensor) -> tuple[float, Tensor]:
            value, gradient = total_cost(frames, transmittance(change))
            gradient *= base.conj()
            pull = _roughness(change).mul_(self._free_weight)
            return value + float((pull * change).sum()) / 2, torch.stack(
                [gradient.imag, gradient.real]
            ) + pull

        start = torch.stack([torch.zeros_like(images[0]), images[1].expm1()])
        change = self._minimised(cost, start, self._free_weight * self._laplacian, steps)
        return _unwrapped(transmittance(change), 1)

    def bound(self, images: Tensor, steps: int, coarse: bool = False) -> Tensor:
        frames = self._frames_at(images, coarse)

        def cost(images: Tensor) -> tuple[float, Tensor]:
            transmittance = _transmittance(images)
            value, gradient = total_cost(frames, transmittance)
            gradient *= transmittance.conj()
            variation, pull = _variation(images * self._scales)
            pull *= self._weight * self._scales
            return value + self._weight * variation, torch.stack([gradient.imag, gradient.real]) + pull

        stiffness = 15 * self._weight * self._scales**2 * self._laplacian * (1 + _BENDING * self._laplacian)
        return self._minimised(cost, images, stiffness, steps)

    def _frames_at(self, images: Tensor, coarse: bool) -> list[CodedFrame]:
        transmittance = _transmittance(images)
        self._frames = [frame.rescaled(transmittance) for frame in self._frames]
        return [frame.coarsened(self._coarsening if coarse else 1, transmittance) for frame in self._frames]

    def _minimised(self, cost: Cost, start: Tensor, stiffness: Tensor, steps: int) -> Tensor:
        gains = 1 / (self._curvature + stiffness)

        def flat_cost(vector: Tensor) -> tuple[float, Tensor]:
            value, gradient = cost(vector.view_as(start))
            return value, gradient.flatten()

        def precondition(vector: Tensor) -> Tensor:
            spectrum = torch.fft.rfft2(vector.view_as(start)) * gains
            filtered: Tensor = torch.fft.irfft2(spectrum, s=start.shape[1:])
            return filtered.flatten()

        return minimise(flat_cost, start.flatten(), precondition, steps, self._stepped)[1].view_as(start)


def _transmittance(images: Tensor) -> Tensor:
    return torch.polar(images[1].exp(), images[0])


def _roughness(images: Tensor) -> Tensor:
    """Minus the Laplacian, with zeros around the images. It is its own adjoint."""
    wide = functional.pad(images, [1] * 4)
    return 4 * images - wide[:, 2:, 1:-1] - wide[:, :-2, 1:-1] - wide[:, 1:-1, 2:] - wide[:, 1:-1, :-2]


def _variation(images: Tensor) -> tuple[float, Tensor]:
    """The total variation of the images and of their slopes, and its gradient. Around them are zeros."""
    wide = functional.pad(images, [2] * 4)
    value, gradient = total_variation(wide)
    slopes = torch.cat([wide.roll(-1, axis) - wide for axis in (1, 2)])
    bending, pulls = total_variation(slopes)
    for axis, pull in enumerate(pulls.chunk(2), start=1):
        gradient.add_(pull.roll(1, axis) - pull, alpha=_BENDING)
    return value + _BENDING * bending, gradient[:, 2:-2, 2:-2]


def _unwrapped(transmittance: Tensor, blur_px: float) -> Tensor:
    """The phase is counted from the empty space around the window."""
    field = np.pad(ndimage.gaussian_filter(transmittance.cpu().numpy(), blur_px), 2, constant_values=1)
    phase_rad = unwrap_phase(np.angle(field), rng=0)
    images = np.stack([phase_rad - phase_rad[0, 0], np.log(abs(field).clip(0.3, 1.2))])[:, 2:-2, 2:-2]
    return torch.tensor(images, dtype=torch.float32, device=transmittance.device)
