"""How a long job reports to whoever started it."""

from typing import Protocol


class Progress(Protocol):
    """Called between the steps of a job. Raising `CancelledError` from it stops the job cleanly."""

    def __call__(self, stage: str, done: int, total: int, /) -> None: ...


def silent(stage: str, done: int, total: int, /) -> None:
    """The progress of a job that nobody watches."""
