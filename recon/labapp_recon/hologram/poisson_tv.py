"""The default method for holograms: a fit to every plane under a total-variation prior. Needs no hints."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
import torch

from labapp_recon.errors import LabError
from labapp_recon.hologram.cleaning import MOST_RIM, CleanFrames
from labapp_recon.hologram.fit import Fit, Solution
from labapp_recon.hologram.images import enlarged, squared_steps
from labapp_recon.hologram.measurement import HologramMeasurement
from labapp_recon.measurement import Estimate
from labapp_recon.progress import Progress, silent

_BLURS = (0.6, 0.4, 0.27, 0.17, 0.1, 0.06)
_BLUR_STEPS = 15
_PREVIEW_STEPS = 6
_SEARCH_STEPS = 35
_FINAL_STEPS = 60
_FINAL_ROUNDS = 3
_SEARCH_PIXELS = 300**2  # larger frames are searched at half their resolution
_HUGE_PIXELS = 3e6  # of the search: such a frame's rim is not worth the memory of a wide margin
_DOUBTFUL_ODDS = 1.0


def poisson_tv(
    measurement: HologramMeasurement,
    iterations: int | None = None,
    absorbing: bool = False,
    clear: bool = False,
    smoothing: float = 1.0,
    progress: Progress = silent,
    preview: Callable[[Estimate], None] | None = None,
) -> Estimate:
    """Unwrapped phase and amplitude. Unless told `absorbing` or `clear`, it decides from the frames.

    `iterations` are those of the last fit, after the search. `preview` gets pictures on the way.
    """
    if absorbing and clear:
        raise LabError("A specimen is absorbing or clear, not both.")
    iterations = iterations or _FINAL_STEPS
    steps = _PREVIEW_STEPS + 3 * _SEARCH_STEPS + len(_BLURS) * _BLUR_STEPS + iterations
    done = count()

    def stepped() -> None:
        progress("Reconstructing", min(next(done), steps), steps)

    def show(solution: Solution) -> None:
        if preview:
            preview(_estimate(frames, solution, search_binning))

    frames, propagator = measurement.cleaned, measurement.propagator
    binning = frames.lossless_binning(propagator)
    large = math.prod(frames.shape) > _SEARCH_PIXELS * binning**2 and min(frames.shape) >= 64 * binning
    search_binning = 2 * binning if large else binning
    coarse = frames.binned(search_binning)
    margin = 0.5 if math.prod(coarse.shape) < _HUGE_PIXELS else 0.1
    grid = propagator.binned(search_binning).padded_shape(coarse.shape, margin)
    fit = Fit(coarse, propagator.binned(search_binning), grid, stepped)
    solution, odds = _search(fit, absorbing, clear, show)
    show(solution)
    if large:
        fit = Fit(frames.binned(binning), propagator.binned(binning), [2 * side for side in grid], stepped)
        solution = solution.enlarged()
    for _ in range(_FINAL_ROUNDS):
        solution = fit.polished(solution, math.ceil(iterations / _FINAL_ROUNDS), smoothing)
    estimate = _estimate(frames, solution, binning)
    if abs(odds) > _DOUBTFUL_ODDS:
        return estimate
    taken = "absorbing" if solution.absorbs else "clear"
    doubt = f"The specimen was taken as {taken}, but this frame hardly tells. Say which it is, if you know."
    return replace(estimate, notes=(doubt,))


def _search(
    fit: Fit, absorbing: bool, clear: bool, show: Callable[[Solution], None]
) -> tuple[Solution, float]:
    """The best of a thin specimen and a thick one, and the logarithm of the odds that it absorbs."""
    thin = fit.refined(fit.empty(absorbs=True), _PREVIEW_STEPS)
    show(thin)
    thin = fit.refined(thin, _SEARCH_STEPS)
    thick = fit.refined(fit.through_blurs(absorbing, _BLURS, _BLUR_STEPS), _SEARCH_STEPS)
    if clear:
        odds = -math.inf
    elif absorbing or len(fit.transfer) > 1 or fit.frames.rim_share > MOST_RIM:
        odds = math.inf
    else:
        odds = _absorption_odds(fit, thin, thick)
    if odds > 0:
        thick = fit.refined(thick._replace(absorbs=True), _SEARCH_STEPS)
    else:  # sharp steps of phase are lost in the blur
        thin = fit.refined(fit.cleared(thin), _SEARCH_STEPS)
    return min(thin, thick, key=lambda solution: solution.cost * solution.rms), odds


def _absorption_odds(fit: Fit, general: Solution, clear: Solution) -> float:
    """One frame fits better with any second image, so the two fits' pictures decide, not their residuals.

    The weights are a logistic regression on synthetic scenes, a real cell and a real hologram.
    """
    images = torch.cat([general.unknowns.images, clear.unknowns.images[:1]])
    steps = fit.in_frame(squared_steps(images))[:, fit.frames.seen] / (2 * fit.corner) ** 2
    phase_steps, amplitude_steps, clear_steps = steps
    values = fit.in_frame(images)[:, fit.frames.seen]
    agreement, imitation, _ = torch.corrcoef(values)[2]
    length = (phase_steps + amplitude_steps).log1p().sum() / clear_steps.log1p().sum()
    odds = (
        2.4
        - 7.6 * agreement  # both fits draw a clear specimen's phase alike
        + 12.3 * imitation.abs()  # the clear fit imitates absorption by lenses
        + 3.7 * (values[1].std() / values[2].std()).log()
        - 4.7 * length.log()  # a true amplitude makes the specimen shorter to describe
        + 4.0 * (2 * amplitude_steps.sum() / phase_steps.sum()).log().clamp_min(0)  # and has many edges
    )
    return float(odds.nan_to_num(0))


def _estimate(frames: CleanFrames, solution: Solution, binning: int) -> Estimate:
    rows, columns = frames.shape
    phase, absorbed = enlarged(solution.unknowns.images, binning)[:, :rows, :columns]
    phase = (phase - phase[frames.seen].median()) * frames.lit
    amplitude = (1 - absorbed).clamp_min_(0).masked_fill_(frames.divided_out, 0)
    shifts_px = (solution.unknowns.shifts_px * binning).numpy()
    details = {"plane_shifts_px": shifts_px, "absorbs": np.array(solution.absorbs)}
    return Estimate(phase.numpy(), amplitude.numpy(), details=details)
