"""When and how one measurement of a stored file was taken."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.storage.checked import DamagedError
from labapp.storage.stored import StoredFile

_MOST_LISTED = 5


def time_of(stored: StoredFile, index: int) -> float:
    """Seconds since the first. NaN unless labapp took it: an import's clock says nothing of its frames."""
    return float(stored.times_s[index]) if stored.origin.source == "acquired" else math.nan


def camera_settings(stored: StoredFile, index: int) -> NDArray[np.float64]:
    """(2, exposures): the exposures in seconds, and the EM gains. NaN where they are not known."""
    settings = np.full((2, stored.modality.exposure_count), np.nan)
    with suppress(DamagedError):  # which an older result raises, as it has none
        states = stored.stack("data/camera_state")[index].reshape(-1)
        settings[:] = states["exposure_s"], states["em_gain_setting"]
    return settings


def facts_of(stored: StoredFile, index: int) -> dict[str, str]:
    """For people. What is not known is said to be so."""
    modality = stored.modality
    exposures_s, gains = camera_settings(stored, index)
    facts = {
        "Data": str(stored.origin),
        "Holds": f"{modality.counted(len(stored))} {modality.summary()}",
        "Sample": stored.sample,
        "Time": _time_text(stored, index),
        "Exposure": _listed(exposures_s * 1e3, " ms"),
        "EM gain": _listed(gains, ""),
        "Light": _listed([stored.photons[index]], " photons per pixel"),
    }
    if len(levels := stored.levels_requested) > 1:
        facts["Levels"] = _listed(levels, " photons per pixel")
    return {name: text or "not recorded" for name, text in facts.items()}


def _time_text(stored: StoredFile, index: int) -> str:
    if math.isnan(since_s := time_of(stored, index)):
        return ""
    moment = datetime.fromtimestamp(stored.unix_times_s[index])
    return f"{moment:%Y-%m-%d %H:%M:%S}" + f", +{since_s:.2f} s" * bool(index)


def _listed(values: Iterable[Any], unit: str) -> str:
    texts = list(dict.fromkeys(f"{float(f'{value:.3g}'):g}" for value in sorted(values) if value == value))
    if len(texts) > _MOST_LISTED:
        return f"{texts[0]} to {texts[-1]}{unit}"
    return ", ".join(texts) + unit * bool(texts)
