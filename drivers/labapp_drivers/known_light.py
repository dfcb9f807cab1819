"""What a calibration tells the interlock, and the peak that follows from it for any pattern."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from labapp_drivers.filters import Position
from labapp_drivers.protocols import Greys
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation

if TYPE_CHECKING:
    from labapp_recon.defocus.optics import Optics


@dataclass(frozen=True)
class KnownLight:
    photons_per_s: Callable[[Position], float]  # detected per pixel, mean over the sensor, bare beam
    counts_per_photon: Callable[[float], float]  # at an EM gain setting; must rise with it
    geometry: Geometry
    modulation: Modulation
    offset_counts: float = 0.0


class PeakPredictor:
    """Remembers its optics and its last answer, which are asked for again and again."""

    def __init__(self) -> None:
        self._optics: Optics | None = None
        self._question: tuple[bytes, Geometry, Modulation] | None = None
        self._answer = 0.0

    def peak_over_mean(self, greys: Greys, geometry: Geometry, modulation: Modulation) -> float:
        """The brightest pixel that the pattern makes, over the bare beam's mean."""
        import torch  # here, so that reading a calibration does not load it

        from labapp_recon.defocus.optics import Optics

        geometry = replace(geometry, object_shape=(greys.shape[0], greys.shape[1]))
        question = (greys.tobytes(), geometry, modulation)
        if question != self._question:
            if self._optics is None or self._optics.geometry != geometry:
                self._optics = Optics(geometry, geometry.lossless_binning)
            phase_rad = torch.from_numpy(greys.astype(np.float32)) * (modulation.phase_range_rad / 255)
            intensity = self._optics.intensity(self._optics.transmittance(phase_rad, modulation))
            self._question = question
            self._answer = float(intensity.max())
        return self._answer
