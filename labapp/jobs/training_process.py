"""Trains in a process of its own, so that a window stays lively and a crash takes only the training."""

import multiprocessing
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from labapp.jobs.requests.learning import Train, TrainGenerator
from labapp_recon.defocus.learning.snapshot import Watch
from labapp_recon.errors import CancelledError, LabError, message_of
from labapp_recon.progress import Progress
from labapp_recon.threads import budgeted, leave_a_core_free

_POLL_S = 0.2


def train_apart(request: Train | TrainGenerator, progress: Progress, watch: Watch) -> Path:
    """Cancelling keeps the checkpoint."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_train, args=(request, theirs), daemon=True)
    process.start()
    theirs.close()
    last: Any = ("Starting", 0, 0)
    try:
        while True:
            kind, value = ours.recv() if ours.poll(_POLL_S) else ("progress", last)
            if kind == "error":
                raise LabError(value)
            if kind == "model":
                return Path(value)
            if kind == "snapshot":
                watch(value)
            else:
                progress(*(last := value))
    except EOFError, ConnectionError:
        raise LabError("The training process ended unexpectedly. Start again to resume it.") from None
    finally:
        ours.close()  # which is its signal to stop
        process.join()


def _train(request: Train | TrainGenerator, window: Connection) -> None:
    def send(kind: str, value: object) -> None:
        try:
            window.send((kind, value))
        except OSError:
            raise CancelledError from None

    with budgeted(), window, suppress(CancelledError):
        leave_a_core_free()
        try:
            if isinstance(request, Train):
                request = replace(request, watch=lambda seen: send("snapshot", seen))
            model = replace(request, progress=lambda *step: send("progress", step)).run()
            send("model", model)
        except Exception as error:
            send("error", message_of(error))
