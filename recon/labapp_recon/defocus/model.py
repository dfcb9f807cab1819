"""A trained model: one safetensors file with weights, architecture, polynomials and range of validity."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.defocus.networks.architecture import Architecture
from labapp_recon.defocus.networks.output import Output
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.defocus.validity import (
    ANY_BENCH_PARAMETERS,
    DIM_PHOTONS,
    LIGHT,
    SETUP_PARAMETERS,
    Ranges,
    other_object,
    out_of_range,
)
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.polynomial import Polynomial
from labapp_recon.precision import compute_device
from labapp_recon.tensor_file import read_tensor_file, write_tensor_file
from labapp_recon.training.checkpoint import TrainingState

_KIND = "model"


class LevelFit(BaseModel):
    """The polynomial for one light level, and the scores that it gives on the validation objects."""

    photons: float = Field(gt=0)
    polynomial: Polynomial
    validation_pcc: float
    validation_psnr_db: float
    error_scale: float = Field(1.0, gt=0, allow_inf_nan=False)  # multiplies the network's error bars


class ModelCard(BaseModel):
    architecture: Architecture
    geometry: Geometry
    modulation: Modulation
    levels: list[LevelFit] = Field(min_length=1)
    valid_ranges: Ranges
    dim_ranges: Ranges = {}  # wider ones, which replace those in dim light
    history: list[TrainingState[Recipe]]  # the runs that shaped the weights, oldest first
    seen_objects: list[int] = []  # fingerprints
    any_bench: bool = False  # then `geometry` is only where `levels` were measured


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: nn.Module

    @property
    def methods(self) -> tuple[str, ...]:
        return (self.card.architecture.method,)

    def refusal(self, measurement: DefocusMeasurement) -> str:
        trained = self.card.geometry, self.card.modulation
        actual = measurement.geometry, measurement.modulation
        other = [] if self.card.any_bench else other_object(trained, actual)
        photons = measurement.conditions.photons
        ranges = self.card.valid_ranges | (self.card.dim_ranges if photons <= DIM_PHOTONS else {})
        return "; ".join(other or out_of_range(ranges, actual, photons))

    def level(self, problem: Problem) -> LevelFit:
        return min(self.card.levels, key=lambda fit: abs(math.log(fit.photons / problem.conditions.photons)))

    def calibrated(self, problem: Problem, raw: Tensor) -> Tensor:
        """The phase. A polynomial holds for one bench, so a model for any has none to apply."""
        phase_rad = raw if self.card.any_bench else self.level(problem).polynomial(raw)
        return phase_rad.clamp(0, problem.modulation.phase_range_rad)

    @property
    def seen_objects(self) -> list[int]:
        return self.card.seen_objects

    def learned_from(self, dataset_identifier: str) -> bool:
        return any(dataset_identifier in run.examples for run in self.card.history)

    def save(self, path: Path) -> None:
        write_tensor_file(path, _KIND, self.card, stored_weights(self.network))


@torch.no_grad()
def raw_output(network: nn.Module, problem: Problem, observation: Observation) -> Tensor:
    output: Output = network.eval()(problem, observation)
    return output.phase


def stored_weights(network: nn.Module) -> dict[str, Tensor]:
    """Kernels in float16, which halves the file."""
    return {name: value.half() if value.ndim == 4 else value for name, value in network.state_dict().items()}


def load_model(path: Path) -> Model:
    card, tensors = read_tensor_file(path, _KIND, ModelCard)
    network = card.architecture.build(compute_device())
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise LabError(f"{path} is damaged: its weights do not fit its architecture.") from error
    parameters = ANY_BENCH_PARAMETERS if card.any_bench else SETUP_PARAMETERS
    has_ranges = card.dim_ranges.keys() <= card.valid_ranges.keys() == {*parameters, LIGHT}
    if not (has_ranges and all(tensor.isfinite().all() for tensor in tensors.values())):
        raise LabError(
            f"{path} is damaged: it holds weights that are not numbers, or lacks its valid ranges."
        )
    return Model(card, network.eval())
