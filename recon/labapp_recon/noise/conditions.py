"""What is known of an exposure apart from its optics: one record, from the camera to the solver."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.beam_change import BeamChange
from labapp_recon.noise.camera import CameraNoise


@dataclass(frozen=True, eq=False)
class Conditions:
    """photons in a pixel = (counts - offset_counts) / noise.counts_per_photon - noise.background_e"""

    photons: float = math.nan  # mean detected per pixel, for the bare beam
    noise: CameraNoise | None = None  # None: nobody calibrated the camera
    offset_counts: NDArray[np.float32] | float = 0.0  # a frame with no electrons but the hot pixels'
    bad_pixels: NDArray[np.bool_] | None = None
    flat: NDArray[np.float32] | None = None  # a background frame of mean 1 that frames are divided by
    exposure_s: float = math.nan
    em_gain_setting: float = math.nan
    photons_uncertainty: float = math.nan  # one sigma
    dark_frames: NDArray[Any] | None = None
    beam_frames: NDArray[Any] | None = None  # with nothing on the SLM
    beam_change: BeamChange = field(default_factory=BeamChange)  # as the latest references show it
    facts: Mapping[str, Any] = field(default_factory=dict)  # as JSON: how these were found
