"""From examples and a recipe to a finished model."""

import copy
import zlib
from dataclasses import replace
from pathlib import Path

import torch

from labapp_recon.defocus.learning.assessment import fit_levels, measure_ranges
from labapp_recon.defocus.learning.descent import optimise, snapshot
from labapp_recon.defocus.learning.examples import Examples
from labapp_recon.defocus.learning.losses import loss_of
from labapp_recon.defocus.learning.reach import measure_reach
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.learning.snapshot import Watch
from labapp_recon.defocus.model import Model, ModelCard, stored_weights
from labapp_recon.defocus.networks.architecture import Architecture
from labapp_recon.errors import LabError
from labapp_recon.precision import compute_device
from labapp_recon.progress import Progress, silent
from labapp_recon.tensor_file import tensors_crc32
from labapp_recon.training.checkpoint import TrainingState, network_shapes


def planned_run(
    examples: Examples, recipe: Recipe, start: Model | None = None, vgg_weights: Path | None = None
) -> TrainingState[Recipe]:
    """The job before its first step, with the steps and learning rate that were left open."""
    usual_steps = min(max(20 * examples.training_count // recipe.batch_size, 100), 6000)
    recipe = replace(
        recipe,
        steps=usual_steps if recipe.steps is None else recipe.steps,
        learning_rate=recipe.learning_rate or (3e-4 if start else 2e-3),
    )
    inputs = {
        "the objects or the calibration": examples.content_crc32,
        "the model to start from": tensors_crc32(start.network.state_dict()) if start else None,
        "the VGG weights": zlib.crc32(vgg_weights.read_bytes()) if vgg_weights and recipe.uses_vgg else None,
    }
    return TrainingState[Recipe](recipe=recipe, examples=examples.description, inputs=inputs)


def train_model(
    examples: Examples,
    recipe: Recipe,
    checkpoint: Path,
    *,
    start: Model | None = None,
    vgg_weights: Path | None = None,
    progress: Progress = silent,
    watch: Watch | None = None,
) -> Model:
    """Trains, rounds the weights as a model file stores them, and fits polynomials and valid ranges."""
    if start is None and recipe.steps == 0:
        raise LabError("With no training steps, name a model to start from: only its polynomial is refitted.")
    architecture = (
        start.card.architecture if start else Architecture.default(recipe.method, recipe.end_to_end)
    )
    if (architecture.method, architecture.end_to_end) != (recipe.method, recipe.end_to_end):
        raise LabError(f"The model to start from is {architecture}; ask for the same method and input.")
    begun_as = Architecture.of_unrolled_v1(network_shapes(checkpoint)) if recipe.steps != 0 else None
    architecture = begun_as or architecture
    if examples.any_bench and not architecture.preconditioned:
        raise LabError("Only unrolled can be trained for any bench, and not from a model of version 1.")
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        network = (
            copy.deepcopy(start.network) if start and not begun_as else architecture.build(compute_device())
        )
    state = planned_run(examples, recipe, start, vgg_weights)
    recipe = state.recipe
    if recipe.steps:
        optimise(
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
    levels = fit_levels(network.eval(), examples, recipe.polynomial_degree, progress)
    valid_ranges, dim_ranges = (
        measure_reach(network, examples, progress)
        if examples.any_bench
        else (measure_ranges(network, examples, levels, progress), {})
    )
    card = ModelCard(
        architecture=architecture,
        geometry=examples.geometry,
        modulation=examples.modulation,
        levels=levels,
        valid_ranges=valid_ranges,
        dim_ranges=dim_ranges,
        any_bench=examples.any_bench,
        history=[*(start.card.history if start else []), state],
        seen_objects=sorted({*(start.seen_objects if start else ()), *examples.seen_objects}),
    )
    return Model(card, network)
