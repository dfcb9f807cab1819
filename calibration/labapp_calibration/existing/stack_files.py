"""Finds the stacks in a folder. Their names say what each is: see `NAMING`."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError

NAMING = (
    "Put the gain in each name (100x, gain100 or EM_100) and 'dark', 'bias' or 'no-signal' in the dark "
    "ones'. Stacks of the same light at different gains share a folder and differ only in the gain."
)
MAX_FILES = 100_000
MAX_SAMPLES = 50_000_000  # read from each stack; more would add nothing

_GAIN = re.compile(
    r"(?<![\d.])(\d+(?:\.\d+)?)x(?!\d)(?:[-_ ]?gain)?|(?:gain|(?<![a-z])em)[-_ =]?(\d+(?:\.\d+)?)"
)
_DARK = re.compile(r"dark|bias|no[-_ ]?(signal|light)")
_FRAME_NUMBER = re.compile(r"\d+(?=[-_ )]*$)")


class Frames(Protocol):
    @property
    def count(self) -> int: ...
    def frame(self, index: int) -> NDArray[Any]: ...


@dataclass(frozen=True)
class StackReader:
    """The file formats, which the application knows."""

    files_in: Callable[[Path], list[Path]]  # at any depth, in natural order
    open: Callable[[Path], AbstractContextManager[Frames]]


@dataclass(frozen=True)
class Stack:
    """One file of many frames, or numbered files of one frame each."""

    files: tuple[Path, ...]
    count: int
    session: Path  # the folder whose stacks share their darks and their light
    setting: float
    name: str  # in lower case, without the gain
    reader: StackReader

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def is_dark(self) -> bool:
        return bool(_DARK.search(self.name))

    def read(self) -> NDArray[Any]:
        """(frames, rows, columns)."""
        frames: list[NDArray[Any]] = []
        for path in self.files:
            with self.reader.open(path) as file:
                for index in range(file.count):
                    frames.append(np.array(file.frame(index)))
                    if frames[-1].shape != frames[0].shape:
                        raise LabError(f"{path} and {self.path} differ in size.")
                    if not np.isfinite(frames[-1]).all():
                        raise LabError(f"{path} holds values that are not numbers.")
                    if len(frames) >= max(2, MAX_SAMPLES // frames[0].size):
                        return np.stack(frames)
        return np.stack(frames)


def listed_stacks(folder: Path, reader: StackReader) -> tuple[list[Stack], list[str]]:
    """The stacks, and a note on each file that was left out."""
    if not folder.is_dir():
        raise LabError(f"{folder} is not a folder.")
    paths = reader.files_in(folder)
    if len(paths) > MAX_FILES:
        raise LabError(f"{folder} holds more than {MAX_FILES:,} files of frames.")
    stacks = []
    notes = []
    single_frames = defaultdict(list)
    for path in paths:
        # Where the file's own name has no gain, its folders' names speak for it.
        session = path.parent if _GAIN.search(path.stem.lower()) else folder
        name = path.relative_to(session).with_suffix("").as_posix().lower()
        if (match := _GAIN.search(name)) is None:
            notes.append(f"{path.relative_to(folder)}: no gain in its name")
            continue
        setting = max(1.0, float(match[1] or match[2]))  # some cameras call "no gain" 0
        name = _GAIN.sub("", name, count=1)
        with reader.open(path) as file:
            count = file.count
        if count > 1:
            stacks.append(Stack((path,), count, session, setting, name, reader))
        else:
            single_frames[session, setting, _FRAME_NUMBER.sub("", name), path.suffix].append(path)
    for (session, setting, name, _), files in single_frames.items():
        stacks.append(Stack(tuple(files), len(files), session, setting, name, reader))
    return stacks, notes
