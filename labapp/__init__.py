"""labapp's Python API: the same jobs as the command line. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labapp.acquisition import acquire as acquire
    from labapp.calibrating import calibrate as calibrate
    from labapp.description import info as info
    from labapp.evaluation import evaluate as evaluate
    from labapp.examples import Simulation as Simulation
    from labapp.exporting import export as export
    from labapp.first_run import selftest as selftest
    from labapp.importing import import_frames as import_frames
    from labapp.reconstruction import reconstruct as reconstruct
    from labapp.resuming import resume as resume
    from labapp.storage.dataset import Dataset as Dataset
    from labapp.storage.result import Result as Result
    from labapp.sweeps.sweep import sweep as sweep
    from labapp.training import train as train
    from labapp.verification import verify as verify
    from recon.errors import CancelledError as CancelledError
    from recon.errors import LabError as LabError
    from recon.training.recipe import Recipe as Recipe

_HOMES = {
    "acquire": "labapp.acquisition",
    "calibrate": "labapp.calibrating",
    "evaluate": "labapp.evaluation",
    "export": "labapp.exporting",
    "import_frames": "labapp.importing",
    "info": "labapp.description",
    "reconstruct": "labapp.reconstruction",
    "resume": "labapp.resuming",
    "verify": "labapp.verification",
    "selftest": "labapp.first_run",
    "sweep": "labapp.sweeps.sweep",
    "train": "labapp.training",
    "CancelledError": "recon.errors",
    "Dataset": "labapp.storage.dataset",
    "LabError": "recon.errors",
    "Recipe": "recon.training.recipe",
    "Result": "labapp.storage.result",
    "Simulation": "labapp.examples",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labapp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
