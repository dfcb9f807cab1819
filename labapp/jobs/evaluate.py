"""Scores a result against the true objects."""

import math
from dataclasses import dataclass

import numpy as np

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
        split = (request.split or ("test" if stored.process.learned_from_dataset else "all")).lower()
        if split != "all" and split.upper() not in Split.__members__:
            raise LabError(f"Unknown split {split!r}; choose all, training, validation or test.")
        chosen = np.flatnonzero((split == "all") | (stored.split == Split.__members__.get(split.upper())))
        if not len(chosen):
            raise LabError(f"{stored.path} has no frames in the {split} split.")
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
