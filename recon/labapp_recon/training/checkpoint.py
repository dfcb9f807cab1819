"""The state of an unfinished training run, as one safetensors file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from labapp_recon.errors import LabError
from labapp_recon.tensor_file import kind_of, read_tensor_file, write_tensor_file

_KIND = "checkpoint"
_GENERATOR_KIND_1 = "generator checkpoint"


class ValidationPoint(BaseModel):
    step: int
    training_loss: float
    validation_loss: float
    validation_pcc: float


class TrainingState[RecipeT](BaseModel):
    recipe: RecipeT
    examples: str  # what the run trains on, so that it is not resumed on something else
    inputs: dict[str, int | None] = {}  # the CRC-32 of each input's content; version 0.1 kept none
    steps_done: int = 0
    curve: list[ValidationPoint] = []

    def differences(self, other: TrainingState[Any]) -> list[str]:
        """Two runs are the same job if their settings, and the content of their inputs, are the same."""
        mine, theirs = (state.model_dump(include={"recipe"})["recipe"] for state in (self, other))
        return [
            *(name for name, value in mine.items() if value != theirs.get(name)),
            *(["examples"] if self.examples != other.examples else []),
            *(name for name, crc32 in self.inputs.items() if crc32 != other.inputs.get(name, crc32)),
        ]


class _Header(TrainingState[dict[str, Any]]):
    examples: str = ""
    images_crc32: int | None = None  # version 1 of a generator's has this in place of `examples`


def images_name(crc32: int) -> str:
    return f"images with the CRC-32 {crc32}"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: TrainingState[Any]
    network: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]

    def save(self) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{number}.{index}.{name}": value for name, value in values.items()}
        scratch = self.path.with_name(self.path.name + ".partial")
        try:
            write_tensor_file(scratch, _KIND, self.state, tensors)
            scratch.replace(self.path)
        except OSError as error:
            scratch.unlink(missing_ok=True)
            raise LabError(f"{self.path} could not be written: {error.strerror}.") from error

    def restore(self) -> None:
        stored, tensors = _read(self.path)
        if changed := self.state.differences(stored):
            raise LabError(
                f"{self.path} belongs to a run with other settings or inputs ({', '.join(changed)}). "
                "Repeat that run's command, or delete the checkpoint to start again. "
                f"It holds {stored.recipe} on {stored.examples}."
            )
        self.state.steps_done, self.state.curve = stored.steps_done, stored.curve
        weights = {}
        for key, value in tensors.items():
            part, name = key.split("/")
            if part == "network":
                weights[name] = value
                continue
            number, index, moment = name.split(".")
            optimiser = self.optimisers[int(number)]
            parameter = optimiser.param_groups[0]["params"][int(index)]
            # A fused optimiser needs each moment laid out in memory like its parameter.
            laid_out = torch.empty_like(parameter).copy_(value) if value.ndim else value.clone()
            optimiser.state[parameter][moment] = laid_out
        self.network.load_state_dict(weights)
        for optimiser in self.optimisers:  # puts each step count on the device that its optimiser wants
            optimiser.load_state_dict(optimiser.state_dict())


def network_shapes(path: Path) -> dict[str, torch.Size]:
    """Of the weights that a checkpoint holds. Empty if there is none."""
    tensors = _read(path)[1] if path.exists() else {}
    return {
        key.removeprefix("network/"): each.shape
        for key, each in tensors.items()
        if key.startswith("network/")
    }


def _read(path: Path) -> tuple[_Header, dict[str, Tensor]]:
    """Version 1 gave generators a checkpoint of their own, with the weights alone."""
    if kind_of(path) != _GENERATOR_KIND_1:
        return read_tensor_file(path, _KIND, _Header)
    header, weights = read_tensor_file(path, _GENERATOR_KIND_1, _Header)
    header.examples = images_name(header.images_crc32 or 0)
    return header, {
        f"network/{name.replace('player.', 'live_generator.')}": each for name, each in weights.items()
    }
