"""Finds how the LEDs' light spreads.

Its curvature is 1 / height for bare LEDs and 0 if collimated. A table with wrong signs gives -1 / height.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.microscope.bright_field import LEAST_FRAMES, LINEAR_RADIUS_PX, BrightField
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs, tangents_of
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.microscope.trials import Read, Trials, detail, position_m, region_at, side_for

_USUAL_HEIGHT_M = 0.1
_MEASURABLE = 0.02  # a change of the light's direction, in pupil radii
_WITHIN_REACH = 0.06  # of the linear fit, in pupil radii
_HOLDS_SPECIMEN = 0.6  # the most `BrightField.misfit`
_CORNERS = np.array(list(product((-1, 1), repeat=2)))


def measured_curvature(
    read: Read, microscope: Microscope, setup: Setup, bright: NDArray[np.intp]
) -> float | None:
    """From how the bright field shifts across a large field. None where that does not settle it."""
    size_px = side_for(LINEAR_RADIUS_PX, microscope)
    px_per_radius = (
        setup.numerical_aperture * (microscope.led_height_m or _USUAL_HEIGHT_M) / microscope.pixel_m
    )
    farthest_px = (np.array(microscope.frame_shape) - size_px).max() / 2
    if len(bright) < LEAST_FRAMES or farthest_px < _MEASURABLE * px_per_radius:
        return None
    curvature = 0.0
    for reach_px in sorted({min(_WITHIN_REACH * px_per_radius, farthest_px), farthest_px}):
        places_m, shifts = [], []
        for region in (region_at(reach_px * corner, size_px, microscope) for corner in _CORNERS):
            fit = BrightField(read(region), microscope, bright)
            place_m = position_m(region, microscope)
            found = fit.aligned(replace(setup, curvature=curvature).at(place_m), setup.modes_rad)
            if fit.misfit(found, found.modes_rad) < _HOLDS_SPECIMEN:
                places_m.append(place_m)
                shifts.append(tangents_of(found.sines[bright]).mean(0))
        if (
            slope := _slope(np.array(places_m), np.array(shifts), _MEASURABLE * setup.numerical_aperture)
        ) is None:
            return curvature or None
        curvature = -slope
    return curvature


def _slope(places_m: Pairs, shifts: Pairs, tolerance: float) -> float | None:
    if len(np.unique(places_m, axis=0)) < 2:
        return None
    places_m = places_m - places_m.mean(0)
    shifts = shifts - shifts.mean(0)
    slope = float(np.vdot(places_m, shifts) / np.vdot(places_m, places_m))
    return slope if np.std(shifts - slope * places_m) < tolerance else None


def badnesses(read: Read, microscope: Microscope, setups: list[Setup]) -> NDArray[np.float64]:
    """Of setups that differ in curvature, as logarithms of misfits in a region far from the centre."""
    sides_px = np.array(microscope.frame_shape)
    regions = [
        region_at(sides_px * corner, side_for(LINEAR_RADIUS_PX, microscope), microscope)
        for corner in _CORNERS
    ]
    region = max(regions, key=lambda region: detail(read(region)))
    trials = Trials(read, microscope, [region], setups[0])

    def badness(setup: Setup) -> float:
        tile = trials.settled(setup)[0]
        image = tile.image(2)
        # A small field fits either way, but the wrong choice leaves a bowl in the phase.
        bowl = math.log(1.001 - abs(image.sum()) / (np.abs(image).sum() + 1e-30))
        return tile.score + math.log(tile.fit().residual + 1e-30) + bowl

    return np.array([badness(setup) for setup in setups])
