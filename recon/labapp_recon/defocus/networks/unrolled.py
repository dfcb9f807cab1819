"""Physics inside the network: each stage is a preconditioned step on the likelihood, then a learned prior.

The bench enters through the gradient and the transfer function alone, so one network serves any geometry.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.defocus.coarse import coarse_observation, coarse_problem
from labapp_recon.defocus.networks.broad_step import BroadStep
from labapp_recon.defocus.networks.conditioning import FACT_COUNT, frame_facts, rms, stage_facts
from labapp_recon.defocus.networks.output import Output
from labapp_recon.defocus.networks.prior import CONDITION_WIDTH, Prior, Trial, refined_memory
from labapp_recon.defocus.networks.schedule import Schedule, contrast_to_noise2
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.defocus.transfer import transfer_of

_OPENING_WIDTHS = (32, 32, 48, 64)
_MIDDLE_WIDTHS = (32, 48, 80, 128)
_BOUND_PULL = 0.8  # short of a clamp, which would pass no gradient
_OVERSHOOT = 0.25  # of the range, at most


@dataclass
class _State:
    phase: Tensor
    change: Tensor  # the last prior's
    whole_change: Tensor  # with the broad step
    descent: Tensor
    memory: Tensor | None = None
    errors: Tensor | None = None

    @classmethod
    def at(cls, phase: Tensor, memory: Tensor | None = None) -> _State:
        zeros = torch.zeros_like(phase)
        return cls(phase, zeros, zeros, zeros, memory)


class Unrolled(nn.Module):
    """`widths` are the closing prior's. The stages before it only have to come near, with narrower ones."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(FACT_COUNT, CONDITION_WIDTH),
            nn.SiLU(),
            nn.Linear(CONDITION_WIDTH, CONDITION_WIDTH),
            nn.SiLU(),
        )
        self.opening = Prior(_OPENING_WIDTHS[: len(widths)])
        self.coarse = Prior(_MIDDLE_WIDTHS[: len(widths)])
        self.middle = Prior(_MIDDLE_WIDTHS[: len(widths)])
        self.closing = Prior(widths, gives_errors=True)
        self.broad_step = BroadStep(CONDITION_WIDTH)
        self.gains = nn.Linear(CONDITION_WIDTH, 8)
        for parameter in self.gains.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self,
        problem: Problem,
        observation: Observation,
        schedule: Schedule | None = None,
        flips: tuple[int, ...] = (),
    ) -> Output:
        """The priors see every picture flipped along the axes `flips`, which gives another opinion."""
        schedule = schedule or Schedule.usual(problem)
        rough = coarse_problem(problem)
        rough_shape = len(observation.statistic), *rough.geometry.object_shape
        state = _State.at(observation.statistic.new_full(rough_shape, problem.modulation.phase_range_rad / 2))
        priors = [self.opening] + [self.coarse] * schedule.coarse
        self._run(state, priors, rough, coarse_observation(observation), flips)

        assert state.memory is not None
        shape = problem.geometry.object_shape
        first = functional.interpolate(state.phase[:, None], shape, mode="bicubic")[:, 0]
        state = _State.at(first, refined_memory(state.memory, shape, self.closing.unet.side_multiple))
        priors = [self.middle] * schedule.middle + [self.closing] * schedule.closing
        stages = self._run(state, priors, problem, observation, flips)
        return Output([first, *stages], state.errors)

    def _run(
        self,
        state: _State,
        priors: list[Prior],
        problem: Problem,
        observation: Observation,
        flips: tuple[int, ...],
    ) -> list[Tensor]:
        """Advances the state by a stage for each prior, and gives each stage's phase."""
        range_rad = problem.modulation.phase_range_rad
        stages = []
        for prior, facts in zip(
            priors, stage_facts(problem, len(priors), priors[0] is self.opening), strict=True
        ):
            with problem.quick_optics():
                gradient = problem.gradient(None if prior is self.opening else state.phase, observation)
            both_descents = gradient * (-1 / problem.phase_information)
            descent = both_descents.real.contiguous()
            misplaced_light = both_descents.imag
            own_facts = frame_facts(problem, descent.detach(), state.descent, state.change.detach())
            condition = self.embed(torch.cat([facts.expand(len(descent), -1), own_facts], 1))
            *filter_gains, momentum, reach, reach_power, spread = self.gains(condition).T[..., None, None]

            step = _preconditioned(descent, problem, *filter_gains) + momentum * state.change
            relative_step = rms(step.detach()) / (range_rad / 10)
            reach_rad = range_rad / 20 * reach.exp() * relative_step ** (0.5 + reach_power / 4)
            trial = Trial(state.phase + step, step, descent, misplaced_light.detach(), reach_rad)
            phase, log_errors, state.memory = prior(trial, problem, condition, state.memory, flips)
            phase = phase.lerp(phase.clamp(0, range_rad), _BOUND_PULL)
            state.change = phase - state.phase
            broad_step = self.broad_step(
                problem, condition, misplaced_light, descent, phase, state.change, state.whole_change
            )
            phase = (phase + broad_step).clamp(-_OVERSHOOT * range_rad, (1 + _OVERSHOOT) * range_rad)
            state.whole_change = phase - state.phase

            if log_errors is not None:
                state.errors = (log_errors + spread).clamp(-7, 3).exp() * (range_rad / 20)
            state.phase = phase
            state.descent = descent.detach()
            stages.append(phase)
        return stages


def _preconditioned(
    descent: Tensor, problem: Problem, gain: Tensor, floor: Tensor, smoothness: Tensor, ripple: Tensor
) -> Tensor:
    """A Wiener filter for a spectrum that falls as 1 / frequency^2. The learned numbers start at 0."""
    transfer = transfer_of(problem.optics)
    noise = 1 / contrast_to_noise2(problem)
    flat_damping = (0.1 + 0.2 * noise) * (2 * floor).exp()
    fine_damping = 300 * noise * (2 * smoothness).exp() * transfer.frequency2
    curvature = transfer.envelope + ripple.sigmoid() * transfer.ripple + flat_damping + fine_damping
    return transfer.image(transfer.spectrum(descent) * (0.7 * gain.exp() / curvature))
