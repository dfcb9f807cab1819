"""The errors that a user is meant to read."""


class LabError(Exception):
    """Something the user can put right. The message names the cause and, where known, the remedy."""


class CancelledError(LabError):
    """The user stopped a job."""

    def __init__(self, message: str = "Stopped.") -> None:
        super().__init__(message)


def message_of(error: BaseException) -> str:
    """For the user: the cause, and whatever was noted on the way out."""
    if isinstance(error, MemoryError):
        cause = "This computer has too little memory for the job."
    elif isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    else:
        cause = str(error) if isinstance(error, LabError) else repr(error)
    return "\n".join([cause, *getattr(error, "__notes__", ())])
