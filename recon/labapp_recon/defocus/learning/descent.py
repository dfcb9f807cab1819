"""Gradient descent on a network, with its validation curve."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from labapp_recon.defocus.learning.examples import Batch, Examples, central_level
from labapp_recon.defocus.learning.losses import Loss, mse, npcc
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.learning.snapshot import Snapshot, Watch
from labapp_recon.progress import Progress
from labapp_recon.training.checkpoint import Checkpoint, TrainingState, ValidationPoint
from labapp_recon.training.loop import run_training
from labapp_recon.training.optimiser import Optimiser

_CURVE_POINTS = 25
_CURVE_OBJECTS = 20
_BATCHES_BEFORE_FREEZING = 1000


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
        value = step_loss(*_normalised(network, examples.draw(step, recipe.batch_size, recipe.seed)))
        optimiser.descend(value, step)
        losses.append(value.item())
        if value.isfinite() and (steps - step - 1) % max(steps // _CURVE_POINTS, 20) == 0:
            state.curve.append(_validate(network, examples, step_loss, step + 1, float(np.mean(losses))))
            losses.clear()
            if watch:
                watch(snapshot(network, examples, state))
        return value.item()

    run_training(Checkpoint(checkpoint, state, network, optimiser.parts), learn, steps, progress)


def _set_training(network: nn.Module, mixes_levels: bool) -> None:
    """A batch holds one light level, so its statistics would tell the network what a lone frame cannot."""
    for module in network.train().modules():
        if isinstance(module, nn.BatchNorm2d) and mixes_levels:
            module.train(int(module.num_batches_tracked or 0) < _BATCHES_BEFORE_FREEZING)


@torch.no_grad()
def snapshot(network: nn.Module, examples: Examples, state: TrainingState[Recipe]) -> Snapshot:
    batch = next(examples.validation(central_level(examples), 1))
    estimate = network.eval()(batch.problem, batch.observation)[-1]
    pictures = (phase_rad[0].cpu().numpy() for phase_rad in (estimate, batch.phase_rad))
    return Snapshot([point.model_dump() for point in state.curve], *pictures)


def _normalised(network: nn.Module, batch: Batch) -> tuple[list[Tensor], Tensor]:
    middle_rad = batch.problem.modulation.phase_range_rad / 2
    estimates = network(batch.problem, batch.observation)
    return [estimate / middle_rad - 1 for estimate in estimates], batch.phase_rad / middle_rad - 1


@torch.no_grad()
def _validate(
    network: nn.Module, examples: Examples, loss: Loss, step: int, training_loss: float
) -> ValidationPoint:
    pairs = [
        _normalised(network.eval(), batch)
        for batch in examples.validation(central_level(examples), _CURVE_OBJECTS)
    ]
    return ValidationPoint(
        step=step,
        training_loss=training_loss,
        validation_loss=float(np.mean([loss(*pair).item() for pair in pairs])),
        validation_pcc=float(np.mean([-npcc(*pair).item() for pair in pairs])),
    )
