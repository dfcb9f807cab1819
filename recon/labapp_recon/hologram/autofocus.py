"""The distance of one frame from its specimen, with the evidence for it."""

import math
from dataclasses import replace

import numpy as np

from labapp_recon.hologram.cleaning import clean
from labapp_recon.hologram.focus import FocusSearch
from labapp_recon.hologram.measurement import HologramMeasurement
from labapp_recon.hologram.planes import Focus
from labapp_recon.hologram.propagation import Propagator
from labapp_recon.progress import Progress, silent
from labapp_recon.threads import yielding_cores

_STEPS = (0.14, 0.05, 0.018)  # in the logarithm of the distance
_MOST_MOVES = 4
_USUAL_TRIALS = 16
# The limits lie between synthetic specimens in one plane and particles spread through a volume.
_LEAST_DEPTH = 0.06
_TELLING_DIP = 0.015
_TELLING_RINGS = 10.0


def autofocus(measurement: HologramMeasurement, progress: Progress = silent) -> Focus:
    """Of the first plane, whatever its stated distance."""
    with yielding_cores(progress) as report:
        return _searched(measurement, report)


def _searched(measurement: HologramMeasurement, progress: Progress) -> Focus:
    # A point source's magnification is not known yet, so the search is on the sensor's own pixels.
    propagator = Propagator.of(measurement.geometry, replace(measurement.planes, source_distance_m=None))
    wavelength_px = propagator.wavelength_px
    typical = propagator.at((min(measurement.shape) / 12) ** 2 / wavelength_px)
    search = FocusSearch(clean(measurement.frames[:1], measurement.conditions[:1], typical), typical)

    def cost(area_px2: float) -> float:
        progress("Focusing", min(len(search.costs), _USUAL_TRIALS), _USUAL_TRIALS)
        return search.cost(round(area_px2, 6))

    def dips_at(area_px2: float) -> bool:
        """A quick measure counts too: an aperture in another plane can rule the curve."""
        if search.dips[:, abs(np.log(search.areas_px2 / area_px2)) < _STEPS[1]].max(initial=0) > _TELLING_DIP:
            return True
        return all(cost(area_px2) < cost(area_px2 * math.exp(side * _STEPS[1])) for side in (-1, 1))

    best = min(search.proposals(2), key=cost, default=search.areas_px2[0])
    for step in _STEPS:
        for _ in range(_MOST_MOVES):
            start = best
            best = min(best, best * math.exp(-step), best * math.exp(step), key=cost)
            if best == start:
                break
    for side in (-1, 1):
        cost(best * math.exp(side * _STEPS[0]))
    depth = min(value for area, value in search.costs.items() if abs(math.log(area / best)) > 0.13) - cost(
        best
    )
    confidence = depth / _LEAST_DEPTH
    for area_px2, prominence in search.rings[:1]:
        # Rings are a second witness, and a finer one. Lens-like bodies draw the curve's lowest point away.
        agrees = depth > 0 and abs(math.log(area_px2 / best)) < _STEPS[1]
        if agrees or (confidence < 1 <= prominence / _TELLING_RINGS and dips_at(area_px2)):
            confidence = max(confidence, prominence / _TELLING_RINGS)
            best = area_px2
    areas_px2, costs = zip(*sorted(search.costs.items()), strict=True)
    metres_per_px2 = measurement.geometry.camera_pitch_m / wavelength_px
    planes = measurement.planes
    return Focus(
        planes.distance_of(best * metres_per_px2) if confidence >= 1 else math.nan,
        confidence,
        tuple(planes.distance_of(area * metres_per_px2) for area in areas_px2),
        tuple(value - min(costs) for value in costs),
    )
