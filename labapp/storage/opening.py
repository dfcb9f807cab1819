"""Opens a dataset or a result of either layout."""

from pathlib import Path

from labapp.files import StrPath
from labapp.ptychography.datasets import StackDataset, is_ptychographic
from labapp.ptychography.results import StackResult
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import file_kind
from labapp.storage.result import Result


def open_dataset(path: StrPath) -> Dataset | StackDataset:
    return StackDataset(path) if is_ptychographic(path) else Dataset(path)


def open_result(path: StrPath) -> Result | StackResult:
    return StackResult(path) if is_ptychographic(path) else Result(path)


def open_stored(path: StrPath) -> Dataset | StackDataset | Result | StackResult:
    return open_dataset(path) if file_kind(Path(path)).endswith("dataset") else open_result(path)
