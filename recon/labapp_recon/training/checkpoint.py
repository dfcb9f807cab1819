"""The state of an unfinished training run, as one safetensors file."""

from pathlib import Path

from pydantic import BaseModel
from torch import Tensor, nn

from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.errors import LabError
from labapp_recon.tensor_file import read_tensor_file, write_tensor_file
from labapp_recon.training.optimiser import Optimiser

_KIND = "checkpoint"


class ValidationPoint(BaseModel):
    step: int
    training_loss: float
    validation_loss: float
    validation_pcc: float


class TrainingState(BaseModel):
    recipe: Recipe
    examples: str  # what the run trains on, so that it is not resumed on something else
    steps_done: int = 0
    curve: list[ValidationPoint] = []


def save_checkpoint(path: Path, state: TrainingState, network: nn.Module, optimiser: Optimiser) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    tensors |= {f"optimiser/{name}": value for name, value in optimiser.state().items()}
    scratch = path.with_name(path.name + ".partial")
    write_tensor_file(scratch, _KIND, state, tensors)
    scratch.replace(path)


def load_checkpoint(
    path: Path, wanted: TrainingState, network: nn.Module, optimiser: Optimiser
) -> TrainingState:
    state, tensors = read_tensor_file(path, _KIND, TrainingState)
    if (state.recipe, state.examples) != (wanted.recipe, wanted.examples):
        raise LabError(
            f"{path} belongs to a run with other settings or examples. Repeat that run's command, "
            f"or delete the checkpoint to start again. It holds {state.recipe} on {state.examples}."
        )
    parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimiser": {}}
    for key, value in tensors.items():
        part, name = key.split("/")
        parts[part][name] = value
    network.load_state_dict(parts["network"])
    optimiser.restore(parts["optimiser"])
    return state
