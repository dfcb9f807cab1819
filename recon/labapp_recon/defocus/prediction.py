"""The methods that run a trained model. Frames that share their conditions go through it together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import torch

from labapp_recon.defocus.measurement import DefocusMeasurement, estimate_of
from labapp_recon.defocus.model import Model
from labapp_recon.defocus.networks.schedule import Schedule
from labapp_recon.defocus.networks.unrolled import Unrolled
from labapp_recon.defocus.poisson_tv import polished, solved_phase
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.measurement import Estimate

_SINGLE_PASS_TOLERANCE = 2.0  # such a network never compares its picture with the frame
_FLIPS = ((), (1,), (2,), (1, 2))


@torch.no_grad()
def plt_phenn(measurements: Sequence[DefocusMeasurement], model: Model) -> list[Estimate]:
    return [
        replace(estimate_of(phase_rad), tolerance=_SINGLE_PASS_TOLERANCE)
        for problem, observation in _batches(measurements)
        for phase_rad in model.calibrated(problem, model.network(problem, observation).phase)
    ]


@torch.no_grad()
def unrolled(
    measurements: Sequence[DefocusMeasurement], model: Model, best: bool = False, hurried: bool = False
) -> list[Estimate]:
    """`best` runs more stages, and averages four flips. `hurried` runs the fewest, for the live view."""
    network = model.network
    if not isinstance(network, Unrolled):
        return [each for batch in _batches(measurements) for each in _unrolled_v1(model, *batch, best)]
    estimates = []
    for problem, observation in _batches(measurements):
        schedule = Schedule.best(problem) if best else Schedule() if hurried else Schedule.usual(problem)
        outputs = [network(problem, observation, schedule, flips) for flips in (_FLIPS if best else [()])]
        phases_rad = model.calibrated(problem, torch.stack([each.phase for each in outputs]).mean(0))
        errors_rad = torch.stack([each.errors for each in outputs]).mean(0) * model.level(problem).error_scale
        estimates += [
            replace(estimate_of(phase_rad), phase_errors=error_rad)
            for phase_rad, error_rad in zip(phases_rad, errors_rad.cpu().numpy(), strict=True)
        ]
    return estimates


def _unrolled_v1(model: Model, problem: Problem, observation: Observation, best: bool) -> Iterator[Estimate]:
    for index, phase_rad in enumerate(model.calibrated(problem, model.network(problem, observation).phase)):
        frame = observation.frame(index)
        polished_rad = polished(problem, frame, phase_rad).clamp(0, problem.modulation.phase_range_rad)
        yield estimate_of((polished_rad + solved_phase(problem, frame)) / 2 if best else polished_rad)


def _batches(measurements: Sequence[DefocusMeasurement]) -> Iterator[tuple[Problem, Observation]]:
    for _, alike in groupby(measurements, lambda measurement: measurement.conditions):
        (problem, *_), observations = zip(*(measurement.prepared() for measurement in alike), strict=True)
        yield problem, Observation.joined(observations)
