"""Where one frame is in focus. Quick measures propose distances, and short reconstructions check them.

A distance is given as an area, wavelength x distance in square pixels: the one thing that a frame depends on.
"""

import math
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, signal
from scipy.fft import next_fast_len

from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.hologram.cleaning import CleanFrames
from labapp_recon.hologram.fit import Fit
from labapp_recon.hologram.images import blurred, extended
from labapp_recon.hologram.propagation import Propagator
from labapp_recon.hologram.rings import ring_areas_px2

_SIDE_PX = 288
_RINGS_SIDE_PX = 768
_SWEEP_STEP = 0.035  # in the logarithm of the distance
_LEAST_AREA_PX2 = 6.0
_SPARED = 0.03
# Of the residual, the cost, and a clear specimen's cost. The cost alone puts opaque beads too near, and
# a clear specimen's dips deepest for thick cells, but falls with distance for whatever absorbs.
_SHARES = (1.2, 0.6, 0.4)
_FARTHEST = 20.0
_SAME = 0.04  # distances this close are one proposal
_TELLING_DIP = 0.008


class FocusSearch:
    """On the busiest part of the first plane. `propagator` gives the wavelength and the aperture."""

    def __init__(self, frames: CleanFrames, propagator: Propagator) -> None:
        self._binning = frames.lossless_binning(propagator)
        if (
            max(frames.shape) > _SIDE_PX * self._binning
        ):  # the whole pattern tells more than its finest fringes
            self._binning = min(frames.lossless_binning(propagator, _SPARED), 2 * self._binning)
        self._whole = frames.binned(self._binning)
        self._frames = self._whole.busiest(_SIDE_PX)
        self._optics = propagator.binned(self._binning)
        self._grid = [next_fast_len(side * 3 // 2, real=True) for side in self._frames.shape]
        steps = np.arange(math.log(_LEAST_AREA_PX2), math.log(5 * max(self._frames.shape)), _SWEEP_STEP)
        self.areas_px2 = np.exp(steps) * self._binning**2
        self.costs: dict[float, float] = {}

    def _at(self, area_px2: float) -> Propagator:
        return self._optics.at(area_px2 / self._binning**2 / self._optics.wavelength_px)

    @cached_property
    def sweep(self) -> NDArray[np.float64]:
        """(2, areas): how many edges the back-propagated field has, and how many of them its modulus."""
        rows, columns = self._frames.shape
        smooth = blurred(
            self._frames.intensity[:1], min(0.4 + self._frames.noise / self._frames.contrast, 1.5)
        )[0]
        spectrum = torch.fft.fft2(extended(smooth.clamp_min(0).sqrt(), self._grid))
        figures = []
        for area_px2 in self.areas_px2:
            field = torch.fft.ifft2(spectrum * self._at(-area_px2).transfer(self._grid)[0])[:rows, :columns]
            modulus = squared_modulus(field).sqrt_()
            steps = [
                squared_modulus(field.diff(dim=0)[:, 1:]) + squared_modulus(field.diff(dim=1)[1:]),
                modulus.diff(dim=0)[:, 1:] ** 2 + modulus.diff(dim=1)[1:] ** 2,
            ]
            squares = torch.stack(steps).mul_(self._frames.inside[1:, 1:])
            edges, modulus_edges = squares.sqrt().mean((1, 2)).add_(1e-12).tolist()
            figures.append((edges / math.sqrt(float(squares[0].mean()) + 1e-24), modulus_edges / edges))
        return np.asarray(np.log(figures).T)

    @cached_property
    def dips(self) -> NDArray[np.float64]:
        """(2, areas). At the focus, edges are fewest, and a clear specimen's modulus is flattest."""
        return np.stack([depth_of_dips(curve) for curve in self.sweep])

    @cached_property
    def rings(self) -> list[tuple[float, float]]:
        """Areas that the spectrum's rings suggest, each with its prominence."""
        frame = self._whole.busiest(_RINGS_SIDE_PX).intensity[0].numpy()
        return [(area * self._binning**2, prominence) for area, prominence in ring_areas_px2(frame)]

    def proposals(self, each: int, least_dip: float = 0.0) -> list[float]:
        """The best of the rings, and the deepest dips of each measure."""
        found = [area for area, _ in self.rings[:each]]
        for dips in self.dips:
            peaks, _ = signal.find_peaks(dips, least_dip, distance=4)
            for peak in sorted(peaks, key=lambda peak: -dips[peak])[:each]:
                if all(abs(math.log(self.areas_px2[peak] / other)) > _SAME for other in found):
                    found.append(float(self.areas_px2[peak]))
        return found

    def cost(self, area_px2: float) -> float:
        """The logarithm of how much it takes to explain the frame by a specimen at this distance."""
        if area_px2 not in self.costs:
            fit = Fit(self._frames, self._at(area_px2), self._grid)
            general = fit.refined(fit.empty(absorbs=True), 22)
            clear = fit.refined(fit.through_blurs(False, (1 / 4, 1 / 8), 8), 12)
            figures = [fit.polished(general, 14, 1).rms, general.cost, clear.cost]
            self.costs[area_px2] = float(np.log(np.maximum(figures, 1e-9)) @ _SHARES)
        return self.costs[area_px2]


def depth_of_dips(curves: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far curves lie below their surroundings, along the first axis. A steady slope has no dip."""
    near = ndimage.gaussian_filter1d(curves, 0.25 / _SWEEP_STEP, axis=0, mode="nearest")
    depth: NDArray[np.float64] = near - curves
    depth[:6] = depth[-6:] = 0
    return depth


def better_focus(frames: CleanFrames, propagator: Propagator) -> tuple[float, float]:
    """How much lower the cost is at the best other distance, and that distance over the stated one."""
    search = FocusSearch(frames, propagator)
    stated = propagator.fresnel_px**2
    proposals = search.proposals(1, _TELLING_DIP)
    if stated > search.areas_px2[0]:  # a mottled beam looks like a specimen far away
        proposals = [area for area in proposals if area < _FARTHEST * stated]
    if not proposals or any(abs(math.log(area / stated)) < _SAME for area in proposals):
        return 0.0, 1.0
    best = min(proposals, key=search.cost)
    gain = search.cost(stated) - search.cost(best)
    return (gain, best / stated) if gain > 0 else (0.0, 1.0)
