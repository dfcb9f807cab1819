"""From an aperture-scan bench's counts to amplitudes on the object's grid."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_calibration.fits.frames import Image, without_smear
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import ReferenceReader, electron_variance
from labapp_recon.noise.conditions import Conditions
from labapp_recon.ptychography.scan.apertures import ApertureScan

_MODEL_ERROR = 0.03  # of a frame's typical amplitude
_RIM_PX = 4  # the window's edge scatters light that a periodic image does not


class FrameReader:
    def __init__(self, calibration: Calibration, scan: ApertureScan) -> None:
        self.relay = needed(needed(calibration.alignment, "geometry").relay, "geometry")
        self.scan = self.relay.as_seen(scan)
        self.references = ReferenceReader(calibration)
        self.inside = np.pad(np.ones((scan.side_px - 2 * _RIM_PX,) * 2, np.bool_), _RIM_PX)
        self.calibration = calibration
        self.camera_shape = calibration.bench.camera_shape

    def photons(self, counts: NDArray[Any], conditions: Conditions) -> Image:
        """Detected in each camera pixel, at the object's pixels. The offset given is the darks' mean."""
        noise = conditions.noise
        assert noise is not None
        bad = self.references.bad_pixels
        offset = self.references.offset_counts(float(conditions.offset_counts), noise, conditions.exposure_s)
        image = (counts - offset) / np.float32(noise.counts_per_photon) - np.float32(noise.background_e)
        if bad.any():
            image[bad] = ndimage.median_filter(image, 3)[bad]
        return self.relay.on_object(without_smear(image, noise.smear_fraction), self.scan.side_px)

    def amplitudes(self, counts: NDArray[Any], conditions: Conditions) -> tuple[Image, float]:
        """With white as 1, and their noise. Noise below zero keeps its sign, so that darkness stays dark."""
        photons = self.photons(counts, conditions)
        white, noise = conditions.photons, conditions.noise
        assert noise is not None
        pixels = self.relay.pixels_averaged(self.scan.side_px)
        # In a square root, shot noise is the same everywhere, and the camera's own is largest in the dark.
        own = math.sqrt(electron_variance(noise, 0) / pixels)
        light = ndimage.uniform_filter(photons, 3).clip(0)
        variance = noise.excess_noise_squared / (4 * pixels) + float(np.mean(own**2 / (2 * light + own)))
        variance += _MODEL_ERROR**2 * float(np.abs(photons).mean())
        amplitudes = np.asarray(np.sign(photons) * np.sqrt(np.abs(photons) / white), np.float32)
        return amplitudes, math.sqrt(variance / white)

    def stack(
        self, frames: NDArray[Any], conditions: Sequence[Conditions]
    ) -> tuple[Image, NDArray[np.bool_], Image]:
        amplitudes, noise = zip(*map(self.amplitudes, frames, conditions), strict=True)
        return np.array(amplitudes), np.tile(self.inside, (len(frames), 1, 1)), np.array(noise, np.float32)
