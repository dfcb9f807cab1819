"""Physics inside the network: each stage is a preconditioned step on the likelihood, then a learned prior.

The bench enters through the gradient and the transfer function alone, so one network serves any geometry.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.defocus.coarse import coarse_observation, coarse_problem
from labapp_recon.defocus.networks.output import Output
from labapp_recon.defocus.networks.schedule import Schedule, contrast_to_noise2
from labapp_recon.defocus.networks.unet import ResidualUnet, folded, unfolded
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.defocus.transfer import transfer_of
from labapp_recon.precision import mixed_precision

_CELL_PX = 4
_CELL = _CELL_PX**2
_CONDITION_WIDTH = 64
_MEMORY_WIDTH = 32
_NUMBERED_STAGES = 3  # from either end; the others are alike, so any number of them can run
_FACTS = 8 + 2 * _NUMBERED_STAGES
_SIGNS = 3
BOOST_FLOORS = (0.1, 0.01, 0.001)
_INPUTS = 2 * _CELL + 4 + len(BOOST_FLOORS) + 3
_OPENING_WIDTHS, _MIDDLE_WIDTHS = (32, 32, 48, 64), (32, 48, 80, 128)
_BOUND_PULL = 0.8  # short of a clamp, which would pass no gradient


class _Prior(nn.Module):
    """From cells of the estimate and of its gradient to a correction, a gate on the step, and log errors."""

    def __init__(self, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(_INPUTS + _MEMORY_WIDTH, widths[0], 1)
        self.unet = ResidualUnet(widths, _CONDITION_WIDTH)
        self.head = nn.Conv2d(widths[0], _CELL, 3, padding=1)
        self.side_head = nn.Conv2d(widths[0], outputs, 1)
        for parameter in (*self.head.parameters(), *self.side_head.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor, condition: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with mixed_precision(inputs.device):
            features = self.unet(self.stem(inputs), condition)
            missing = max(_MEMORY_WIDTH - features.shape[1], 0)
            kept = functional.pad(features, [0] * 5 + [missing]) if missing else features[:, :_MEMORY_WIDTH]
            return self.head(features), self.side_head(features).float(), functional.softsign(kept).float()


@dataclass
class _State:
    phase: Tensor
    change: Tensor
    pull: Tensor  # the last stage's gradient
    memory: Tensor | None = None
    errors: Tensor | None = None


class Unrolled(nn.Module):
    """`widths` are the closing prior's. The stages before it only have to come near, with narrower ones."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(_FACTS + _SIGNS, _CONDITION_WIDTH),
            nn.SiLU(),
            nn.Linear(_CONDITION_WIDTH, _CONDITION_WIDTH),
            nn.SiLU(),
        )
        self.opening = _Prior(_OPENING_WIDTHS[: len(widths)], 1)
        self.coarse = _Prior(_MIDDLE_WIDTHS[: len(widths)], 1)
        self.middle = _Prior(_MIDDLE_WIDTHS[: len(widths)], 1)
        self.closing = _Prior(widths, 1 + _CELL)
        self.gains = nn.Linear(_CONDITION_WIDTH, 8)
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
        rough_observation = coarse_observation(observation)
        flat = observation.statistic.new_zeros(len(observation.statistic), *rough.geometry.object_shape)
        state = _State(flat + problem.modulation.phase_range_rad / 2, flat, flat)
        priors = [self.opening] + [self.coarse] * schedule.coarse
        self._run(state, priors, rough, rough_observation, flips)
        state = _refined(state, problem.geometry.object_shape, self.closing.unet.side_multiple)
        first = state.phase
        priors = [self.middle] * schedule.middle + [self.closing] * schedule.closing
        stages = self._run(state, priors, problem, observation, flips)
        return Output([first, *stages], state.errors)

    def _run(
        self,
        state: _State,
        priors: list[_Prior],
        problem: Problem,
        observation: Observation,
        flips: tuple[int, ...],
    ) -> list[Tensor]:
        stages = []
        is_coarse = priors[0] is self.opening
        for prior, facts in zip(priors, _facts(problem, len(priors), is_coarse), strict=True):
            with problem.quick_optics():
                gradient = problem.gradient(None if prior is self.opening else state.phase, observation)
            pull = gradient * (-1 / problem.phase_information)
            self._advance(state, prior, pull, facts.expand(len(pull), -1), problem, flips)
            stages.append(state.phase)
        return stages

    def _advance(
        self,
        state: _State,
        prior: _Prior,
        both_pulls: Tensor,
        facts: Tensor,
        problem: Problem,
        flips: tuple[int, ...],
    ) -> None:
        """`both_pulls` is a Newton step on the phase (real part) and on the amplitude (imaginary part)."""
        transfer = transfer_of(problem.optics)
        range_rad = problem.modulation.phase_range_rad
        pull = both_pulls.real.contiguous()
        size = _rms(pull.detach())
        condition = self.embed(torch.cat([facts, _signs(state, pull.detach(), size, problem)], 1))
        gain, floor, smoothness, ripple, momentum, reach, blend, spread = self.gains(condition).T[
            ..., None, None
        ]

        # A Wiener filter, for an object whose spectrum falls as 1 / frequency^2.
        noise = 1 / contrast_to_noise2(problem)
        damping = (0.1 + 0.2 * noise) * (2 * floor).exp() + (2 * smoothness).exp() * (
            300 * noise
        ) * transfer.frequency2
        curvature = transfer.envelope + ripple.sigmoid() * transfer.ripple + damping
        newton = transfer.image(transfer.spectrum(pull) * (0.7 * gain.exp() / curvature))
        step = newton + momentum * state.change
        trial = state.phase + step

        def cells(images: Tensor) -> Tensor:
            return folded(
                (images.flip(flips) if flips else images)[:, None], _CELL_PX, self.closing.unet.side_multiple
            )

        def picture(folded_image: Tensor) -> Tensor:
            images = unfolded(folded_image, _CELL_PX, problem.geometry.object_shape)
            return images.flip(flips) if flips else images

        direction = cells(pull / size)
        step_size = _rms(step.detach())
        step_cells = cells(step)
        dimming = cells(both_pulls.imag.detach())
        local = cells(transfer.local[None]).mean(1, keepdim=True).expand(len(pull), -1, -1, -1)
        inputs = [
            cells(trial * (4 / range_rad) - 2),
            direction,
            _halved(dimming) / size[..., None],
            boosted(direction.mean(1, keepdim=True), problem),
            step_cells.mean(1, keepdim=True) / step_size[..., None],
            local,
            local.sign(),
            direction.new_zeros(len(pull), _MEMORY_WIDTH, *direction.shape[2:])
            if state.memory is None
            else state.memory,
        ]
        correction, sides, state.memory = prior(_stacked(inputs), condition)
        scale = (
            0.5
            * reach.exp()
            * (step_size * range_rad / 10).sqrt()
            * (step_size / range_rad * 10) ** (blend / 4)
        )
        phase = trial + picture(torch.addcmul(correction * scale[..., None], sides[:, :1].tanh(), step_cells))
        phase = phase.lerp(phase.clamp(0, range_rad), _BOUND_PULL)
        if prior is self.closing:
            state.errors = (picture(sides[:, 1:]) + spread).clamp(-7, 3).exp() * (range_rad / 20)
        state.change = phase - state.phase
        state.phase = phase
        state.pull = pull.detach()


def _refined(state: _State, shape: tuple[int, int], side_multiple: int) -> _State:
    """From the coarse problem's grid to the object's own."""
    assert state.memory is not None
    phase = functional.interpolate(state.phase[:, None], shape, mode="bilinear")[:, 0]
    rows, columns = (math.ceil(side / _CELL_PX / side_multiple) * side_multiple for side in shape)
    memory = functional.interpolate(state.memory, scale_factor=2)[..., :rows, :columns]
    return _State(phase, torch.zeros_like(phase), torch.zeros_like(phase), memory)


def _facts(problem: Problem, stages: int, is_coarse: bool) -> Tensor:
    """(stages, facts): what holds for every frame, scaled to about -1 to 1."""
    geometry = problem.geometry
    bench = [
        math.log(contrast_to_noise2(problem)) / 3 - 1,
        math.log(max(abs(geometry.fresnel_area_px2), 1) / 300) / 1.5,
        math.log(math.prod(geometry.object_shape) / 256**2) / 3,
        math.log(transfer_of(problem.optics).recorded_share + 1e-3) / 1.5 + 1,
        problem.modulation.phase_range_rad / math.pi - 1,
        float(is_coarse),
    ]
    rows = [
        [
            *bench,
            math.log(1 + stage) - 1,
            math.log(stages - stage) - 1,
            *(float(stage == number) for number in range(_NUMBERED_STAGES)),
            *(float(stages - 1 - stage == number) for number in range(_NUMBERED_STAGES)),
        ]
        for stage in range(stages)
    ]
    return torch.tensor(rows, device=problem.device)


def _signs(state: _State, pull: Tensor, size: Tensor, problem: Problem) -> Tensor:
    """(frames, signs): the gradient against its noise, the last change, and how far short that fell."""
    change = state.change.detach()
    left = (pull * change).mean((1, 2))
    before = (state.pull * change).mean((1, 2))
    signs = [
        (size.flatten() * math.sqrt(problem.phase_information)).log() / 1.5,
        (_rms(change).flatten() / problem.modulation.phase_range_rad + 1e-3).log() / 2 + 2,
        2 * left / (left.abs() + before.abs() + 1e-20),
    ]
    return torch.stack(signs, 1)


def _halved(cells: Tensor) -> Tensor:
    """The means of each cell's quarters."""
    quarters = torch.eye(2, device=cells.device).repeat_interleave(_CELL_PX // 2, 1) / 2
    return functional.linear(cells.permute(0, 2, 3, 1), torch.kron(quarters, quarters)).permute(0, 3, 1, 2)


def _stacked(parts: list[Tensor]) -> Tensor:
    """Along the channels, laid out channels last."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts], -1).permute(0, 3, 1, 2)


def _rms(images: Tensor) -> Tensor:
    return images.square().mean((1, 2), keepdim=True).sqrt().clamp_min(1e-5)


def boosted(cells: Tensor, problem: Problem) -> Tensor:
    """A broad feature shows with a contrast of only sin(pi lambda z nu^2); undo that, to three depths."""
    rows, columns = cells.shape[-2:]
    boost = _boost(problem.geometry.fresnel_area_px2, rows, columns, cells.device)
    filtered = torch.fft.irfft2(torch.fft.rfft2(cells, s=(2 * rows, 2 * columns)) * boost)
    return functional.softsign(filtered[..., :rows, :columns] / 4) * 4


@lru_cache(maxsize=16)
def _boost(area_px2: float, rows: int, columns: int, device: torch.device) -> Tensor:
    frequency2 = (
        torch.fft.fftfreq(2 * rows, _CELL_PX)[:, None] ** 2 + torch.fft.rfftfreq(2 * columns, _CELL_PX) ** 2
    )
    floors = torch.tensor(BOOST_FLOORS)[:, None, None]
    boost: Tensor = floors**0.4 / ((math.pi * area_px2 * frequency2) ** 2 + floors)
    return boost.to(device)
