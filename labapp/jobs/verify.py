"""Finds the damaged measurements of a dataset or a result, by their checksums."""

from dataclasses import dataclass

from labapp.jobs.requests.data import Verify
from labapp.storage.result import open_stored
from labapp.storage.stored import StoredFile
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress


@dataclass(frozen=True)
class Verification:
    frames: int
    frames_planned: int
    damaged: dict[int, list[str]]  # for each damaged measurement, counted from 0, the parts that are


def run(request: Verify) -> Verification:
    """Damage to what all measurements share, such as the calibration or the split, is an error."""
    with open_stored(request.file) as stored:
        return Verification(len(stored), stored.frames_planned, damaged_parts(stored, request.progress))


def damaged_parts(stored: StoredFile, progress: Progress) -> dict[int, list[str]]:
    stored.read_all_written_once()
    parts = stored.parts()
    damaged: dict[int, list[str]] = {}
    for index in range(len(stored)):
        for name, read in parts.items():
            try:
                read(index)
            except LabError:
                damaged.setdefault(index, []).append(name)
        progress("Verifying", index + 1, len(stored))
    return damaged
