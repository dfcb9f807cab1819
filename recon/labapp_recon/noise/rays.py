"""Cosmic rays in a frame."""

import torch
from torch import Tensor

_LEAST_ELECTRONS = 30.0  # beyond the tail of single amplified electrons
_OVER_MEAN, _OVER_NEIGHBOURS = 4.0, 4.0
_REACH_PX = 2
_MOST_CANDIDATES = 20_000


def struck_pixels(electrons: Tensor, mean_electrons: float, most_electrons: float) -> Tensor | None:
    """For (frames, rows, columns): 1 where a pixel holds far more than most around it. None if none does.

    `most_electrons`, a bound on them all, spares most frames the search.
    """
    bright = _LEAST_ELECTRONS + _OVER_MEAN * mean_electrons
    if most_electrons <= bright:
        return None
    frames, rows, columns = torch.nonzero(electrons > bright)[:_MOST_CANDIDATES].T
    offsets = torch.arange(-_REACH_PX, _REACH_PX + 1, device=electrons.device)
    around = electrons[
        frames[:, None, None],
        (rows[:, None, None] + offsets[:, None]).clamp(0, electrons.shape[1] - 1),
        (columns[:, None, None] + offsets).clamp(0, electrons.shape[2] - 1),
    ]
    usual = around.flatten(1).median(1).values
    hit = electrons[frames, rows, columns] > bright + _OVER_NEIGHBOURS * usual
    if not hit.any():
        return None
    return torch.zeros_like(electrons).index_put_((frames, rows, columns), hit.float())
