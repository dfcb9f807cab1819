"""What is known about a run of frames, apart from the optics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labapp_recon.noise.camera import CameraNoise


@dataclass(frozen=True, eq=False)
class Conditions:
    """photons in a pixel = (counts - offset_counts) / noise.counts_per_photon - noise.background_e"""

    photons: float  # mean detected per pixel, for the bare beam
    noise: CameraNoise
    offset_counts: NDArray[np.float32] | float = 0.0
    bad_pixels: NDArray[np.bool_] | None = None
    flat: NDArray[np.float32] | None = None  # a background frame of mean 1 that frames are divided by
    calibrated: bool = True  # False: the level and the noise are guesses from a frame's own grain
