"""Whether a reconstruction explains its frame. A network always draws something plausible; this can say no.

The estimate is sent through the forward model, and the residual is tested twice against the camera's noise:
for structure of any kind, and for the particular structure that a wrong distance leaves.
"""

import math
from collections import deque

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.measurement import Estimate, Evidence

_PATCH_BINS = 4
_POOLED_PHOTONS = 2.0  # fainter frames are judged together with those before them, up to this much light

# The limits lie between sound frames and those 5 % out of focus, on the validation photographs.
_NETWORK_EXCESS = 0.45  # a network smooths away detail that the frame still shows faintly
_MODEL_ERROR = 0.05  # of the beam's mean intensity
_FOCUS_SIGMAS, _FOCUS_BIAS, _BRIGHT_FOCUS = 5.7, 2.5, 0.2

NO_EVIDENCE = {
    "photons": math.nan,
    "chi_squared": math.nan,  # reduced; near 1 when only noise is left
    "patch_chi_squared": math.nan,  # of the residual's means over small patches, where structure shows
    "patch_variance": math.nan,  # of such a mean, relative to the beam's mean intensity
    "patches": math.nan,
    "focus_sigma": math.nan,  # evidence that the camera stood further (+) or nearer (-) than believed
}


def gather_evidence(problem: Problem, observation: Observation, estimate: Estimate) -> Evidence:
    """For a batch of one frame."""
    amplitude = (
        None if estimate.amplitude is None else torch.tensor(estimate.amplitude, device=problem.device)
    )
    transmittance = problem.transmittance(
        torch.tensor(estimate.phase, device=problem.device)[None], amplitude
    )
    with problem.quick_optics():
        field = problem.optics.field(transmittance)
    intensity = squared_modulus(field)
    root_weight = (observation.pixels / problem.linear_likelihood.variance(intensity)).sqrt_()
    residual = (observation.intensity - intensity).mul_(root_weight)
    patches = functional.avg_pool2d(residual, _PATCH_BINS) * _PATCH_BINS
    template = _change_with_distance(field).mul_(root_weight[..., 1:-1, 1:-1])
    focus_sigma = (residual[..., 1:-1, 1:-1] * template).sum() / template.norm().clamp_min(1e-20)
    pixel_variance = float(problem.linear_likelihood.variance(torch.ones(())))
    return {
        "photons": problem.conditions.photons,
        "chi_squared": float(residual.square().mean()),
        "patch_chi_squared": float(patches.square().mean()),
        "patch_variance": pixel_variance / (problem.optics.binning * _PATCH_BINS) ** 2,
        "patches": patches.numel(),
        "focus_sigma": float(focus_sigma) * math.copysign(1, problem.geometry.distance_m),
    }


def _change_with_distance(field: Tensor) -> Tensor:
    """In proportion to dI/dz, by the paraxial wave equation: dU/dz is i times the Laplacian of U."""
    neighbours = field[..., 2:, 1:-1] + field[..., :-2, 1:-1] + field[..., 1:-1, 2:] + field[..., 1:-1, :-2]
    centre = field[..., 1:-1, 1:-1]
    return centre.imag * neighbours.real - centre.real * neighbours.imag


class FitJudge:
    """Give it a run's frames one at a time and in order."""

    def __init__(self) -> None:
        self._pool: deque[Evidence] = deque(maxlen=1)

    def misfit(self, evidence: Evidence) -> float:
        """The worse test over its limit: above 1, the frame is flagged. NaN when there is no evidence."""
        if math.isnan(evidence["patches"]):
            return math.nan
        size = max(round(_POOLED_PHOTONS / evidence["photons"] - 0.5), 1)
        if abs(size - (self._pool.maxlen or 1)) > size / 10:
            self._pool = deque(maxlen=size)
        self._pool.append(evidence)
        frames = len(self._pool)
        pooled = {name: sum(each[name] for each in self._pool) / frames for name in evidence}
        chance = 6 * math.sqrt(2 / (pooled["patches"] * frames))
        structure_limit = _NETWORK_EXCESS + chance + _MODEL_ERROR**2 / pooled["patch_variance"]
        bright_limit = _BRIGHT_FOCUS / math.sqrt(pooled["patch_variance"])
        focus_limit = math.hypot(_FOCUS_BIAS, _FOCUS_SIGMAS / math.sqrt(frames), bright_limit)
        misfit = max(
            (pooled["patch_chi_squared"] - 1) / structure_limit, abs(pooled["focus_sigma"]) / focus_limit
        )
        return misfit if math.isfinite(misfit) else math.inf
