"""Trains a generator on images, then measures what it cannot draw."""

import zlib
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage
from torch import Tensor, nn

from labapp_recon.metrics import psnr_db
from labapp_recon.precision import compute_device
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.generators.augment import varied
from labapp_recon.ptychography.generators.dcgan import DcganLearner
from labapp_recon.ptychography.generators.generator import Floats, Generator, GeneratorCard, for_inference
from labapp_recon.ptychography.generators.progressive import ProgressiveLearner
from labapp_recon.ptychography.generators.recipe import Blueprint, GeneratorRecipe
from labapp_recon.ptychography.generators.vae import VaeLearner
from labapp_recon.training.checkpoint import Checkpoint, TrainingState, images_name
from labapp_recon.training.loop import run_training

_LEARNERS: dict[str, type[VaeLearner | DcganLearner | ProgressiveLearner]] = {
    "vae": VaeLearner,
    "dcgan": DcganLearner,
    "progressive-gan": ProgressiveLearner,
}
_ASSESSED_IMAGES, _ASSESSING_STEPS = 48, 120
_MOST_RESIDENT_BYTES = 2**29  # of images kept on a GPU, which may be a small one
_LEAST_POWER = 1e-7  # a tenth of the variance that 8 bits leave

Images = NDArray[np.uint8]  # (images, colours, rows, columns)


def learn_generator(
    training: Images,
    validation: Images,
    recipe: GeneratorRecipe,
    description: str,
    checkpoint: Path,
    progress: Progress = silent,
) -> Generator:
    """Carries on from `checkpoint` if that file exists, and keeps it up to date."""
    blueprint = recipe.blueprint(training.shape[-1], training.shape[1])
    steps = recipe.steps_for(len(training))
    state = TrainingState[GeneratorRecipe](
        recipe=recipe, examples=images_name(zlib.crc32(np.ascontiguousarray(training).data))
    )
    device = compute_device()
    images = torch.from_numpy(training).to(device if training.nbytes <= _MOST_RESIDENT_BYTES else "cpu")

    def learn(step: int) -> float:
        torch.manual_seed(recipe.seed * 2**24 + step)
        batch = images[torch.randint(len(images), (recipe.batch,), device=images.device)].to(device) / 255
        return learner.learn(varied(batch) if recipe.augment else batch, step)

    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        learner = _LEARNERS[recipe.kind](blueprint, recipe.rate, steps, device)
        run_training(Checkpoint(checkpoint, state, learner, learner.optimisers), learn, steps, progress)
    network = learner.generator.eval().requires_grad_(False)
    truth = np.asarray(validation[:_ASSESSED_IMAGES] / 255, np.float32)
    closest = _closest(network, blueprint, torch.from_numpy(truth).to(device), progress)
    score_db = float(np.mean([psnr_db(*pair, 1.0) for pair in zip(closest, truth, strict=True)]))
    card = GeneratorCard(blueprint=blueprint, recipe=recipe, images=description, validation_psnr_db=score_db)
    return Generator(card, for_inference(network), *_statistics(truth, closest))


def _closest(network: nn.Module, blueprint: Blueprint, images: Tensor, progress: Progress) -> Floats:
    """The most probable G(z) for each image, with a residual of unknown size."""
    latents = torch.zeros(len(images), blueprint.latents, device=images.device, requires_grad=True)
    optimiser = torch.optim.Adam([latents], betas=(0.8, 0.95))
    for step in range(_ASSESSING_STEPS):
        progress("Validating", step + 1, _ASSESSING_STEPS)
        optimiser.param_groups[0]["lr"] = 0.3 * (1 - step / _ASSESSING_STEPS)
        error = (network(latents) - images).square().mean((1, 2, 3)) + _LEAST_POWER
        optimiser.zero_grad()
        (blueprint.side_px**2 / 4 * error.log().sum() + latents.square().sum()).backward()
        optimiser.step()
    return np.asarray(network(latents).detach().cpu().numpy())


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
