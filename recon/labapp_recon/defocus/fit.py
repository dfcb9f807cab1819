"""Whether a reconstruction explains its frame. A network always draws something plausible; this can say no.

The estimate is sent through the forward model, and the residual is tested twice against the camera's noise:
for structure of any kind, and for the particular structure that a wrong distance leaves. An estimate that
fails gets a second opinion: if a short fit from it passes, the method only left detail out.
"""

import math
from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.beam_change import DUST_SIGMAS, defocus_advice, dust_advice
from labapp_recon.defocus.beam_check import change_with_distance, distance_change
from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.measurement import Estimate, Evidence

_PATCH_BINS = 4
_POOLED_PHOTONS = 2.0  # fainter frames are judged together with those before them, up to this much light

# The limits lie between sound frames and those 5 % out of focus, on the validation photographs.
_NETWORK_EXCESS = 0.45  # a network smooths away detail that the frame still shows faintly
_MODEL_ERROR = 0.05  # of the beam's mean intensity
_FOCUS_SIGMAS, _FOCUS_BIAS, _BRIGHT_FOCUS = 4.2, 2.5, 0.2
_SECOND_OPINION_MISFIT = 0.75  # a fit for the purpose must pass with room to spare
_MOST_DETAIL = 0.1  # of the range of phase, RMS: what the second fit may add to a picture that stands
_MOVED_SHARE, _MOVED_SIGMAS, _HARMLESS_SHARE = 0.01, 4.0, 0.025  # of the distance

NO_EVIDENCE = {
    "photons": math.nan,
    "chi_squared": math.nan,  # reduced; near 1 when only noise is left
    "patch_chi_squared": math.nan,  # of the residual's means over small patches, where structure shows
    "patch_variance": math.nan,  # of such a mean, relative to the beam's mean intensity
    "patches": math.nan,
    "focus_sigma": math.nan,  # evidence that the camera stood further (+) or nearer (-) than believed
    "tolerance": math.nan,  # the estimate's
    "detail_left_out": math.nan,  # by the method, if a second fit explains the frame; as _MOST_DETAIL
    "distance_change": math.nan,  # relative, where the references or a doubtful frame's beam show one
    "dust_in_beam": math.nan,
    "dust_on_camera": math.nan,
}


def gather_evidence(
    problem: Problem, observation: Observation, estimate: Estimate, refit: Callable[[Tensor], Tensor]
) -> Evidence:
    """For a batch of one frame. `refit` takes a phase nearer to the frame."""
    phase_rad = torch.tensor(estimate.phase, device=problem.device)
    amplitude = (
        None if estimate.amplitude is None else torch.tensor(estimate.amplitude, device=problem.device)
    )
    beam = problem.conditions.beam_change
    tests, residual, root_weight = _tested(problem, observation, phase_rad, amplitude)
    evidence = NO_EVIDENCE | tests
    evidence |= {
        "tolerance": estimate.tolerance,
        "dust_in_beam": beam.dust_in_beam,
        "dust_on_camera": beam.dust_on_camera,
    }
    evidence |= {"detail_left_out": 0.0, "distance_change": 0.0}
    if abs(beam.distance_change) > _HARMLESS_SHARE:
        return evidence | {"distance_change": beam.distance_change}
    if estimate.rough or not _residual_misfit(evidence, frames=1) > 1:
        return evidence
    vouched = evidence | _beam_focus(problem, residual, root_weight)
    if _residual_misfit(vouched, frames=1) < _SECOND_OPINION_MISFIT:
        return vouched
    refitted_rad = phase_rad
    for is_last in (False, True):  # a picture that is far off needs the second round, and stays flagged
        refitted_rad = refit(refitted_rad) if amplitude is None else phase_rad
        tests, residual, root_weight = _tested(problem, observation, refitted_rad, amplitude)
        second = evidence | tests | {"tolerance": 1.0} | _beam_focus(problem, residual, root_weight)
        if change := second["distance_change"]:
            return evidence | {"distance_change": change}
        detail = float((refitted_rad - phase_rad).std()) / problem.modulation.phase_range_rad
        explained = _residual_misfit(second, frames=1) < _SECOND_OPINION_MISFIT
        if explained and detail >= _MOST_DETAIL:
            return evidence | {"detail_left_out": detail}
        if explained and not is_last:
            return second | {"detail_left_out": detail}
        if detail < _MOST_DETAIL / 2:
            break
    return evidence


def _beam_focus(problem: Problem, residual: Tensor, root_weight: Tensor) -> dict[str, float]:
    """What the beam's rings settle. They overrule the object, whose sharp edges mimic a wrong distance."""
    change, sigma = distance_change(problem, residual, root_weight)
    if abs(change) > max(_MOVED_SHARE, _MOVED_SIGMAS * sigma):
        return {"distance_change": change}
    return {"focus_sigma": 0.0} if abs(change) + 3 * sigma < _HARMLESS_SHARE else {}


def _tested(
    problem: Problem, observation: Observation, phase_rad: Tensor, amplitude: Tensor | None = None
) -> tuple[dict[str, float], Tensor, Tensor]:
    """The tests' figures, the residual in sigmas, and the root of each bin's weight."""
    transmittance = problem.transmittance(phase_rad[None], amplitude)
    with problem.quick_optics():
        field = problem.optics.field(transmittance)
    intensity = squared_modulus(field)
    root_weight = (observation.pixels / problem.linear_likelihood.variance(intensity)).sqrt_()
    residual = (observation.intensity - intensity).mul_(root_weight)
    patches = functional.avg_pool2d(residual, _PATCH_BINS) * _PATCH_BINS
    template = change_with_distance(field).mul_(root_weight[..., 1:-1, 1:-1])
    focus_sigma = (residual[..., 1:-1, 1:-1] * template).sum() / template.norm().clamp_min(1e-20)
    pixel_variance = float(problem.linear_likelihood.variance(torch.ones(())))
    tests = {
        "photons": problem.conditions.photons,
        "chi_squared": float(residual.square().mean()),
        "patch_chi_squared": float(patches.square().mean()),
        "patch_variance": pixel_variance / (problem.optics.binning * _PATCH_BINS) ** 2,
        "patches": patches.numel(),
        "focus_sigma": float(focus_sigma) * math.copysign(1, problem.geometry.distance_m),
    }
    return tests, residual, root_weight


def _residual_misfit(evidence: Evidence, frames: int) -> float:
    """Of the mean evidence of this many frames."""
    chance = 6 * math.sqrt(2 / (evidence["patches"] * frames))
    structure_limit = _NETWORK_EXCESS + chance + _MODEL_ERROR**2 / evidence["patch_variance"]
    bright_limit = _BRIGHT_FOCUS / math.sqrt(evidence["patch_variance"])
    focus_limit = math.hypot(_FOCUS_BIAS, _FOCUS_SIGMAS / math.sqrt(frames), bright_limit)
    misfit = max(
        (evidence["patch_chi_squared"] - 1) / structure_limit, abs(evidence["focus_sigma"]) / focus_limit
    )
    return misfit if evidence["distance_change"] else misfit / evidence["tolerance"]


def causes(evidence: Evidence) -> list[str]:
    """What is likely wrong, and what mends it. Faint frames may be flagged together with none of these."""
    if math.isnan(evidence["patches"]):
        return []
    if change := evidence["distance_change"]:
        return [defocus_advice(change)]
    if dust := dust_advice(evidence["dust_in_beam"], evidence["dust_on_camera"]):
        return [dust]
    if evidence["detail_left_out"] >= _MOST_DETAIL:
        return ["The bench is sound, but this method's picture is far from the frame. Try another."]
    if evidence["detail_left_out"]:
        return ["The bench is sound. This method left out some detail that the frame holds."]
    if _residual_misfit(evidence, frames=1) > 1:
        return [
            "The picture does not explain the frame. If the default method's does not either, the bench is "
            "not as calibrated: repeat the geometry and slm steps."
        ]
    return []


class FitJudge:
    """Give it a run's frames one at a time and in order."""

    def __init__(self) -> None:
        self._pool: deque[Evidence] = deque(maxlen=1)

    def misfit(self, evidence: Evidence) -> float:
        """The worst test over its limit: above 1, the frame is flagged. NaN when there is no evidence."""
        if math.isnan(evidence["patches"]):
            return math.nan
        size = max(round(_POOLED_PHOTONS / evidence["photons"] - 0.5), 1)
        if abs(size - (self._pool.maxlen or 1)) > size / 10:
            self._pool = deque(maxlen=size)
        self._pool.append(evidence)
        frames = len(self._pool)
        pooled = {name: sum(each[name] for each in self._pool) / frames for name in evidence}
        dust = max(evidence["dust_in_beam"], evidence["dust_on_camera"]) / DUST_SIGMAS
        misfit = _residual_misfit(pooled, frames)
        seen_in_beam = max(dust, abs(evidence["distance_change"]) / _HARMLESS_SHARE)
        misfit = max(misfit, seen_in_beam) if seen_in_beam > 1 else misfit
        return misfit if math.isfinite(misfit) else math.inf
