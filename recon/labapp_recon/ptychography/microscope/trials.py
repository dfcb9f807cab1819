"""Compares setups by how well reconstructions of a few small regions explain the frames."""

import math
from collections.abc import Callable
from functools import cache, reduce
from itertools import product
from operator import add

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.microscope.epry import Tile
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs
from labapp_recon.ptychography.microscope.leds import thinned
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.microscope.tiles import Region
from labapp_recon.ptychography.scan.forward import Floats

QUICK_SWEEPS = 3
SETTLED_SWEEPS = 12
_REGIONS = 3
_LEAST_LEDS = 45
_MOST_LEDS = 81
_REACH = 1.8  # in pupil radii, of the LEDs that take part
_LEAST_DETAIL = 0.2  # of the most detailed region's

Read = Callable[[Region], Floats]


def position_m(region: Region, microscope: Microscope) -> Pairs:
    """Of the region's middle, from the field's."""
    middle_px = np.array([span.start + span.stop for span in region]) / 2
    return np.asarray((middle_px - np.array(microscope.frame_shape) / 2) * microscope.pixel_m)


def side_for(pupil_radius_px: float, microscope: Microscope) -> NDArray[np.int64]:
    """The size of a region in whose spectrum the pupil has that radius, as far as the frames allow."""
    side_px = pupil_radius_px * microscope.wavelength_m / (microscope.numerical_aperture * microscope.pixel_m)
    return np.minimum(microscope.frame_shape, min(round(side_px), 320))


def region_at(middle_px: Pairs, size_px: NDArray[np.int64], microscope: Microscope) -> Region:
    """`middle_px` counts from the field's centre. A region that would stick out is moved in."""
    spare_px = np.array(microscope.frame_shape) - size_px
    top, left = np.clip(spare_px / 2 + middle_px, 0, spare_px).astype(int).tolist()
    return slice(top, top + int(size_px[0])), slice(left, left + int(size_px[1]))


def detail(amplitudes: Floats) -> float:
    """The power of the finer structure, noise apart."""
    slopes = np.diff(amplitudes, axis=1)
    return abs(float(np.vdot(slopes[:, :, 1:], slopes[:, :, :-1])))


def detailed_regions(read: Read, microscope: Microscope) -> list[Region]:
    """A few regions that hold some specimen, near the field's centre if they can be; the best first."""
    size_px = side_for(24, microscope)
    found = dict[tuple[int, int], tuple[float, Region]]()
    near = set[tuple[int, int]]()
    for reach_px in (size_px * 0.7, np.array(microscope.frame_shape) / 3):
        for signs in product((-1, 0, 1), repeat=2):
            region = region_at(reach_px * np.array(signs), size_px, microscope)
            if (corner := (region[0].start, region[1].start)) not in found:
                found[corner] = detail(read(region)), region
        near = near or set(found)
    enough = _LEAST_DETAIL * max(amount for amount, _ in found.values())
    corners = [corner for corner, (amount, _) in found.items() if amount >= enough]
    corners.sort(key=lambda corner: (corner not in near, -found[corner][0]))
    apart_px = np.minimum(size_px, np.array(microscope.frame_shape) - size_px).max() * 0.6
    chosen = list[tuple[int, int]]()
    for corner in corners:
        if all(np.abs(np.subtract(corner, other)).max() >= apart_px for other in chosen):
            chosen.append(corner)
    return [found[corner][1] for corner in chosen[:_REGIONS]]


class Trials:
    """Only the frames in and near the bright field take part, as `setup` places them."""

    def __init__(self, read: Read, microscope: Microscope, regions: list[Region], setup: Setup) -> None:
        self._microscope = microscope
        self._stacks = [read(region) for region in regions]
        self._positions_m = [position_m(region, microscope) for region in regions]
        radii = setup.radii
        count = max(_LEAST_LEDS, np.count_nonzero(radii < _REACH))
        self.inner = thinned(np.argsort(radii, kind="stable")[:count], _MOST_LEDS)
        means = [np.square(stack, dtype=np.float64).mean((1, 2)) for stack in self._stacks]
        self.mean_intensities = np.mean(means, axis=0) + 1e-300
        self.settled = cache(self._settled)

    def tile(self, setup: Setup, region: int = 0, *, all_leds: bool = False) -> Tile:
        leds = np.arange(len(setup.sines)) if all_leds else self.inner
        return Tile(
            self._stacks[region][leds], self._microscope, setup.at(self._positions_m[region]).of(leds)
        )

    def quick_score(self, setup: Setup) -> float:
        return self.tile(setup).solve(QUICK_SWEEPS).score

    def gains(
        self, old: Setup, new: Setup, badness: Callable[[Tile], float] = lambda tile: tile.score
    ) -> Pairs:
        """By how much the new setup is better, in each region."""
        pairs = zip(self.settled(old), self.settled(new), strict=True)
        return np.array([badness(before) - badness(after) for before, after in pairs])

    def favour(self, old: Setup, new: Setup, margin: float) -> bool:
        """Whether the new setup is better by the margin on average, and worse in no region."""
        gains = self.gains(old, new)
        return bool(gains.mean() > margin and gains.min() > -margin / 2)

    def misfit(self, setup: Setup) -> float:
        fit = reduce(add, (tile.fit() for tile in self.settled(setup)))
        return fit.misfit(setup.radii[self.inner])

    def typical_residual(self, setup: Setup) -> float:
        return math.exp(np.mean([tile.score for tile in self.settled(setup)]))

    def _settled(self, setup: Setup) -> list[Tile]:
        return [self.tile(setup, region).solve(SETTLED_SWEEPS) for region in range(len(self._stacks))]
