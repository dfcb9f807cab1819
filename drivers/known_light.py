"""What a calibration tells the interlock, and the peak that follows from it for any pattern."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from drivers.filters import Position
from drivers.protocols import Greys
from recon.geometry import Geometry
from recon.modulation import Modulation
from recon.optics import Optics, transmittance_of


@dataclass(frozen=True)
class KnownLight:
    photons_per_s: Callable[[Position], float]  # detected per pixel, mean over the sensor, bare beam
    counts_per_photon: Callable[[float], float]  # at an EM gain setting; must rise with it
    geometry: Geometry
    modulation: Modulation
    offset_counts: float = 0.0


class PeakPredictor:
    def __init__(self, geometry: Geometry, modulation: Modulation) -> None:
        self._geometry = geometry
        self._transmittances = transmittance_of(
            torch.linspace(0, modulation.phase_range_rad, 256), modulation
        )[0]
        self._optics: Optics | None = None
        self._last: tuple[Greys, float] | None = None

    def peak_over_mean(self, greys: Greys) -> float:
        """The brightest pixel that the pattern makes, over the bare beam's mean."""
        if self._last is None or not np.array_equal(self._last[0], greys):
            if self._optics is None or self._optics.geometry.object_shape != greys.shape:
                geometry = replace(self._geometry, object_shape=(greys.shape[0], greys.shape[1]))
                self._optics = Optics(geometry, geometry.lossless_binning)
            transmittance = self._transmittances[torch.from_numpy(greys.astype(np.int64))]
            self._last = greys.copy(), float(self._optics.intensity(transmittance).max())
        return self._last[1]
