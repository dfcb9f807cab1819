"""Brings out the broad features of a gradient, which a frame records only faintly."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.problem import Problem

CELL_PX = 4  # an unrolled network works on cells of this many pixels each way
BOOST_FLOORS = (0.1, 0.01, 0.001)


def boosted(cells: Tensor, problem: Problem) -> Tensor:
    """A broad feature shows with a contrast of only sin(pi lambda z nu^2); undo that, to three depths."""
    rows, columns = cells.shape[-2:]
    boost = _boost(problem.geometry.fresnel_area_px2, rows, columns, cells.device)
    filtered = torch.fft.irfft2(torch.fft.rfft2(cells, s=(2 * rows, 2 * columns)) * boost)
    return functional.softsign(filtered[..., :rows, :columns] / 4) * 4


@lru_cache(maxsize=16)
def _boost(area_px2: float, rows: int, columns: int, device: torch.device) -> Tensor:
    frequency2 = (
        torch.fft.fftfreq(2 * rows, CELL_PX)[:, None] ** 2 + torch.fft.rfftfreq(2 * columns, CELL_PX) ** 2
    )
    floors = torch.tensor(BOOST_FLOORS)[:, None, None]
    boost: Tensor = floors**0.4 / ((math.pi * area_px2 * frequency2) ** 2 + floors)
    return boost.to(device)
