"""The errors that a user is meant to read."""


class LabError(Exception):
    """Something the user can put right. The message names the cause and, where known, the remedy."""


class CancelledError(LabError):
    """The user stopped a job."""

    def __init__(self, message: str = "Stopped.") -> None:
        super().__init__(message)
