"""Writing an output without ever leaving less than there was."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from labapp_recon.errors import CancelledError, LabError

StrPath = str | os.PathLike[str]
_SPARE_BYTES = 2**26


def as_path(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise LabError(f"{name} must be given as a path, not as {value!r:.40}.")
    return Path(value)


def name_of(source: object) -> str:
    """For a title."""
    return Path(source).name if isinstance(source, str | os.PathLike) else "array"


def require_space(path: Path, needed_bytes: int) -> None:
    free_bytes = shutil.disk_usage(path.resolve().parent).free
    if needed_bytes + _SPARE_BYTES > free_bytes:
        raise LabError(
            f"{path} will need {needed_bytes / 1e9:.2f} GB, but its disk has {free_bytes / 1e9:.2f} GB free."
        )


def reserve_space(path: Path) -> None:
    """Claims the blocks of a file that was laid out, so that a disk that fills later cannot touch the run."""
    if hasattr(os, "posix_fallocate"):  # Windows claims them as it sets the file's length
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)


def check_output(path: Path, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if path.is_dir():
        raise LabError(f"{path} is a folder; name a file to write.")
    if not path.parent.is_dir():
        raise LabError(f"The folder {path.parent} does not exist.")
    if not path.exists():
        return
    # A folder of images is an input file by file.
    within = path.resolve().parents if path.suffix.lower() != ".h5" else ()
    sources = [
        Path(each) for each in inputs if isinstance(each, str | os.PathLike) and each and Path(each).exists()
    ]
    if any(path.samefile(source) or source.resolve() in within for source in sources):
        raise LabError(f"{path} is an input of this job; choose another output.")
    if not overwrite:
        raise LabError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuses while another job writes `path`. The lock ends with its process, however that ends."""
    from filelock import FileLock, Timeout

    lock_path = path.resolve().with_name(f".{path.resolve().name}.lock")
    lock = FileLock(lock_path, timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise LabError(f"{path} is being written by another job. Wait for it to finish.") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows keeps an open file; there the lock removes it
                lock_path.unlink()
        lock.release()


def scratch_path(path: Path) -> Path:
    return path.with_name(f".{path.stem}.partial{path.suffix}")


@contextmanager
def atomic_output(
    path: Path, overwrite: bool, inputs: Iterable[StrPath | None] = (), resumable: bool = False
) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds.

    A `resumable` job finds there what it had written when it was last stopped or killed.
    """
    check_output(path, overwrite, inputs)
    with sole_writer(path):
        scratch = scratch_path(path)
        stopped = False
        if not resumable:
            scratch.unlink(missing_ok=True)
        try:
            yield scratch
            _put_in_place(scratch, path, overwrite)
        except (CancelledError, KeyboardInterrupt, SystemExit):
            stopped = True
            raise
        finally:
            if not (stopped and resumable):
                scratch.unlink(missing_ok=True)


def unused_path(path: Path) -> Path:
    """`path`, or else the first of `name-1`, `name-2`... that does not exist."""
    paths = (path.with_stem(f"{path.stem}-{number}") if number else path for number in count())
    return next(candidate for candidate in paths if not candidate.exists())


def _put_in_place(scratch: Path, path: Path, overwrite: bool) -> None:
    with scratch.open("r+b") as written:
        os.fsync(written.fileno())
    if not overwrite and path.exists():
        raise LabError(
            f"{path} appeared while this job ran, so its output is in {scratch.rename(unused_path(path))}."
        )
    try:
        scratch.replace(path)
    except PermissionError as error:  # on Windows, a viewer that has the old file open
        raise LabError(
            f"{path} cannot be replaced, so the output is in {scratch.rename(unused_path(path))}."
        ) from error
