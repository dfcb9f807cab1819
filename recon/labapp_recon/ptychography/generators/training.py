"""Trains a generator on images, then measures what it cannot draw."""

import time
import zlib
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import fft, ndimage
from torch import Tensor, nn

from labapp_recon.defocus.problem import compute_device
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.metrics import psnr_db
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.generators.adversarial import AdversarialLearner
from labapp_recon.ptychography.generators.dcgan import DcganLearner
from labapp_recon.ptychography.generators.generator import Floats, Generator, GeneratorCard, for_inference
from labapp_recon.ptychography.generators.progressive import ProgressiveLearner
from labapp_recon.ptychography.generators.recipe import Blueprint, GeneratorRecipe
from labapp_recon.ptychography.generators.vae import VaeLearner
from labapp_recon.tensor_file import read_tensor_file, write_tensor_file

_LEARNERS: dict[str, type[VaeLearner | DcganLearner | ProgressiveLearner]] = {
    "vae": VaeLearner,
    "dcgan": DcganLearner,
    "progressive-gan": ProgressiveLearner,
}
_CHECKPOINT = "generator checkpoint"
_CHECKPOINT_INTERVAL_S = 60.0
_ASSESSED_IMAGES, _ASSESSING_STEPS = 48, 120
_LEAST_POWER = 1e-7  # a tenth of the variance that 8 bits leave

Images = NDArray[np.uint8]  # (images, colours, rows, columns)


class _Run(BaseModel):
    recipe: GeneratorRecipe
    images_crc32: int
    steps_done: int = 0


def learn_generator(
    training: Images,
    validation: Images,
    recipe: GeneratorRecipe,
    description: str,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Generator:
    """Carries on from the weights in `checkpoint` if that file exists, and keeps it up to date."""
    blueprint = recipe.blueprint(training.shape[-1], training.shape[1])
    steps = recipe.steps_for(len(training))
    run = _Run(recipe=recipe, images_crc32=zlib.crc32(np.ascontiguousarray(training).data))
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        learner = _LEARNERS[recipe.kind](blueprint, recipe.rate, steps, compute_device())
        if checkpoint and checkpoint.exists():
            run = _restore(checkpoint, run, learner)
        _learn(learner, torch.from_numpy(training), run, steps, checkpoint, progress)
    network = for_inference(learner.generator)
    truth = np.asarray(validation[:_ASSESSED_IMAGES] / 255, np.float32)
    closest = _closest(network, blueprint, torch.from_numpy(truth), progress)
    score_db = float(np.mean([psnr_db(*pair, 1.0) for pair in zip(closest, truth, strict=True)]))
    card = GeneratorCard(blueprint=blueprint, recipe=recipe, images=description, validation_psnr_db=score_db)
    return Generator(card, network, *_statistics(truth, closest))


def _learn(
    learner: VaeLearner | AdversarialLearner,
    images: Tensor,
    run: _Run,
    steps: int,
    checkpoint: Path | None,
    progress: Progress,
) -> None:
    def save() -> None:
        if checkpoint:
            scratch = checkpoint.with_name(checkpoint.name + ".partial")
            write_tensor_file(scratch, _CHECKPOINT, run, learner.state_dict())
            scratch.replace(checkpoint)

    saved_s = time.monotonic()
    for step in range(run.steps_done, steps):
        try:
            progress("Training", step, steps)
        except CancelledError:
            save()
            raise
        torch.manual_seed(run.recipe.seed * 2**24 + step)
        batch = images[torch.randint(len(images), (run.recipe.batch,))].to(compute_device()) / 255
        if not np.isfinite(learner.learn(batch, step)):
            raise LabError(f"Training diverged at step {step}. Try a lower learning rate.")
        run.steps_done = step + 1
        if run.steps_done == steps or time.monotonic() - saved_s > _CHECKPOINT_INTERVAL_S:
            save()
            saved_s = time.monotonic()
    progress("Training", steps, steps)


def _restore(checkpoint: Path, wanted: _Run, learner: nn.Module) -> _Run:
    run, weights = read_tensor_file(checkpoint, _CHECKPOINT, _Run)
    if (run.recipe, run.images_crc32) != (wanted.recipe, wanted.images_crc32):
        raise LabError(
            f"{checkpoint} belongs to a run with other settings or images. Repeat that run's command, "
            f"or delete the checkpoint to start again. It holds {run.recipe}."
        )
    learner.load_state_dict(weights)
    return run


def _closest(network: nn.Module, blueprint: Blueprint, images: Tensor, progress: Progress) -> Floats:
    """The most probable G(z) for each image, with a residual of unknown size."""
    latents = torch.zeros(len(images), blueprint.latents, requires_grad=True)
    optimiser = torch.optim.Adam([latents], betas=(0.8, 0.95))
    for step in range(_ASSESSING_STEPS):
        progress("Validating", step + 1, _ASSESSING_STEPS)
        optimiser.param_groups[0]["lr"] = 0.3 * (1 - step / _ASSESSING_STEPS)
        error = (network(latents) - images).square().mean((1, 2, 3)) + _LEAST_POWER
        optimiser.zero_grad()
        (blueprint.side_px**2 / 4 * error.log().sum() + latents.square().sum()).backward()
        optimiser.step()
    return np.asarray(network(latents).detach().numpy())


def _statistics(truth: Floats, closest: Floats) -> tuple[Floats, Floats, Floats]:
    """A `Generator`'s colours, fidelity and residual power."""
    colours = np.linalg.eigh(np.einsum("icyx,idyx->cd", truth - closest, truth - closest))[1].T
    true, drawn = (
        fft.fft2(np.einsum("dc,icyx->idyx", colours, each), norm="ortho") for each in (truth, closest)
    )

    def typical(values: Floats) -> Floats:
        """Over the images and over neighbouring frequencies."""
        return np.asarray(ndimage.uniform_filter(values.mean(0), (1, 3, 3), mode="wrap"), np.float32)

    fidelity = (typical((true * drawn.conj()).real) / (typical(np.abs(drawn) ** 2) + _LEAST_POWER)).clip(0, 1)
    power = typical(np.abs(true - fidelity * drawn) ** 2).clip(_LEAST_POWER)
    half = np.s_[..., : truth.shape[-1] // 2 + 1]
    return np.ascontiguousarray(colours), fidelity[half].astype(np.float32), power[half].copy()
