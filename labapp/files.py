"""Writing an output without ever leaving less than there was."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from recon.errors import LabError

StrPath = str | os.PathLike[str]


def check_output(path: Path, overwrite: bool, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if path.is_dir():
        raise LabError(f"{path} is a folder; name a file to write.")
    if not path.parent.is_dir():
        raise LabError(f"The folder {path.parent} does not exist.")
    if not path.exists():
        return
    if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise LabError(f"{path} is an input of this job; choose another output.")
    if not overwrite:
        raise LabError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def atomic_output(path: Path, overwrite: bool, inputs: Iterable[StrPath | None] = ()) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    check_output(path, overwrite, inputs)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if not overwrite and path.exists():
            kept = scratch.rename(scratch.with_name(scratch.name[1:].replace(".partial", "")))
            raise LabError(f"{path} appeared while this job ran, so its output is in {kept}.")
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
