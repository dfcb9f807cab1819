"""A trained generator: one safetensors file with its weights and the statistics of its errors."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import nn

from labapp_recon.errors import LabError
from labapp_recon.polynomial import Polynomial
from labapp_recon.ptychography.generators.dcgan import Dcgan
from labapp_recon.ptychography.generators.progressive import ProgressiveGan
from labapp_recon.ptychography.generators.recipe import DEEP_METHODS, Blueprint, GeneratorRecipe
from labapp_recon.ptychography.generators.vae import Decoder
from labapp_recon.tensor_file import read_tensor_file, write_tensor_file

KIND = "generator"
_STATISTICS = ("colours", "fidelity", "residual_power")
_NETWORKS = {"vae": Decoder, "dcgan": Dcgan, "progressive-gan": ProgressiveGan}

Floats = NDArray[np.float32]


class GeneratorCard(BaseModel):
    blueprint: Blueprint
    recipe: GeneratorRecipe
    images: str  # what it learned from
    datasets: list[str] = []  # identifiers of the datasets that it or its polynomials learned from
    seen_objects: list[int] = []  # fingerprints
    validation_psnr_db: float  # of its closest fits to images that it has not seen
    polynomials: dict[str, Polynomial] = {}  # by method


@dataclass(frozen=True, eq=False)
class Generator:
    """An image is modelled as its closest G(z), filtered by `fidelity`, plus a stationary Gaussian residual.

    The rows of `colours` are the principal colours. `fidelity` and `residual_power`, the variance, are
    given for each at each frequency of a unitary `rfft2`. Fidelity is low for invented detail.
    """

    card: GeneratorCard
    network: nn.Module
    colours: Floats
    fidelity: Floats
    residual_power: Floats

    methods = DEEP_METHODS

    def refusal(self, measurement: Any) -> str:
        drawn, wanted = (
            f"{shape.side_px} x {shape.side_px} {'grey' if shape.channels == 1 else 'colour'}"
            for shape in (self.card.blueprint, measurement.scan)
        )
        return "" if drawn == wanted else f"it draws {drawn} images, but these are {wanted}"

    @property
    def seen_objects(self) -> list[int]:
        return self.card.seen_objects

    def learned_from(self, dataset_identifier: str) -> bool:
        return dataset_identifier in self.card.datasets

    def with_adjoint(self, latents: NDArray[np.floating]) -> tuple[Floats, Callable[[Floats], Floats]]:
        """G(z) as (colours, rows, columns), and what turns a gradient in the image into one in z."""
        variable = torch.tensor(latents, dtype=torch.float32, requires_grad=True)
        image = self.network(variable[None])[0]

        def adjoint(gradient: Floats) -> Floats:
            # As a scalar, because torch imports SymPy to check the shape of a gradient that it is handed.
            return torch.autograd.grad((image * torch.from_numpy(gradient)).sum(), variable)[0].numpy()

        return np.ascontiguousarray(image.detach().numpy()), adjoint

    def save(self, path: Path) -> None:
        weights = self.network.state_dict()
        tensors = {name: value.half() if value.ndim > 1 else value for name, value in weights.items()}
        tensors |= {name: torch.from_numpy(getattr(self, name)) for name in _STATISTICS}
        write_tensor_file(path, KIND, self.card, tensors)


def for_inference(network: nn.Module) -> nn.Module:
    """On the CPU, where one small image at a time is quickest."""
    return network.cpu().eval().requires_grad_(False)


def load_generator(path: Path) -> Generator:
    card, tensors = read_tensor_file(path, KIND, GeneratorCard)
    blueprint = card.blueprint
    network = _NETWORKS[blueprint.kind](blueprint)
    network.to(memory_format=torch.channels_last)
    finite = all(tensor.isfinite().all() for tensor in tensors.values())
    damaged = LabError(f"{path} is damaged: its weights are not numbers, or do not fit its blueprint.")
    try:
        colours, fidelity, power = (tensors.pop(name).float().numpy() for name in _STATISTICS)
        network.load_state_dict(tensors)
    except (RuntimeError, KeyError) as error:
        raise damaged from error
    channels, side_px = blueprint.channels, blueprint.side_px
    fitting = colours.shape == (channels, channels) and fidelity.shape == power.shape == (
        channels,
        side_px,
        side_px // 2 + 1,
    )
    if not (finite and fitting and power.min() > 0):
        raise damaged
    return Generator(card, for_inference(network), colours, fidelity, power)
