"""Scores a result against the true objects."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labapp.jobs.requests.data import Evaluate
from labapp.storage.checked import DamagedError
from labapp.storage.result import Result
from labapp.storage.split import Split
from labapp_recon.errors import LabError
from labapp_recon.metrics import scores


@dataclass(frozen=True)
class Scores:
    """Means and standard deviations over frames. `photons` is the level asked for; None means all levels."""

    photons: float | None
    frames: int
    flagged: int
    pcc: float
    pcc_std: float
    psnr_db: float
    psnr_db_std: float
    ssim: float
    ssim_std: float


@dataclass(frozen=True)
class Evaluation:
    method: str
    data: str  # measured, imported or SIMULATED
    split: str
    overall: Scores
    levels: tuple[Scores, ...]
    left_out: tuple[int, ...] = ()  # frames of the split that were skipped, or are damaged


def frame_scores(result: Result, index: int) -> dict[str, float]:
    """Empty when the truth is not known, or the frame was skipped or is damaged."""
    if result.objects is None or result.skipped[index]:
        return {}
    modality = result.modality
    try:
        image, truth = result.images[modality.quantity][index], modality.truth(result.object(index))
    except DamagedError:
        return {}
    return scores(image, truth, modality.white or 1)


def run(request: Evaluate) -> Evaluation:
    with Result(request.result) as stored:
        if stored.objects is None:
            raise LabError(
                f"{stored.path} has no true objects to be scored against. `labapp export` shows it, "
                "and `labapp info` how well it fits."
            )
        split, chosen = _chosen(stored, request.split)
        rows = []
        for done, index in enumerate(chosen.tolist(), start=1):
            rows.append(frame_scores(stored, index))
            request.progress("Scoring", done, len(chosen))
        scored = np.array(list(map(bool, rows)))
        if not scored.any():
            raise LabError(f"Every frame in the {split} split of {stored.path} was skipped or is damaged.")
        left_out = tuple(chosen[~scored].tolist())
        chosen = chosen[scored]
        rows = list(filter(None, rows))
        levels, flagged = stored.photons_requested[chosen], stored.flagged[chosen]

    def summary(photons: float | None) -> Scores:
        kept = np.flatnonzero((photons is None) | (levels == photons))
        columns = {name: [rows[index][name] for index in kept] for name in rows[0]}
        means = {name: float(np.mean(values)) for name, values in columns.items()}
        spreads = {f"{name}_std": float(np.std(values)) for name, values in columns.items()}
        return Scores(photons, len(kept), int(flagged[kept].sum()), **means, **spreads)

    by_level = tuple(summary(photons) for photons in np.unique(levels).tolist() if not math.isnan(photons))
    return Evaluation(stored.process.method, str(stored.origin), split, summary(None), by_level, left_out)


def _chosen(result: Result, asked: str | None) -> tuple[str, NDArray[np.intp]]:
    """The split's name, and its frames. A test object is one that the model has not seen."""
    parts = {part.name.lower(): result.split == part for part in Split}
    parts["test"] &= ~result.seen
    parts |= {"all": np.ones(len(result), bool), "unseen": ~result.seen}
    usual = next(name for name in ("all", "test", "unseen") if np.array_equal(parts[name], parts["unseen"]))
    if (split := (asked or usual).lower()) not in parts:
        raise LabError(f"Unknown split {split!r}; choose {', '.join(parts)}.")
    if not parts[split].any():
        if result.seen.any() and split in ("test", "unseen"):
            raise LabError(
                f"The model has learned from every object in {result.path} that could test it. "
                "Record new ones, or pass --split all for scores that flatter it."
            )
        raise LabError(f"{result.path} has no frames in the {split} split.")
    return split, np.flatnonzero(parts[split])
