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
    from labapp.ptychography.comparison import compare as compare
    from labapp.ptychography.datasets import StackDataset as StackDataset
    from labapp.ptychography.importing import import_led_stack as import_led_stack
    from labapp.ptychography.led_table import LedGrid as LedGrid
    from labapp.ptychography.results import StackResult as StackResult
    from labapp.ptychography.simulation import simulate as simulate
    from labapp.ptychography.training import train_generator as train_generator
    from labapp.reconstruction import reconstruct as reconstruct
    from labapp.resuming import resume as resume
    from labapp.storage.dataset import Dataset as Dataset
    from labapp.storage.result import Result as Result
    from labapp.sweeps.sweep import sweep as sweep
    from labapp.training import train as train
    from labapp.verification import verify as verify
    from recon.errors import CancelledError as CancelledError
    from recon.errors import LabError as LabError
    from recon.ptychography.generators.recipe import GeneratorRecipe as GeneratorRecipe
    from recon.ptychography.scan import ApertureScan as ApertureScan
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
    "compare": "labapp.ptychography.comparison",
    "import_led_stack": "labapp.ptychography.importing",
    "simulate": "labapp.ptychography.simulation",
    "train_generator": "labapp.ptychography.training",
    "ApertureScan": "recon.ptychography.scan",
    "GeneratorRecipe": "recon.ptychography.generators.recipe",
    "LedGrid": "labapp.ptychography.led_table",
    "StackDataset": "labapp.ptychography.datasets",
    "StackResult": "labapp.ptychography.results",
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
