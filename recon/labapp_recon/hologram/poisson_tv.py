"""The default method for holograms: a fit to every plane under a total-variation prior. Needs no hints."""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import torch

from labapp_recon.hologram.lbfgs import minimise
from labapp_recon.hologram.measurement import HologramMeasurement
from labapp_recon.hologram.objective import Objective, Unknowns
from labapp_recon.hologram.prior import Prior
from labapp_recon.hologram.propagation import enlarged, unwrapped
from labapp_recon.measurement import Estimate
from labapp_recon.progress import Progress, silent

_BLURS = (1 / 3, 1 / 4.5, 1 / 7, 1 / 12, 1 / 22)  # of the first fringe's width
_SEARCH_PIXELS = 300**2  # larger frames are searched at half their resolution
_BLUR_STEPS = 15
_SEARCH_STEPS = 50
_FINAL_STEPS = 50
# The prior's weight, from the residual's RMS and from the fringes' contrast. Tuned on synthetic scenes.
_PER_RESIDUAL = 1.0
_SEARCH_PER_CONTRAST = 0.1
_LEAST_PER_CONTRAST = 0.03
_CORNER_PER_CONTRAST = 0.06
_BLURRED_SHARE = 0.5


def poisson_tv(
    measurement: HologramMeasurement,
    iterations: int | None = None,
    absorbing: bool = False,
    smoothing: float = 1.0,
    progress: Progress = silent,
    preview: Callable[[Estimate], None] | None = None,
) -> Estimate:
    """Phase and amplitude. Unless `absorbing` says that the specimen absorbs, the frames decide."""
    iterations = iterations or _FINAL_STEPS
    steps = 2 * _SEARCH_STEPS + (len(_BLURS) + 2) * _BLUR_STEPS + iterations
    done = count()

    def stepped() -> None:
        progress("Reconstructing", min(next(done), steps), steps)

    def show(solution: Solution) -> None:
        if preview:
            preview(fit.estimate(solution))

    binning = measurement.cleaned.lossless_binning(measurement.optics)
    large = math.prod(measurement.shape) > _SEARCH_PIXELS * binning**2
    fit = Fit(measurement, binning * 2 if large else binning, stepped)
    solution = _search(fit, absorbing, show)
    show(solution)
    if large:
        fit = Fit(measurement, binning, stepped, fit.grid)
        coarse = solution.unknowns
        unknowns = coarse._replace(images=enlarged(coarse.images, 2), shifts_px=2 * coarse.shifts_px)
        solution = solution._replace(unknowns=unknowns, rms=max(solution.rms, fit.frames.noise))
    for share in (iterations // 2, iterations - iterations // 2):
        weight = smoothing * math.hypot(
            _PER_RESIDUAL * solution.rms, _LEAST_PER_CONTRAST * fit.frames.contrast
        )
        solution = fit.refined(solution.unknowns, weight, solution.absorbs, share)
    return fit.estimate(solution)


class Solution(NamedTuple):
    unknowns: Unknowns
    absorbs: bool
    cost: float
    rms: float  # of the residual


def _search(fit: "Fit", absorbing: bool, show: Callable[[Solution], None]) -> Solution:
    """The better of two explanations: a thin specimen that may absorb, and a thick one that does not."""
    weight = math.hypot(_PER_RESIDUAL * fit.frames.noise, _SEARCH_PER_CONTRAST * fit.frames.contrast)
    thin = fit.refined(fit.empty(), weight, True, _SEARCH_STEPS // 5)
    show(thin)
    thin = fit.refined(thin.unknowns, weight, True, _SEARCH_STEPS * 4 // 5)
    # Blurred frames show only where the light was bent to, which has one answer however thick the specimen.
    unknowns = fit.empty()
    for index, share in enumerate(_BLURS):
        blur_px = share * fit.optics.fresnel_px
        if blur_px > 0.6:
            eased = weight * _BLURRED_SHARE * (index + 1) / len(_BLURS)
            unknowns = fit.refined(unknowns, eased, absorbing, _BLUR_STEPS, blur_px).unknowns
    thick = fit.refined(unknowns, weight, absorbing, 2 * _BLUR_STEPS)
    if not (absorbing or len(fit.frames.intensity) > 1 or _absorbs(fit, thin, thick)):
        return thick
    freed = fit.refined(thick.unknowns, weight, True, 2 * _BLUR_STEPS)
    return min(thin, freed, key=lambda solution: solution.cost)


def _absorbs(fit: "Fit", general: Solution, clear: Solution) -> bool:
    """One frame fits better with any second image. A true amplitude also makes the specimen simpler to
    describe, and shows bodies as broad as the phase does, where a false one shows their rims."""
    rows, columns = fit.frames.inside.shape
    images = torch.cat([general.unknowns.images, clear.unknowns.images[:1]])
    inside = fit.frames.inside * fit.frames.valid[0] > 0
    steps = (images.roll(1, 1) - images) ** 2 + (images.roll(1, 2) - images) ** 2
    phase_steps, amplitude_steps, clear_steps = steps[:, :rows, :columns][:, inside]
    phase, amplitude, _ = images[:, :rows, :columns][:, inside]
    length = ((phase_steps + amplitude_steps) / fit.corner**2).log1p().sum() / (
        clear_steps / fit.corner**2
    ).log1p().sum()
    share = amplitude_steps.sum() / phase_steps.sum()
    breadth = amplitude.std() / phase.std() / share.sqrt()
    return bool(share > 1.5 or length < breadth)


class Fit:
    """The problem at one binning."""

    def __init__(
        self,
        measurement: HologramMeasurement,
        binning: int,
        stepped: Callable[[], None],
        coarse_grid: tuple[int, int] | None = None,
    ) -> None:
        self.measurement = measurement
        self.binning = binning
        self.stepped = stepped
        self.frames = measurement.cleaned.binned(binning)
        self.optics = measurement.optics.binned(binning)
        self.grid = self.optics.padded_shape(self.frames.beam.shape, 0.5)
        if coarse_grid:
            self.grid = (2 * coarse_grid[0], 2 * coarse_grid[1])
        self.corner = _CORNER_PER_CONTRAST * self.frames.contrast
        self.transfer = self.optics.transfer(self.grid)

    def empty(self) -> Unknowns:
        return Unknowns.empty(self.frames, self.grid)

    def refined(
        self, start: Unknowns, weight: float, absorbs: bool, steps: int, blur_px: float = 0.0
    ) -> Solution:
        prior = Prior(weight, self.corner, self.optics.fresnel_px, len(self.transfer))
        objective = Objective(self.frames, self.optics, self.transfer, prior, absorbs, blur_px)
        cost, vector = minimise(objective, objective.pack(start), objective.precondition, steps, self.stepped)
        found = objective.unpack(vector)
        images = torch.cat(
            [unwrapped(found.images[0])[None], (found if objective.channels == 2 else start).images[1:]]
        )
        rms = math.sqrt(2 * objective.data_cost / float(self.frames.valid.mean(0).sum()))
        return Solution(found._replace(images=images), absorbs, cost, rms)

    def estimate(self, solution: Solution) -> Estimate:
        unknowns = solution.unknowns
        rows, columns = self.measurement.shape
        cleaned = self.measurement.cleaned
        phase, absorbed = enlarged(unknowns.images, self.binning)[:, :rows, :columns]
        phase = (phase - phase[cleaned.inside > 0].median()) * cleaned.lit
        details = {"plane_shifts_px": (unknowns.shifts_px * self.binning).numpy()}
        return Estimate(
            phase.numpy(),
            ((1 - absorbed).clamp_min(0) * cleaned.lit).numpy(),
            details=details,
            notes=cleaned.notes,
        )
