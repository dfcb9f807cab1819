"""Writing an output without ever leaving less than there was."""

import errno
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from labapp_recon.errors import LabError

StrPath = str | os.PathLike[str]
_SPARE_BYTES = 2**26
_STRUCTURE_BYTES = 2**18  # of an HDF5 or TIFF file, besides its arrays
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def as_path(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise LabError(f"{name} must be given as a path, not as {value!r:.40}.")
    return Path(value)


def name_of(source: object) -> str:
    """For a title."""
    return Path(source).name if isinstance(source, str | os.PathLike) else "array"


def require_space(path: Path, needed_bytes: int) -> None:
    from rich.filesize import decimal

    require_size_allowed(path, needed_bytes + _STRUCTURE_BYTES)
    free_bytes = shutil.disk_usage(path.resolve().parent).free
    if needed_bytes + _SPARE_BYTES > free_bytes:
        raise LabError(
            f"{_output_of(path)} will need {decimal(needed_bytes)}, and {decimal(_SPARE_BYTES)} to spare, "
            f"but its disk has {decimal(free_bytes)} free."
        )


def require_size_allowed(path: Path, size_bytes: int) -> None:
    """HDF5 does not survive a write that `ulimit -f` refuses."""
    if sys.platform != "win32":
        import resource

        from rich.filesize import decimal

        if 0 <= (limit_bytes := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) < size_bytes:
            raise LabError(
                f"{_output_of(path)} will need {decimal(size_bytes)}, but this process may write no file "
                f"larger than {decimal(limit_bytes)} (ulimit -f)."
            )


def content_crc32(path: Path) -> int:
    """Jobs know their inputs by content, whatever their names and dates."""
    crc32 = 0
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            crc32 = zlib.crc32(block, crc32)
    return crc32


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
    if sys.platform == "win32":
        try:
            path.rename(path)  # which Windows refuses while any program has it open
        except PermissionError as error:
            raise in_use(path) from error


def in_use(path: Path) -> LabError:
    return LabError(f"{path} is in use by another program or job. Wait for it to finish, or close it.")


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


def _output_of(path: Path) -> Path:
    """The name that the user knows, of a scratch path too."""
    return path.with_name(re.sub(r"^\.(.*)\.partial", r"\1", path.name))


@contextmanager
def atomic_output(
    path: Path, overwrite: bool, inputs: Iterable[StrPath | None] = (), resumable: bool = False
) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds.

    A `resumable` job finds there what it had written when it last ended early, however that was.
    """
    check_output(path, overwrite, inputs)
    with sole_writer(path):
        scratch = scratch_path(path)
        if not resumable:
            scratch.unlink(missing_ok=True)
        try:
            yield scratch
            _put_in_place(scratch, path, overwrite)
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise LabError(f"{path} could not be written: {error.strerror}.") from error
            raise
        finally:
            if not resumable:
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
