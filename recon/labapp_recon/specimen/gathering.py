"""Adds up a live view's frames for as long as the specimen holds still."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.specimen.measurement import SpecimenMeasurement, WarmStart, patch_bins

_MOST_FRAMES = 256  # of each pattern; after that the sum starts again
_TILES_PATCHES = (8, 16, 32)
_MOVED_SIGMAS = 6.0
_NOISE_ERROR = 0.05  # of the calibrated variance
_RAY_CHI_SQUARED = 12.0  # no one patch counts for more, since a cosmic ray may have struck it
_FLICKER = 0.02  # of the beam's mean intensity: changes below this are the bench's own


@dataclass(frozen=True)
class _Sum:
    total: DefocusMeasurement
    newest: DefocusMeasurement
    frames: int = 1


class Gathering:
    """The patterns come in turn, and each has its own sum. So solving takes no longer as frames gather."""

    def __init__(self, patterns: NDArray[np.uint8]) -> None:
        self._patterns = patterns
        self._sums: dict[int, _Sum] = {}
        self._differences: deque[Tensor] = deque(maxlen=len(patterns))
        self._warm_start = WarmStart()
        self.next_pattern = 0

    @property
    def frames(self) -> int:
        return sum(each.frames for each in self._sums.values())

    def add(self, frame: DefocusMeasurement) -> SpecimenMeasurement:
        """A frame of `next_pattern`. Once anything has changed, only each pattern's newest frame is kept."""
        before = self._sums.get(self.next_pattern)
        if before and before.frames < _MOST_FRAMES and not self._has_changed(before.total, frame):
            self._sums[self.next_pattern] = _Sum(_added(before.total, frame), frame, before.frames + 1)
        else:
            self._differences.clear()
            self._sums = {index: _Sum(each.newest, each.newest) for index, each in self._sums.items()}
            self._sums[self.next_pattern] = _Sum(frame, frame)
        self.next_pattern = (self.next_pattern + 1) % len(self._patterns)
        totals = [each.total for each in self._sums.values()]
        return SpecimenMeasurement(totals, self._patterns[: len(totals)], self._warm_start)

    def _has_changed(self, total: DefocusMeasurement, frame: DefocusMeasurement) -> bool:
        if total.conditions.em_gain_setting != frame.conditions.em_gain_setting:
            return True
        self._differences.append(_difference(total, frame))
        return _beyond_noise(self._differences)


def _added(first: DefocusMeasurement, second: DefocusMeasurement) -> DefocusMeasurement:
    """As one longer exposure. A pixel that is saturated in either is so in the sum."""
    ours, theirs = first.conditions, second.conditions
    assert ours.noise and theirs.noise
    noise = replace(
        ours.noise,
        read_noise_e=math.hypot(ours.noise.read_noise_e, theirs.noise.read_noise_e),
        background_e=ours.noise.background_e + theirs.noise.background_e,
        saturation_counts=ours.noise.saturation_counts + theirs.noise.saturation_counts,
    )
    conditions = replace(
        ours,
        photons=ours.photons + theirs.photons,
        noise=noise,
        offset_counts=ours.offset_counts + theirs.offset_counts,
    )
    counts = np.add(first.counts, second.counts, dtype=np.float32)
    saturated = (first.counts >= ours.noise.saturation_counts) | (
        second.counts >= theirs.noise.saturation_counts
    )
    counts[saturated] = noise.saturation_counts
    return DefocusMeasurement(first.geometry, first.modulation, counts, conditions)


def _difference(first: DefocusMeasurement, second: DefocusMeasurement) -> Tensor:
    """Chi squared for each patch, (1, rows, columns), whatever their brightnesses."""
    problem = second.prepared()[0]
    side = patch_bins(problem.optics)
    old, new = (functional.avg_pool2d(each.prepared()[1].intensity, side) for each in (first, second))
    old /= old.mean()
    new /= new.mean()
    share = second.conditions.photons / (first.conditions.photons + second.conditions.photons)
    mean = old.lerp(new, share).clamp_min(0.05)
    noise = problem.linear_likelihood.variance(mean) / (1 - share) / (side * problem.optics.binning) ** 2
    return ((new - old).square() / (noise + _FLICKER**2 * mean)).clamp_max(_RAY_CHI_SQUARED)


def _beyond_noise(differences: Sequence[Tensor]) -> bool:
    """In any tile of any size."""
    chi_squared = torch.stack(list(differences)).mean(0)
    for tile in _TILES_PATCHES:
        side = min(tile, *chi_squared.shape[1:])
        worst = float(functional.avg_pool2d(chi_squared, side, max(side // 2, 1)).max())
        if worst - 1 > _NOISE_ERROR + _MOVED_SIGMAS * math.sqrt(2 / len(differences)) / side:
            return True
    return False
