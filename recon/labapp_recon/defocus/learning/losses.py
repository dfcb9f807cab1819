"""Losses between estimates and the truth, all (batch, rows, columns) and scaled to [-1, 1]."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.networks.vgg import vgg_features
from labapp_recon.precision import mixed_precision

Loss = Callable[[list[Tensor], Tensor], Tensor]

_EARLY_STAGES_SHARE = 0.15
INTERVAL_SHARE, INTERVAL_SIGMAS = 0.9, 1.645


def mse(estimates: list[Tensor], truth: Tensor) -> Tensor:
    return functional.mse_loss(estimates[-1], truth)


def npcc(estimates: list[Tensor], truth: Tensor) -> Tensor:
    """The negative Pearson correlation coefficient, averaged over images."""
    estimate, truth = (
        images.flatten(1) - images.flatten(1).mean(1, keepdim=True) for images in (estimates[-1], truth)
    )
    return -functional.cosine_similarity(estimate, truth).mean()


def staged_log_mse(estimates: list[Tensor], truth: Tensor) -> Tensor:
    """Log MSE weighs all light levels alike. Every stage counts, and the last most."""
    errors = torch.stack(
        [((estimate - truth).square().mean((1, 2)) + 3e-5).log().mean() for estimate in estimates]
    )
    return errors[-1].lerp(errors.mean(), _EARLY_STAGES_SHARE)


def interval_loss(errors: Tensor, misses: Tensor) -> Tensor:
    """Least when 1.645 `errors` bound 90 % of the `misses`: the pinball loss, weighing all pictures alike."""
    # Weighing by the misses instead would favour the lucky pictures, and make the bars too narrow.
    excess = (misses.detach().abs() - INTERVAL_SIGMAS * errors) / errors.detach().mean((1, 2), keepdim=True)
    return (excess.relu() - (1 - INTERVAL_SHARE) * excess).mean()


def feature_distance(features: nn.Module, estimate: Tensor, truth: Tensor) -> Tensor:
    """The mean squared difference between two batches' VGG feature maps."""
    with mixed_precision(truth.device):
        difference = features(estimate[:, None]) - features(truth[:, None])
    return (difference * difference).mean(dtype=torch.float32)  # type: ignore[no-any-return]


def loss_of(recipe: Recipe, device: torch.device, vgg_weights: Path | None = None) -> Loss:
    if recipe.method == "unrolled":
        return staged_log_mse
    if not recipe.uses_vgg:
        return {"mse": mse, "npcc": npcc}[recipe.loss]
    features = vgg_features(recipe.vgg, recipe.loss, vgg_weights).to(device)

    def feature_loss(estimates: list[Tensor], truth: Tensor) -> Tensor:
        distance = feature_distance(features, estimates[-1], truth)
        return (
            distance
            if recipe.feature_weight is None
            else mse(estimates, truth) + recipe.feature_weight * distance
        )

    return feature_loss
