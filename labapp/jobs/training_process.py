"""Trains in a process of its own, so that a window stays lively and a crash takes only the training."""

import multiprocessing
import os
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from labapp_recon.defocus.learning.snapshot import Watch
from labapp_recon.errors import CancelledError, LabError, message_of
from labapp_recon.progress import Progress

_POLL_S = 0.2


def train_apart(request: Mapping[str, Any], progress: Progress, watch: Watch) -> Path:
    """`request` holds the arguments of `labapp.train`. Cancelling keeps the checkpoint."""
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
    except (EOFError, ConnectionError):
        raise LabError("The training process ended unexpectedly. Start again to resume it.") from None
    finally:
        ours.close()  # which is its signal to stop
        process.join()


def _train(request: Mapping[str, Any], window: Connection) -> None:
    import torch

    from labapp.jobs.train import train

    def send(kind: str, value: object) -> None:
        try:
            window.send((kind, value))
        except OSError:
            raise CancelledError from None

    torch.set_num_threads(max(min(torch.get_num_threads(), (os.cpu_count() or 1) - 1), 1))
    with window, suppress(CancelledError):
        try:
            model = train(
                **request,
                progress=lambda *step: send("progress", step),
                watch=lambda seen: send("snapshot", seen),
            )
            send("model", model)
        except Exception as error:
            send("error", message_of(error))
