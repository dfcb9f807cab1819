"""The two ways in which imported frames get their optics and their noise."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from labapp.formats.stack import FrameStack
from labapp.storage.reference import Reference
from labapp_calibration.planning import noise_for
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import bad_pixels_of, calibrated_offset_counts, electron_variance
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.hologram.autofocus import find_distance_m
from labapp_recon.hologram.illumination import broad_illumination
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import NEVER_SATURATES, CameraNoise
from labapp_recon.noise.pixel_noise import mean_signal, pixel_noise_variance

Map = NDArray[np.float32]
_DIMMEST_BACKGROUND = 0.02  # of its mean; dividing by less would only magnify noise
_VARIANCE_TOLERANCE = 0.15


class PlaneWave:
    """A specimen on the camera's grid. Only frames given in photons get a photon count."""

    modulation = Modulation()

    def __init__(
        self,
        stack: FrameStack,
        geometry: Geometry,
        distance_m: float | Literal["auto"],
        units: str,
        dark: Map | None,
        background: Map | None,
    ) -> None:
        offset = 0.0 if dark is None else dark
        flat = None
        noise = None
        if background is not None:
            flat = _floored((background - offset) / mean_signal(background - offset))
        first = stack.frame(0).astype(np.float32) - offset
        mean_signal(first)  # refuses a frame with no light
        if units == "photons":
            noise = _shot_noise(first)
        if isinstance(distance_m, str):
            wavelength_m = geometry.wavelength_m / geometry.medium_index
            flattened = np.nan_to_num(first if flat is None else first / flat, nan=mean_signal(first))
            distance_m = find_distance_m(flattened, wavelength_m, geometry.camera_pitch_m)
        if distance_m == 0:
            raise LabError("At a distance of 0 a phase object leaves no trace; give the defocus distance.")
        self.geometry = replace(geometry, distance_m=distance_m)
        if flat is None:
            surface = broad_illumination(np.nan_to_num(first, nan=mean_signal(first)), self.geometry)
            flat = None if surface is None else _floored(surface)
        self.with_flat = flat is not None
        self._reference = Reference(
            noise,
            offset,
            flat=flat,
            exposure_s=stack.exposure_s or math.nan,
            em_gain_setting=stack.em_gain or math.nan,
        )

    def describe(self, frame: NDArray[Any]) -> tuple[float, Reference]:
        """The frame's light level, and what goes with it."""
        return mean_signal(frame) if self._reference.noise else math.nan, self._reference


class OnBench:
    """Frames of a calibrated bench. Each frame's light level is estimated from its mean."""

    with_flat = False

    def __init__(
        self, stack: FrameStack, calibration: Calibration, units: str, dark: Map | None, em_gain: float | None
    ) -> None:
        self.geometry, self.modulation = calibration.geometry, calibration.modulation
        if stack.shape != self.geometry.camera_shape:
            raise LabError(
                "{} has frames of {} x {} pixels, but the bench's camera has {} x {}. "
                "Name the right --bench, or give --wavelength, --pixel and --distance.".format(
                    stack.path, *stack.shape, *self.geometry.camera_shape
                )
            )
        camera = needed(calibration.camera, "camera")
        self._calibration, self._units, self._dark = calibration, units, dark
        em_gain = stack.em_gain if em_gain is None and units == "counts" else em_gain
        self._exposure_s = stack.exposure_s or needed(calibration.photons, "photons").steady_exposure_s
        self._gains = camera.gains if em_gain is None else (camera.gain(em_gain),)
        self._references: dict[CameraNoise, Reference] = {}

    def describe(self, frame: NDArray[Any]) -> tuple[float, Reference]:
        values = frame.astype(np.float32)
        return self._in_photons(values) if self._units == "photons" else self._in_counts(values)

    def _in_photons(self, values: Map) -> tuple[float, Reference]:
        photons = mean_signal(values)
        noise = noise_for(self._calibration, photons)
        noise = replace(noise, electrons_per_count=noise.em_gain, saturation_counts=NEVER_SATURATES)
        # Counting electrons would misread frames whose noise is not this camera's.
        if abs(pixel_noise_variance(values) / electron_variance(noise, photons) - 1) > _VARIANCE_TOLERANCE:
            noise = _shot_noise(values)
        return photons, self._references.setdefault(noise, Reference(noise, -noise.background_e))

    def _in_counts(self, values: Map) -> tuple[float, Reference]:
        """The gain is the one at which the frame's grain fits its mean."""
        mean_counts = float(np.nanmean(values))
        grain = pixel_noise_variance(values)
        candidates = []
        for gain in self._gains:
            noise = self._calibration.noise(gain.setting, self._exposure_s)
            dark_counts = gain.offset_counts if self._dark is None else float(self._dark.mean())
            photons = (mean_counts - dark_counts) / noise.counts_per_photon / (1 + noise.smear_fraction)
            if photons > 0:
                expected = electron_variance(noise, photons) * noise.counts_per_photon**2
                candidates.append((abs(grain / expected - 1), gain.setting, photons, noise))
        if not candidates:
            raise LabError(
                "A frame is no brighter than the camera's dark level. For photons, pass --units photons."
            )
        mismatch, setting, photons, noise = min(candidates)
        if mismatch > _VARIANCE_TOLERANCE and len(self._gains) > 1:
            raise LabError(
                "These frames' noise fits no gain of the bench's camera. Name the right --bench and "
                "--calibration, give --em-gain, or pass --units photons if they are not raw counts."
            )
        if noise not in self._references:
            offset = (
                calibrated_offset_counts(self._calibration, setting, self._exposure_s)
                if self._dark is None
                else self._dark - np.float32(noise.background_e * noise.counts_per_photon)
            )
            self._references[noise] = Reference(
                noise, offset, bad_pixels_of(self._calibration), em_gain_setting=setting
            )
        return photons, self._references[noise]


def _floored(flat: NDArray[np.floating]) -> Map:
    return np.asarray(np.maximum(flat, _DIMMEST_BACKGROUND), np.float32)


def _shot_noise(photons: Map) -> CameraNoise:
    excess = round(max(pixel_noise_variance(photons) / mean_signal(photons), 1.0), 1)
    return CameraNoise(1.0, 0.0, excess_noise_squared=excess, saturation_counts=NEVER_SATURATES)
