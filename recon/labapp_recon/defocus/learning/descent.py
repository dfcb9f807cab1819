"""Gradient descent on a network, with its validation curve."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from labapp_recon.defocus.learning.examples import Batch, Examples, central_level
from labapp_recon.defocus.learning.losses import Loss, interval_loss, mse, npcc
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.learning.snapshot import Snapshot, Watch
from labapp_recon.defocus.networks.output import Output
from labapp_recon.defocus.networks.schedule import Schedule
from labapp_recon.defocus.networks.unrolled import Unrolled
from labapp_recon.progress import Progress
from labapp_recon.training.checkpoint import Checkpoint, TrainingState, ValidationPoint
from labapp_recon.training.loop import run_training
from labapp_recon.training.optimiser import Optimiser

_CURVE_POINTS = 25
_CURVE_OBJECTS = 20
_BATCHES_BEFORE_FREEZING = 1000
_INTERVAL_WEIGHT = 0.15


def optimise(
    network: nn.Module,
    examples: Examples,
    loss: Loss,
    state: TrainingState[Recipe],
    checkpoint: Path,
    progress: Progress,
    watch: Watch | None,
) -> None:
    recipe = state.recipe
    steps = recipe.steps or 0
    optimiser = Optimiser(network, recipe.learning_rate or 0.0, steps)
    warm_up_steps = recipe.warm_up * steps if recipe.uses_vgg else 0
    losses: list[float] = []

    def learn(step: int) -> float:
        step_loss = mse if step < warm_up_steps else loss
        _set_training(network, mixes_levels=len(examples.levels) > 1)
        batch = examples.draw(step, recipe.batch_size, recipe.seed)
        value = training_loss(network, batch, step_loss, np.random.default_rng([recipe.seed, step, 4]))
        optimiser.descend(value, step)
        losses.append(value.item())
        if value.isfinite() and (steps - step - 1) % max(steps // _CURVE_POINTS, 20) == 0:
            state.curve.append(_validate(network, examples, step_loss, step + 1, float(np.mean(losses))))
            losses.clear()
            if watch:
                watch(snapshot(network, examples, state))
        return value.item()

    run_training(Checkpoint(checkpoint, state, network, optimiser.parts), learn, steps, progress)


def training_loss(network: nn.Module, batch: Batch, loss: Loss, rng: np.random.Generator) -> Tensor:
    options = {"schedule": Schedule.drawn(batch.problem, rng)} if isinstance(network, Unrolled) else {}
    output = network(batch.problem, batch.observation, **options)
    value = loss(*_normalised(output, batch))
    if output.errors is None:
        return value
    return value + _INTERVAL_WEIGHT * interval_loss(output.errors, output.phase - batch.phase_rad)


def _set_training(network: nn.Module, mixes_levels: bool) -> None:
    """A batch holds one light level, so its statistics would tell the network what a lone frame cannot."""
    for module in network.train().modules():
        if isinstance(module, nn.BatchNorm2d) and mixes_levels:
            module.train(int(module.num_batches_tracked or 0) < _BATCHES_BEFORE_FREEZING)


@torch.no_grad()
def snapshot(network: nn.Module, examples: Examples, state: TrainingState[Recipe]) -> Snapshot:
    batch = next(examples.validation(central_level(examples), 1))
    estimate = network.eval()(batch.problem, batch.observation).phase
    pictures = (phase_rad[0].cpu().numpy() for phase_rad in (estimate, batch.phase_rad))
    return Snapshot([point.model_dump() for point in state.curve], *pictures)


def _normalised(output: Output, batch: Batch) -> tuple[list[Tensor], Tensor]:
    middle_rad = batch.problem.modulation.phase_range_rad / 2
    return [estimate / middle_rad - 1 for estimate in output.stages], batch.phase_rad / middle_rad - 1


@torch.no_grad()
def _validate(
    network: nn.Module, examples: Examples, loss: Loss, step: int, mean_loss: float
) -> ValidationPoint:
    pairs = [
        _normalised(network.eval()(batch.problem, batch.observation), batch)
        for batch in examples.validation(central_level(examples), _CURVE_OBJECTS)
    ]
    return ValidationPoint(
        step=step,
        training_loss=mean_loss,
        validation_loss=float(np.mean([loss(*pair).item() for pair in pairs])),
        validation_pcc=float(np.mean([-npcc(*pair).item() for pair in pairs])),
    )
