"""How a dataset stores each exposure's conditions.

Each light level has one set of maps and reference frames. Each exposure has one small row of numbers, which
follows the drift. Both are laid out before the run, so that recording changes no HDF5 structure.
"""

import math
from dataclasses import astuple, fields, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.noise.camera import CameraNoise
from labapp_recon.noise.conditions import Conditions

MAPS = ("offset_counts", "bad_pixels", "flat")
REFERENCE_FRAMES = ("dark_frames", "beam_frames")
_OWN_FIELDS = ("photons", "exposure_s", "em_gain_setting")
_NOISE_FIELDS = [noise_field.name for noise_field in fields(CameraNoise)]
CAMERA_STATE = np.dtype([(name, "<f8") for name in (*_OWN_FIELDS, "mean_offset_counts", *_NOISE_FIELDS)])


@lru_cache(maxsize=1)
def camera_state(conditions: Conditions) -> NDArray[np.void]:
    noise = astuple(conditions.noise) if conditions.noise else (math.nan,) * len(_NOISE_FIELDS)
    own = (getattr(conditions, name) for name in _OWN_FIELDS)
    return np.array((*own, _mean(conditions.offset_counts), *noise), CAMERA_STATE)


def in_state(level: Conditions, state: np.void) -> Conditions:
    """A level's maps, as they stood for one exposure."""
    noise = CameraNoise(*(float(state[name]) for name in _NOISE_FIELDS))
    drift_counts = float(state["mean_offset_counts"]) - _mean(level.offset_counts)
    own: dict[str, Any] = {name: float(state[name]) for name in _OWN_FIELDS}
    return replace(
        level,
        noise=None if math.isnan(noise.em_gain) else noise,
        offset_counts=level.offset_counts + drift_counts,
        **own,
    )


def level_arrays(conditions: Conditions) -> dict[str, NDArray[Any]]:
    arrays = {name: getattr(conditions, name) for name in (*MAPS, *REFERENCE_FRAMES)}
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def _mean(values: NDArray[np.float32] | float) -> float:
    return float(np.mean(values, dtype=np.float64))
