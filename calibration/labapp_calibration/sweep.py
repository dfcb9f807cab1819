"""The filter settings that a calibration visits."""

import itertools
import math

import numpy as np

from labapp_drivers.filters import FilterSeries

_STEP = 0.35
_MOST_SETTINGS = 60


def is_graded(filters: FilterSeries) -> bool:
    return any(stage.continuous for stage in filters.stages)


def sweep_densities(filters: FilterSeries) -> list[float]:
    """From the darkest to the clearest: every combination of slots, or even steps if a filter is graded."""
    clearest, darkest = filters.density_range
    if is_graded(filters):
        count = min(max(5, math.ceil((darkest - clearest) / _STEP) + 1), _MOST_SETTINGS)
        wanted = set(np.linspace(clearest, darkest, count).tolist())
    else:
        wanted = set(map(filters.density, itertools.product(*(stage.positions for stage in filters.stages))))
    reached = sorted(
        {round(filters.density(filters.position_for(density)), 6) for density in wanted}, reverse=True
    )
    return [
        reached[index]
        for index in sorted({*np.linspace(0, len(reached) - 1, _MOST_SETTINGS).round().astype(int)})
    ]
