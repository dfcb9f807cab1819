"""From an aperture-scan bench's counts to amplitudes on the object's grid."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.registration import phase_cross_correlation

from labapp_calibration.fits.frames import Image, without_smear
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import ReferenceReader, electron_variance
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.rays import struck_pixels
from labapp_recon.ptychography.scan.apertures import ApertureScan
from labapp_recon.ptychography.scan.forward import Lighting
from labapp_recon.ptychography.scan.measurement import NOT_LOOKED_AT, CameraLaw, ScanMeasurement, Slip

_MODEL_ERROR = 0.03  # of a frame's typical amplitude
_FITTED_ERROR = 0.12  # what a likelihood takes it for, because it is alike from pixel to pixel
_LEAST_FLOOR = 0.15  # of a frame's mean: resampling spreads the bright parts' noise
_RIM_PX = 4  # the window's edge scatters light that a periodic image does not
_DIMMEST_BEAM = 0.01
_SPILL_WIDTHS = (0.6, 1.6)  # of the central aperture's blur, from the window's edge


@dataclass(frozen=True, eq=False)
class ReadFrame:
    """One aperture's part of a `ScanMeasurement`."""

    amplitudes: Image
    noise: float
    slope: float
    floor: float
    margin: float
    spill: float


class FrameReader:
    def __init__(self, calibration: Calibration, scan: ApertureScan) -> None:
        alignment = needed(calibration.alignment, "geometry")
        self.relay = needed(alignment.relay, "geometry")
        self.scan = self.relay.as_seen(scan)
        self.references = ReferenceReader(calibration)
        self.calibration = calibration
        self.camera_shape = calibration.bench.camera_shape
        beam = None
        if alignment.relay_beam:
            beam = np.sqrt(
                self.relay.on_object(alignment.relay_beam.array(), scan.side_px).clip(_DIMMEST_BEAM)
            )
        self._lighting = Lighting(beam, self.relay.wavefront_rad(scan.side_px))
        self._inside = np.pad(np.ones((scan.side_px - 2 * _RIM_PX,) * 2, np.bool_), _RIM_PX)
        across = self.relay.across_window(self.camera_shape)
        near, far = (0.5 + width / scan.diameter for width in _SPILL_WIDTHS)
        beside = (np.abs(across) < 0.5).any(0)
        strips = (beside & (near < outward) & (outward < far) for outward in (*across, *-across))
        self._strips = [strip for strip in strips if strip.any()]

    def _on_camera(self, counts: NDArray[Any], conditions: Conditions) -> Image:
        """Photons detected in each pixel. The offset given is the darks' mean."""
        noise = conditions.noise
        assert noise is not None
        bad = self.references.bad_pixels
        offset = self.references.offset_counts(float(conditions.offset_counts), noise, conditions.exposure_s)
        image = (counts - offset) / np.float32(noise.counts_per_photon) - np.float32(noise.background_e)
        image[bad] = 0
        bright = max(float(np.quantile(image, 0.99)), 0) + math.sqrt(electron_variance(noise, 0))
        if (struck := struck_pixels(torch.from_numpy(image)[None], bright, float(image.max()))) is not None:
            bad = bad | ndimage.binary_dilation(struck[0].numpy())
        if bad.any():
            total, good = (ndimage.gaussian_filter(~bad * part, 1.0) for part in (image, np.float32(1)))
            image[bad] = total[bad] / np.maximum(good[bad], 1e-6)
        return without_smear(image, noise.smear_fraction)

    def photons(self, counts: NDArray[Any], conditions: Conditions) -> Image:
        """Detected in each camera pixel, at the object's pixels."""
        return self.relay.on_object(self._on_camera(counts, conditions), self.scan.side_px)

    def read(self, counts: NDArray[Any], conditions: Conditions) -> ReadFrame:
        """With white as 1. Noise below zero keeps its sign, so that darkness stays dark."""
        image = self._on_camera(counts, conditions)
        photons = self.relay.on_object(image, self.scan.side_px)
        white, noise = conditions.photons, conditions.noise
        assert noise is not None
        pixels = self.relay.pixels_averaged(self.scan.side_px)
        mean = float(np.abs(photons).mean())
        # In a square root, shot noise is the same everywhere, and the camera's own is largest in the dark.
        own = math.sqrt(electron_variance(noise, 0) / pixels)
        light = ndimage.uniform_filter(photons, 3).clip(0)
        shot = noise.excess_noise_squared / (4 * pixels) + _MODEL_ERROR**2 * mean
        variance = shot + float(np.mean(own**2 / (2 * light + own)))
        margin = (_FITTED_ERROR**2 - _MODEL_ERROR**2) * mean
        slope = 4 * (shot + margin)
        floor = own**2 / slope + (noise.smear_fraction + _LEAST_FLOOR) * mean
        amplitudes = np.asarray(np.sign(photons) * np.sqrt(np.abs(photons) / white), np.float32)
        spill = self._spill(image, mean, electron_variance(noise, mean))
        return ReadFrame(
            amplitudes, math.sqrt(variance / white), slope / white, floor / white, margin / white, spill
        )

    def slip_px(self, first: tuple[NDArray[Any], Conditions], last: tuple[NDArray[Any], Conditions]) -> float:
        """Between two frames through the central aperture, beyond their noise. In the image's pixels."""
        blur_px = self.relay.window_side_px / self.scan.diameter / 4
        images = [ndimage.gaussian_filter(self._on_camera(*frame), blur_px) for frame in (first, last)]
        shift_px = phase_cross_correlation(*images, upsample_factor=20, normalization=None)[0]
        noise = first[1].noise
        assert noise is not None
        variance = electron_variance(noise, max(float(images[0].max()), 0))
        sharpness = min(float(np.square(slopes).sum()) for slopes in np.gradient(images[0]))
        sigma_px = math.sqrt(2 * variance / max(sharpness, 1e-20))
        return max(math.hypot(*shift_px) - 3 * sigma_px, 0) * self.scan.side_px / self.relay.window_side_px

    def _spill(self, image: Image, inside: float, variance: float) -> float:
        """The brightest strip beside the window, less the darkest and their noise, over the mean inside."""
        if not self._strips:
            return 0.0
        means = [float(image[strip].mean()) for strip in self._strips]
        sigma = math.sqrt(variance / min(strip.sum() for strip in self._strips))
        return max(max(means) - min(means) - 4 * sigma, 0) / max(inside, 1e-9)

    def measurement(self, frames: Mapping[int, ReadFrame], slip: Slip = NOT_LOOKED_AT) -> ScanMeasurement:
        """Of these apertures, by their numbers. The central one must be among them."""
        scan = self.scan
        amplitudes, mask = np.zeros(scan.stack_shape, np.float32), np.zeros(scan.stack_shape, np.bool_)
        central = frames[int(scan.centre_first[0])]
        for number, frame in frames.items():
            amplitudes[number] = frame.amplitudes
            mask[number] = self._inside
        filled = [frames.get(number, central) for number in range(scan.count)]
        noise, slopes, floors, margins = np.array(
            [(each.noise, each.slope, each.floor, each.margin) for each in filled], np.float32
        ).T
        law = CameraLaw(slopes, floors, margins)
        return ScanMeasurement(scan, amplitudes, mask, noise, self._lighting, law, central.spill, slip)
