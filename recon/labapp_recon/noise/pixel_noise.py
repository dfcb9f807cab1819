"""What a frame's own pixel noise says about a camera that nobody calibrated."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.noise.camera import NEVER_SATURATES, CameraNoise
from labapp_recon.noise.conditions import Conditions

_MOST_PHOTONS = 1e4  # a frame that seems cleaner than this is limited by the model, not by its noise


def pixel_noise_variance(frame: NDArray[np.floating]) -> float:
    """The noise variance, from the finest checkerboard component, which diffraction hardly feeds."""
    if min(frame.shape) < 8:
        raise LabError(
            f"A frame of {frame.shape[0]} x {frame.shape[1]} pixels is too small; 8 x 8 is the least."
        )
    squares = np.diff(np.diff(frame, 2, axis=0), 2, axis=1) ** 2 / 36
    return float(np.nanmean(np.minimum(squares, 100 * np.nanmean(squares))))  # hot pixels are capped


def mean_signal(signal: NDArray[np.floating]) -> float:
    mean = float(np.nanmean(signal, dtype=np.float64))
    if not 0 < mean < np.inf:
        raise LabError("A frame holds no light: it is no brighter than the dark level.")
    return mean


def guessed_conditions(frame: NDArray[Any], known: Conditions) -> Conditions:
    """Treats the frame as shot noise alone, at the level that explains its pixel noise."""
    signal = frame.astype(np.float32) - known.offset_counts
    mean = mean_signal(signal)
    photons = mean**2 / max(pixel_noise_variance(signal), mean**2 / _MOST_PHOTONS)
    noise = CameraNoise(1.0, 0.0, electrons_per_count=photons / mean, saturation_counts=NEVER_SATURATES)
    return replace(known, photons=photons, noise=noise)


def shot_noise(photons: NDArray[np.floating]) -> CameraNoise:
    """For a frame that is already in photons: the excess noise that it shows."""
    excess = round(max(pixel_noise_variance(photons) / mean_signal(photons), 1.0), 1)
    return CameraNoise(1.0, 0.0, excess_noise_squared=excess, saturation_counts=NEVER_SATURATES)
