"""Maximum likelihood with a total-variation prior, by preconditioned L-BFGS. Needs no training."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from labapp_recon.defocus.measurement import DefocusMeasurement, estimate_of
from labapp_recon.defocus.optics import spread, squared_modulus, three_tap_blur, transmittance_of
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.measurement import Estimate

# Tuned on the validation photographs.
_WEIGHT, _WEIGHT_POWER = 0.7, 0.38
_CORNER_RAD = 0.02  # total variation is rounded off below this step
_BOUND_STIFFNESS = 2.0
_BROAD_FLOOR = 0.01
_TRUSTED_SHARE, _POLISH_SMOOTHING = 0.5, 0.7
_POLISHED_INFORMATION = 20.0  # about 4 photons on the standard bench
_ABSORBING_WEIGHT = 6.0  # one frame must then give two images
_SPARSITY = 0.5  # the share of the weight that draws an absorbing specimen towards empty space


def poisson_tv(
    measurement: DefocusMeasurement,
    iterations: int | None = None,
    absorbing: bool = False,
    smoothing: float = 1.0,
) -> Estimate:
    problem, observation = measurement.prepared()
    unknowns = _PoissonTv(iterations, absorbing, smoothing).solve_frame(problem, observation)
    if not absorbing:
        return estimate_of(unknowns[0].clamp(0, problem.modulation.phase_range_rad))
    transmittance = torch.complex(1 - unknowns[1], unknowns[0])
    return estimate_of(problem.phase_of(transmittance), transmittance.abs().clamp_max(1))


@dataclass(frozen=True)
class _PoissonTv:
    iterations: int | None = None  # None: more in bright light, where there is more to find
    absorbing: bool = False
    smoothing: float = 1.0

    def solve_frame(self, problem: Problem, observation: Observation, guess: Tensor | None = None) -> Tensor:
        """(1, rows, columns), the phase; or for an absorbing transmittance t, Im t and 1 - Re t.

        A `guess` is the start, and part of its own variation is free of the prior.
        """
        information = problem.phase_information
        shape = problem.geometry.object_shape
        weight: float = self.smoothing * _WEIGHT * information**_WEIGHT_POWER
        start = torch.zeros(1 + self.absorbing, *shape, device=problem.device)
        if self.absorbing:
            weight *= _ABSORBING_WEIGHT
        else:
            start += problem.modulation.phase_range_rad / 2
        start, expected = (start, 0.0) if guess is None else (guess, _TRUSTED_SHARE * guess)
        gains = _preconditioner(problem, weight)[: len(start)]
        variable = torch.zeros_like(start)

        def filtered(images: Tensor) -> Tensor:
            return torch.fft.irfft2(torch.fft.rfft2(images) * gains, s=shape)  # type: ignore[no-any-return]

        def evaluate() -> float:
            unknowns = start + filtered(variable)
            misfit, misfit_gradient = _misfit(problem, observation, unknowns)
            variation, variation_gradient = _shown_variation(problem, unknowns - expected)
            if self.absorbing:
                size = unknowns.square().sum(0).add_(_CORNER_RAD**2).sqrt_()
                variation += _SPARSITY * float(size.sum(-1).double().sum())
                variation_gradient += _SPARSITY * unknowns / size
            excess = _excess(unknowns, problem.modulation.phase_range_rad)
            stiffness = _BOUND_STIFFNESS * (information + 10)
            variable.grad = filtered(misfit_gradient + weight * variation_gradient + stiffness * excess)
            return misfit + weight * variation + stiffness / 2 * float(excess.square().sum())

        iterations = self.iterations or round(min(max(40 * information**0.2, 40), 200))
        torch.optim.LBFGS(
            [variable], max_iter=iterations, history_size=10, line_search_fn="strong_wolfe"
        ).step(evaluate)
        return start + filtered(variable)


def solved_phase(problem: Problem, observation: Observation) -> Tensor:
    """`poisson-tv` with its defaults, for a batch of one frame."""
    return _PoissonTv().solve_frame(problem, observation)[0].clamp(0, problem.modulation.phase_range_rad)


def polished(problem: Problem, observation: Observation, phase_rad: Tensor) -> Tensor:
    """Bright frames hold faint fine detail that takes more steps to draw out than a network can afford."""
    if problem.phase_information < _POLISHED_INFORMATION:
        return phase_rad
    solver = _PoissonTv(min(round(8 * problem.phase_information**0.3), 100), smoothing=_POLISH_SMOOTHING)
    return solver.solve_frame(problem, observation, phase_rad[None])[0]


def refitted(problem: Problem, observation: Observation, phase_rad: Tensor) -> Tensor:
    """A few steps from any method's picture, with little smoothing."""
    return _PoissonTv(iterations=12, smoothing=0.4).solve_frame(problem, observation, phase_rad[None])[0]


def _misfit(problem: Problem, observation: Observation, unknowns: Tensor) -> tuple[float, Tensor]:
    if len(unknowns) == 1:
        transmittance, derivative = transmittance_of(spread(unknowns, problem.geometry), problem.modulation)
    else:
        transmittance = torch.complex(1 - unknowns[1:], unknowns[:1])
        derivative = transmittance.new_tensor([1j, -1])[:, None, None]
    field = problem.optics.field(transmittance)
    intensity = squared_modulus(field)
    cost = problem.likelihood.cost(intensity, observation.statistic).mul_(observation.pixels)
    gradient = (problem.misfit_gradient(field, intensity, observation).conj() * derivative).real
    on_object = problem.optics.gathered if len(unknowns) == 1 else problem.optics.without_rim
    return float(cost.sum(-1).double().sum()), on_object(gradient)


def _shown_variation(problem: Problem, unknowns: Tensor) -> tuple[float, Tensor]:
    """Of a phase as crosstalk spreads it. Otherwise the detail that it weakens would be smoothed twice."""
    light = problem.geometry.light
    if light is None or len(unknowns) > 1:
        return total_variation(unknowns)
    variation, gradient = total_variation(three_tap_blur(unknowns, light.crosstalk))
    return variation, three_tap_blur(gradient, light.crosstalk)


def total_variation(images: Tensor) -> tuple[float, Tensor]:
    """Its value and its gradient. The images share their edges."""
    down = images.diff(dim=-2, append=images[..., -1:, :])
    across = images.diff(dim=-1, append=images[..., -1:])
    length = (down * down).addcmul_(across, across).sum(0).add_(_CORNER_RAD**2).sqrt_()
    down, across = down.div_(length), across.div_(length)
    gradient = down.roll(1, -2).sub_(down).add_(across.roll(1, -1)).sub_(across)
    return float(length.sum(-1).double().sum()), gradient


def _excess(unknowns: Tensor, phase_range_rad: float) -> Tensor:
    """How far the phase lies outside the SLM's range, or a transmittance outside the unit circle."""
    if len(unknowns) == 1:
        return unknowns - unknowns.clamp(0, phase_range_rad)
    from_opaque = unknowns - unknowns.new_tensor([0, 1])[:, None, None]
    return from_opaque * (1 - 1 / torch.hypot(*from_opaque).clamp_min(1))


def _preconditioner(problem: Problem, weight: float) -> Tensor:
    """1 / sqrt(the cost's typical curvature) at each spatial frequency, for phase and for absorption."""
    geometry = problem.geometry
    rows, columns = geometry.object_shape
    cycles2 = torch.fft.fftfreq(rows)[:, None] ** 2 + torch.fft.rfftfreq(columns) ** 2
    area_px2 = abs(geometry.fresnel_area_px2)
    sensor_px = max(geometry.camera_shape) * geometry.camera_pitch_m / geometry.object_pitch_m
    recorded = 1 / (1 + (cycles2.sqrt() * area_px2 / (0.6 * sensor_px)) ** 6) + _BROAD_FLOOR
    contrast = (2 * (math.pi * area_px2 * cycles2) ** 2 + _BROAD_FLOOR).clamp_max(1)
    data = problem.phase_information * recorded * torch.stack([contrast, torch.ones_like(contrast)])
    prior = weight / (4 * _CORNER_RAD) * 4 * torch.sin(math.pi * cycles2.sqrt().clamp_max(0.5)) ** 2
    return torch.rsqrt(data + prior).to(problem.device)
