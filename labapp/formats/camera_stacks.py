"""Lets the calibration read recorded stacks in every format of frames."""

from functools import partial
from pathlib import Path

from labapp.formats.folders import FRAME_KINDS, image_names
from labapp.formats.frames import open_file
from labapp.formats.stack import Selection
from labapp_calibration.existing.stack_files import StackReader


def _files_in(folder: Path) -> list[Path]:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return [folder / name for name in image_names(names, FRAME_KINDS)]


STACK_READER = StackReader(_files_in, partial(open_file, selection=Selection(channels_are_frames=True)))
