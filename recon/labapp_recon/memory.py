"""Refusing a job that would not fit in memory, before it starts."""

import psutil

from labapp_recon.errors import LabError


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    if needed_bytes > (free_bytes := psutil.virtual_memory().available):
        raise LabError(
            f"{job} needs about {needed_bytes / 1e9:.1f} GB of memory; {free_bytes / 1e9:.1f} GB are free. "
            + remedy
        )
