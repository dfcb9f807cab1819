"""From examples and a recipe to a finished model."""

import copy
from dataclasses import replace
from pathlib import Path

import torch

from labapp_recon.defocus.learning.assessment import fit_levels, measure_ranges
from labapp_recon.defocus.learning.examples import Examples
from labapp_recon.defocus.learning.losses import loss_of
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.learning.snapshot import Watch
from labapp_recon.defocus.model import Model, ModelCard, stored_weights
from labapp_recon.defocus.networks.architecture import Architecture
from labapp_recon.defocus.problem import compute_device
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.training.checkpoint import TrainingState
from labapp_recon.training.loop import optimise, snapshot


def completed(recipe: Recipe, examples: Examples, fine_tuning: bool = False) -> Recipe:
    """With the steps and learning rate that were left open."""
    usual_steps = min(max(20 * examples.training_count // recipe.batch_size, 100), 6000)
    return replace(
        recipe,
        steps=usual_steps if recipe.steps is None else recipe.steps,
        learning_rate=recipe.learning_rate or (3e-4 if fine_tuning else 2e-3),
    )


def train_network(
    examples: Examples,
    recipe: Recipe,
    *,
    start: Model | None = None,
    checkpoint: Path | None = None,
    vgg_weights: Path | None = None,
    progress: Progress = silent,
    watch: Watch | None = None,
) -> tuple[torch.nn.Module, TrainingState]:
    """The network, with its weights rounded as a model file stores them."""
    if start is None and recipe.steps == 0:
        raise LabError("With no training steps, name a model to start from: only its polynomial is refitted.")
    if start is None:
        with torch.random.fork_rng():
            torch.manual_seed(recipe.seed)
            network = Architecture.default(recipe.method, recipe.end_to_end).build(compute_device())
    elif (start.card.architecture.method, start.card.architecture.end_to_end) != (
        recipe.method,
        recipe.end_to_end,
    ):
        raise LabError(
            f"The model to start from is {start.card.architecture}; ask for the same method and input."
        )
    else:
        network = copy.deepcopy(start.network)
    recipe = completed(recipe, examples, fine_tuning=start is not None)
    state = TrainingState(recipe=recipe, examples=examples.description)
    if recipe.steps:
        state = optimise(
            network,
            examples,
            loss_of(recipe, compute_device(), vgg_weights),
            state,
            checkpoint,
            progress,
            watch,
        )
    network.load_state_dict(stored_weights(network))
    if watch:
        watch(snapshot(network, examples, state))
    return network.eval(), state


def finish_model(
    network: torch.nn.Module,
    state: TrainingState,
    examples: Examples,
    start: Model | None,
    progress: Progress,
) -> Model:
    recipe = state.recipe
    levels = fit_levels(network, examples, recipe.polynomial_degree, progress)
    card = ModelCard(
        architecture=start.card.architecture
        if start
        else Architecture.default(recipe.method, recipe.end_to_end),
        geometry=examples.geometry,
        modulation=examples.modulation,
        levels=levels,
        valid_ranges=measure_ranges(network, examples, levels, progress),
        history=[*(start.card.history if start else []), state],
    )
    return Model(card, network)
