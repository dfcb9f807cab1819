"""A trained model: one safetensors file with weights, architecture, polynomials and range of validity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.measurement import DefocusMeasurement, estimate_of
from labapp_recon.defocus.networks.architecture import Architecture
from labapp_recon.defocus.poisson_tv import polished
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.defocus.validity import SETUP_PARAMETERS, out_of_range
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.measurement import Estimate
from labapp_recon.modulation import Modulation
from labapp_recon.polynomial import Polynomial
from labapp_recon.precision import compute_device
from labapp_recon.tensor_file import read_tensor_file, write_tensor_file
from labapp_recon.training.checkpoint import TrainingState

_KIND = "model"
_SINGLE_PASS_TOLERANCE = 2.0  # such a network never compares its picture with the frame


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
    history: list[TrainingState[Recipe]]  # the runs that shaped the weights, oldest first
    seen_objects: list[int] = []  # fingerprints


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
        return "; ".join(
            out_of_range(trained, self.card.valid_ranges, actual, measurement.conditions.photons)
        )

    @property
    def seen_objects(self) -> list[int]:
        return self.card.seen_objects

    def learned_from(self, dataset_identifier: str) -> bool:
        return any(dataset_identifier in run.examples for run in self.card.history)

    def save(self, path: Path) -> None:
        write_tensor_file(path, _KIND, self.card, stored_weights(self.network))


def predict(measurements: Sequence[DefocusMeasurement], model: Model) -> list[Estimate]:
    """Frames that share their conditions go through the network together."""
    sees_physics = "unrolled" in model.methods
    estimates = []
    for _, alike in groupby(measurements, lambda measurement: measurement.conditions):
        (problem, *_), observations = zip(*(measurement.prepared() for measurement in alike), strict=True)
        level = min(
            model.card.levels, key=lambda fit: abs(math.log(fit.photons / problem.conditions.photons))
        )
        phases_rad = level.polynomial(raw_output(model.network, problem, Observation.joined(observations)))
        for phase_rad, observation in zip(phases_rad, observations, strict=True):
            phase_rad = polished(problem, observation, phase_rad) if sees_physics else phase_rad
            estimate = estimate_of(phase_rad.clamp(0, problem.modulation.phase_range_rad))
            estimates.append(replace(estimate, tolerance=1.0 if sees_physics else _SINGLE_PASS_TOLERANCE))
    return estimates


@torch.no_grad()
def raw_output(network: nn.Module, problem: Problem, observation: Observation) -> Tensor:
    estimates: list[Tensor] = network.eval()(problem, observation)
    return estimates[-1]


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
    if (
        not all(tensor.isfinite().all() for tensor in tensors.values())
        or not SETUP_PARAMETERS.keys() <= card.valid_ranges.keys()
    ):
        raise LabError(
            f"{path} is damaged: it holds weights that are not numbers, or lacks its valid ranges."
        )
    return Model(card, network.eval())
