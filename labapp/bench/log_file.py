"""The log on disk: one file a day, which the window and the commands share."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from pathlib import Path

from labapp_drivers.state import state_folder

_KEPT_DAYS = 30

log = logging.getLogger("labapp")


class _QuietFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is the job's to report."""

    def close(self) -> None:
        with suppress(OSError):
            super().close()


def log_path() -> Path:
    return state_folder() / "logs" / f"labapp-{date.today()}.log"


def log_files() -> list[Path]:
    """The oldest first."""
    return sorted(log_path().parent.glob("labapp-*.log"))


@contextmanager
def logging_to_file() -> Iterator[None]:
    """Files are never renamed, which Windows refuses while another process has one open."""
    if any(isinstance(handler, _QuietFile) for handler in log.handlers):
        yield
        return
    handler: logging.Handler = logging.NullHandler()
    with suppress(OSError):  # no job fails for want of a log
        log_path().parent.mkdir(parents=True, exist_ok=True)
        handler = _QuietFile(log_path(), encoding="utf-8", errors="backslashreplace")
        for old in log_files()[:-_KEPT_DAYS]:
            old.unlink()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    with closing(handler):
        try:
            yield
        finally:
            log.removeHandler(handler)
