"""A folder that holds one series of frames, among whatever else programs left there."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from natsort import natsorted, ns
from numpy.typing import NDArray

from labapp.formats.stack import FrameStack, Selection
from labapp_recon.errors import LabError

IMAGE_KINDS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP"}
FRAME_KINDS = IMAGE_KINDS | {
    **dict.fromkeys((".fits", ".fit", ".fts"), "FITS"),
    **{".dng": "DNG", ".sif": "SIF", ".spe": "SPE"},
}
_MAX_LISTED = 5
# A name's words, with those numbers that tell series apart rather than frames.
_WORD = re.compile(r"(?:channel|ch|series|run|scan|stack|cam|camera)[-_ ]?\d+|[^\W\d_]+")

OpenFile = Callable[[Path, Selection], AbstractContextManager[FrameStack]]


def image_names(names: Iterable[str], kinds: Mapping[str, str] = IMAGE_KINDS) -> list[str]:
    """The images among these paths, in natural order, without what operating systems leave beside them."""
    paths = (PurePosixPath(name) for name in names)
    wanted = (
        str(path)
        for path in paths
        if path.suffix.lower() in kinds and not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    )
    return natsorted(sorted(wanted), alg=ns.PATH | ns.IGNORECASE)


def folder_stack(folder: Path, selection: Selection, open_file: OpenFile, files: ExitStack) -> FrameStack:
    """Single frames in the order of their names, or one series that the files themselves describe."""
    paths = _frame_files(folder, selection.dataset)
    within = replace(selection, dataset=None)
    first = files.enter_context(open_file(paths[0], within))
    if len(paths) == 1 or first.count > 1 or first.linked_files:
        if strangers := [path for path in paths[1:] if path.name not in first.linked_files]:
            raise _several_series(folder, [f"{paths[0].name} ({first.count} frames)", strangers[0].name])
        return first
    if selection.dataset is None:
        _require_one_series(folder, paths)
    exposures_s = set()
    for path in paths:
        with open_file(path, within) as stack:
            if _described(stack) != _described(first):
                raise LabError(
                    f"The files of {folder} must be alike, but {paths[0].name} holds {_described(first)}, "
                    f"and {path.name} {_described(stack)}."
                )
            exposures_s.add(stack.exposure_s)

    def read(index: int) -> NDArray[Any]:
        with open_file(paths[index], within) as stack:
            return stack.frame(0)

    exposure_s = first.exposure_s if len(exposures_s) == 1 else None
    return replace(first, path=folder, count=len(paths), read=read, exposure_s=exposure_s)


def _frame_files(folder: Path, pattern: str | None) -> list[Path]:
    names = _frame_names(folder)
    if not names:  # Micro-Manager keeps them one level down
        inner = [path for path in sorted(folder.iterdir()) if path.is_dir() and _frame_names(path)]
        if len(inner) == 1:
            return _frame_files(inner[0], pattern)
        hint = f" Name one of its folders, such as {inner[0].name}." if inner else ""
        raise LabError(f"{folder} holds no TIFF, PNG, JPEG, BMP, FITS, .sif, .spe or .npy frames.{hint}")
    chosen = [name for name in names if fnmatchcase(name.lower(), (pattern or "*").lower())]
    if not chosen:
        raise LabError(f"No frame in {folder} is named like {pattern!r}; the first is {names[0]}.")
    if len({len(re.findall(r"-\d", name)) for name in chosen}) > 1:  # then the dash is a minus sign
        chosen = natsorted(chosen, alg=ns.REAL | ns.NOEXP | ns.IGNORECASE)
    return [folder / name for name in chosen]


def _frame_names(folder: Path) -> list[str]:
    """Beside pictures, an .npy is a table or a result."""
    names = [path.name for path in folder.iterdir() if path.is_file()]
    return image_names(names, FRAME_KINDS) or image_names(names, {".npy": "NumPy"})


def _require_one_series(folder: Path, paths: list[Path]) -> None:
    """A series' names differ only in their numbers. Names that share nothing form no series to confuse."""
    series = defaultdict(list)
    for path in paths:
        series[FRAME_KINDS.get(path.suffix.lower()), *_WORD.findall(path.stem.lower())].append(path.name)
    if 1 < len(series) < len(paths) or len({key[0] for key in series}) > 1:
        raise _several_series(
            folder,
            [names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}" for names in series.values()],
        )


def _several_series(folder: Path, series: list[str]) -> LabError:
    return LabError(
        f"{folder} holds more than one series: {'; '.join(series[:_MAX_LISTED])}. "
        'Name one file, or choose the files with a pattern such as --dataset "cell_*.tif".'
    )


def _described(stack: FrameStack) -> str:
    gain = f" at EM gain {stack.em_gain:g}" if stack.em_gain else ""
    notes = "".join(f" ({note})" for note in stack.notes)
    frames = "one frame" if stack.count == 1 else f"{stack.count} frames"
    return f"{frames} of {stack.shape[0]} x {stack.shape[1]} in {stack.dtype.name}{gain}{notes}"
