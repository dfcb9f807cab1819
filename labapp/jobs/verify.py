"""Finds the damaged frames of a dataset or a result, by their checksums."""

from collections.abc import Callable
from dataclasses import dataclass

from labapp.files import StrPath
from labapp.ptychography.datasets import StackDataset
from labapp.ptychography.results import StackResult
from labapp.storage.dataset import Dataset
from labapp.storage.opening import open_stored
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent


@dataclass(frozen=True)
class Verdict:
    frames: int
    frames_planned: int
    damaged: dict[int, list[str]]  # for each damaged frame, counted from 0, the parts that are


def verify(file: StrPath, *, progress: Progress = silent) -> Verdict:
    parts: dict[str, Callable[[int], object]]
    with open_stored(file) as stored:
        if isinstance(stored, StackDataset | StackResult):
            planned = stored.frames_planned
            parts = stored.parts()
        elif isinstance(stored, Dataset):
            planned = stored.frames_planned
            parts = {"frame": stored.frame, "references": stored.reference}
            parts |= {"object": stored.object} if stored.has_objects else {}
        else:
            stacks = {"phase": stored.phase, "amplitude": stored.amplitude, "object": stored.objects}
            planned = len(stored)
            parts = {name: stack.__getitem__ for name, stack in stacks.items() if stack}
        damaged: dict[int, list[str]] = {}
        for index in range(len(stored)):
            for name, read in parts.items():
                try:
                    read(index)
                except LabError:
                    damaged.setdefault(index, []).append(name)
            progress("Verifying", index + 1, len(stored))
        return Verdict(len(stored), planned, damaged)
