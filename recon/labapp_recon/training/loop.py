"""The one training loop, for networks and generators."""

import math
import time
from collections.abc import Callable

from labapp_recon.errors import CancelledError, LabError
from labapp_recon.progress import Progress
from labapp_recon.training.checkpoint import Checkpoint

_CHECKPOINT_INTERVAL_S = 60.0


def run_training(
    checkpoint: Checkpoint, learn: Callable[[int], float], steps: int, progress: Progress
) -> None:
    """`learn(step)` takes one step and gives its loss. Resumes from the checkpoint, and updates it."""
    if checkpoint.path.exists():
        checkpoint.restore()
    saved_s = time.monotonic()
    for step in range(checkpoint.state.steps_done, steps):
        try:
            progress("Training", step, steps)
        except CancelledError:
            checkpoint.save()
            raise
        if not math.isfinite(learn(step)):
            raise LabError(f"Training diverged at step {step}. Try a lower learning rate.")
        checkpoint.state.steps_done = step + 1
        if step + 1 == steps or time.monotonic() - saved_s > _CHECKPOINT_INTERVAL_S:
            checkpoint.save()
            saved_s = time.monotonic()
    progress("Training", steps, steps)
