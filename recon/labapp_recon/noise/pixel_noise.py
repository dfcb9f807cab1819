"""What a frame's own grain says about a camera that nobody calibrated."""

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


def _surround(signal: NDArray[np.floating]) -> float:
    """A specimen that absorbs leaves less light than fell on it, but most of a frame shows the bare beam."""
    rows, columns = (side // 4 for side in signal.shape)
    return float(np.nanmedian(signal[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4).mean((1, 3))))


def guessed_conditions(
    frame: NDArray[Any],
    offset_counts: NDArray[np.float32] | float,
    flat: NDArray[np.float32] | None,
    absorbing: bool,
) -> Conditions:
    """Treats the frame as shot noise alone, at the level that explains its grain."""
    signal = frame.astype(np.float32) - offset_counts
    mean = mean_signal(signal)
    if absorbing:
        mean = max(mean, _surround(signal if flat is None else signal / flat))
    photons = mean**2 / max(pixel_noise_variance(signal), mean**2 / _MOST_PHOTONS)
    noise = CameraNoise(1.0, 0.0, electrons_per_count=photons / mean, saturation_counts=NEVER_SATURATES)
    return Conditions(photons, noise, offset_counts, flat=flat, calibrated=False)
