"""A trained model: one safetensors file with weights, architecture, polynomials and range of validity."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from labapp_recon.defocus.interface import Estimate
from labapp_recon.defocus.networks.architecture import Architecture
from labapp_recon.defocus.poisson_tv import polished
from labapp_recon.defocus.problem import Observation, Problem, compute_device
from labapp_recon.defocus.validity import SETUP_PARAMETERS, out_of_range
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.polynomial import Polynomial
from labapp_recon.tensor_file import read_tensor_file, write_tensor_file
from labapp_recon.training.checkpoint import TrainingState

_KIND = "model"


class LevelFit(BaseModel):
    """The polynomial for one light level, and the scores that it gives on the validation objects."""

    photons: float = Field(gt=0)
    polynomial: Polynomial
    validation_pcc: float
    validation_psnr_db: float


class ModelCard(BaseModel):
    architecture: Architecture
    geometry: Geometry
    modulation: Modulation
    levels: list[LevelFit] = Field(min_length=1)
    valid_ranges: dict[str, tuple[float, float]]
    history: list[TrainingState]  # the runs that shaped the weights, oldest first


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: nn.Module

    def __call__(self, problem: Problem, observation: Observation, /) -> Estimate:
        level = min(self.card.levels, key=lambda fit: abs(math.log(fit.photons / problem.conditions.photons)))
        phase_rad = level.polynomial(raw_output(self.network, problem, observation))
        if self.card.architecture.method == "unrolled":
            phase_rad = polished(problem, observation, phase_rad)
        return Estimate(phase_rad.clamp_(0, problem.modulation.phase_range_rad))

    def out_of_range(self, geometry: Geometry, modulation: Modulation, photons: float) -> list[str]:
        trained = self.card.geometry, self.card.modulation
        return out_of_range(trained, self.card.valid_ranges, (geometry, modulation), photons)

    def save(self, path: Path) -> None:
        write_tensor_file(path, _KIND, self.card, stored_weights(self.network))


@torch.no_grad()
def raw_output(network: nn.Module, problem: Problem, observation: Observation) -> Tensor:
    estimates: list[Tensor] = network.eval()(problem, observation)
    return estimates[-1]


def stored_weights(network: nn.Module) -> dict[str, Tensor]:
    """Kernels in float16, which halves the file."""
    return {name: value.half() if value.ndim == 4 else value for name, value in network.state_dict().items()}


def shipped_path(method: str) -> Path:
    return Path(__file__).parents[1] / "weights" / f"{method}.safetensors"


def load_model(path: Path) -> Model:
    card, tensors = read_tensor_file(path, _KIND, ModelCard)
    network = card.architecture.build(compute_device())
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise LabError(f"{path} is damaged: its weights do not fit its architecture.") from error
    if (
        not all(tensor.isfinite().all() for tensor in tensors.values())
        or not SETUP_PARAMETERS.keys() <= card.valid_ranges.keys()
    ):
        raise LabError(
            f"{path} is damaged: it holds weights that are not numbers, or lacks its valid ranges."
        )
    return Model(card, network.eval())
