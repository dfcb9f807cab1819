"""labapp's Python API: a function for each command, the readers of its files, and what they take and give."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from labapp.jobs.requests import bench as _bench
from labapp.jobs.requests import data as _data
from labapp.jobs.requests import holograms as _holograms
from labapp.jobs.requests import learning as _learning
from labapp.jobs.requests.base import as_function as _function
from labapp.jobs.requests.learning import Simulation as Simulation
from labapp_drivers.operator import Action as Action
from labapp_drivers.operator import Operator as Operator
from labapp_drivers.operator import Prompt as Prompt
from labapp_recon.defocus.learning.recipe import Recipe as Recipe
from labapp_recon.errors import CancelledError as CancelledError
from labapp_recon.errors import LabError as LabError
from labapp_recon.ptychography.generators.recipe import GeneratorRecipe as GeneratorRecipe

if TYPE_CHECKING:
    from labapp.bench.terminal_operator import TerminalOperator as TerminalOperator
    from labapp.benches import hold_bench as hold_bench
    from labapp.formats.led_table import LedGrid as LedGrid
    from labapp.jobs.plan import RunPlan as RunPlan
    from labapp.storage.dataset import Dataset as Dataset
    from labapp.storage.result import Result as Result
    from labapp_recon.measurement import Estimate as Estimate
    from labapp_recon.ptychography.scan.apertures import ApertureScan as ApertureScan

open_window = _function(_bench.OpenWindow, "open_window")
selftest = _function(_bench.Selftest, "selftest")
init = _function(_bench.Init, "init")
check = _function(_bench.CheckBench, "check")
calibrate = _function(_bench.Calibrate, "calibrate")
read_calibration_data = _function(_bench.ReadCalibrationData, "read_calibration_data")
acquire = _function(_bench.Acquire, "acquire")
resume = _function(_bench.Resume, "resume")
queue = _function(_bench.RunQueue, "queue")
simulate = _function(_data.Simulate, "simulate")
import_frames = import_led_stack = _function(_data.ImportFrames, "import_frames")
retrieve = _function(_data.Retrieve, "retrieve")
reconstruct = _function(_data.Reconstruct, "reconstruct")
autofocus = _function(_holograms.Autofocus, "autofocus")
refocus = _function(_holograms.Refocus, "refocus")
evaluate = _function(_data.Evaluate, "evaluate")
info = _function(_data.Info, "info")
verify = _function(_data.Verify, "verify")
export = _function(_data.Export, "export")
train = _function(_learning.Train, "train")
train_generator = _function(_learning.TrainGenerator, "train_generator")
sweep = _function(_learning.Sweep, "sweep")
compare = _function(_learning.Compare, "compare")

_LOADED_ON_USE = {
    "TerminalOperator": "labapp.bench.terminal_operator",
    "hold_bench": "labapp.benches",
    "LedGrid": "labapp.formats.led_table",
    "RunPlan": "labapp.jobs.plan",
    "Dataset": "labapp.storage.dataset",
    "Result": "labapp.storage.result",
    "Estimate": "labapp_recon.measurement",
    "ApertureScan": "labapp_recon.ptychography.scan.apertures",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'labapp' has no attribute {name!r}")
    return getattr(import_module(_LOADED_ON_USE[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_LOADED_ON_USE]
