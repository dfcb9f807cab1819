"""labapp's Python API: the same jobs as the command line. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labapp.formats.led_table import LedGrid as LedGrid
    from labapp.jobs.acquire import acquire as acquire
    from labapp.jobs.calibrate import calibrate as calibrate
    from labapp.jobs.evaluate import evaluate as evaluate
    from labapp.jobs.examples import Simulation as Simulation
    from labapp.jobs.export import export as export
    from labapp.jobs.import_frames import import_frames as import_frames
    from labapp.jobs.info import info as info
    from labapp.jobs.reconstruct import reconstruct as reconstruct
    from labapp.jobs.resume import resume as resume
    from labapp.jobs.selftest import selftest as selftest
    from labapp.jobs.train import train as train
    from labapp.jobs.verify import verify as verify
    from labapp.ptychography.datasets import StackDataset as StackDataset
    from labapp.ptychography.importing import import_led_stack as import_led_stack
    from labapp.ptychography.results import StackResult as StackResult
    from labapp.ptychography.simulation import simulate as simulate
    from labapp.ptychography.training import train_generator as train_generator
    from labapp.storage.dataset import Dataset as Dataset
    from labapp.storage.result import Result as Result
    from labapp.studies.comparison import compare as compare
    from labapp.studies.sweep import sweep as sweep
    from labapp_recon.defocus.learning.recipe import Recipe as Recipe
    from labapp_recon.errors import CancelledError as CancelledError
    from labapp_recon.errors import LabError as LabError
    from labapp_recon.ptychography.generators.recipe import GeneratorRecipe as GeneratorRecipe
    from labapp_recon.ptychography.scan.apertures import ApertureScan as ApertureScan

_HOMES = {
    "acquire": "labapp.jobs.acquire",
    "calibrate": "labapp.jobs.calibrate",
    "evaluate": "labapp.jobs.evaluate",
    "export": "labapp.jobs.export",
    "import_frames": "labapp.jobs.import_frames",
    "info": "labapp.jobs.info",
    "reconstruct": "labapp.jobs.reconstruct",
    "resume": "labapp.jobs.resume",
    "verify": "labapp.jobs.verify",
    "selftest": "labapp.jobs.selftest",
    "sweep": "labapp.studies.sweep",
    "train": "labapp.jobs.train",
    "compare": "labapp.studies.comparison",
    "import_led_stack": "labapp.ptychography.importing",
    "simulate": "labapp.ptychography.simulation",
    "train_generator": "labapp.ptychography.training",
    "ApertureScan": "labapp_recon.ptychography.scan.apertures",
    "GeneratorRecipe": "labapp_recon.ptychography.generators.recipe",
    "LedGrid": "labapp.formats.led_table",
    "StackDataset": "labapp.ptychography.datasets",
    "StackResult": "labapp.ptychography.results",
    "CancelledError": "labapp_recon.errors",
    "Dataset": "labapp.storage.dataset",
    "LabError": "labapp_recon.errors",
    "Recipe": "labapp_recon.defocus.learning.recipe",
    "Result": "labapp.storage.result",
    "Simulation": "labapp.jobs.examples",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labapp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
