"""Imports frames of a calibrated defocus bench."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.formats.stack import FrameStack
from labapp.jobs.requests.data import FramesRequest
from labapp.modalities.base import Imported
from labapp.modalities.defocus import Defocus
from labapp.modalities.importing import imported_frames
from labapp.storage.recorder import Capture
from labapp_calibration.planning import noise_for
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import bad_pixels_of, calibrated_offset_counts, electron_variance
from labapp_recon.errors import LabError
from labapp_recon.noise.camera import NEVER_SATURATES, CameraNoise
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.pixel_noise import mean_signal, pixel_noise_variance, shot_noise

Map = NDArray[np.float32]
_VARIANCE_TOLERANCE = 0.15
_STATED_GAIN_TOLERANCE = 1.25
_LARGEST_PIXEL_PATTERN = (
    0.02  # of the signal: a sensor's pixels differ, which adds to the noise in bright light
)


@contextmanager
def imported(request: FramesRequest[Any]) -> Iterator[Imported]:
    with imported_frames(request) as source:
        calibration = Defocus.calibration_of(request.bench, request.calibration)
        frames = _BenchFrames(source.stack, calibration, source.units, source.dark, request.em_gain)
        modality = Defocus(calibration.geometry, calibration.modulation)
        yield (
            source.plan(modality, frames.capture(0), source.stack.count),
            map(frames.capture, range(source.stack.count)),
        )


def _require_fitting(setting: float, variance: float, expected: float, signal_counts: float) -> None:
    most = expected * _STATED_GAIN_TOLERANCE + (_LARGEST_PIXEL_PATTERN * signal_counts) ** 2
    if not expected / _STATED_GAIN_TOLERANCE <= variance <= most:
        raise LabError(
            f"A frame's noise contradicts an EM gain of {setting:g}: its variance is "
            f"{variance / expected:.2g} times what that gain gives, so its photon count would be wrong. "
            "Give the right --em-gain, or leave it out to have it found, and check --calibration and --dark."
        )


class _BenchFrames:
    """Each frame's light level is estimated from its mean."""

    def __init__(
        self, stack: FrameStack, calibration: Calibration, units: str, dark: Map | None, em_gain: float | None
    ) -> None:
        if stack.shape != calibration.geometry.camera_shape:
            raise LabError(
                "{} has frames of {} x {} pixels, but the bench's camera has {} x {}. "
                "Name the right --bench, or give --wavelength, --pixel and --distance.".format(
                    stack.path, *stack.shape, *calibration.geometry.camera_shape
                )
            )
        camera = needed(calibration.camera, "camera")
        self._stack, self._calibration, self._units, self._dark = stack, calibration, units, dark
        em_gain = stack.em_gain if em_gain is None and units == "counts" else em_gain
        self._exposure_s = stack.exposure_s or needed(calibration.photons, "photons").steady_exposure_s
        self._gains = camera.gains if em_gain is None else (camera.gain(em_gain),)
        self._gain_is_stated = em_gain is not None
        self._references: dict[CameraNoise, Conditions] = {}

    def capture(self, index: int) -> Capture:
        frame = self._stack.frame(index)
        conditions = (self._in_photons if self._units == "photons" else self._in_counts)(
            frame.astype(np.float32)
        )
        return Capture(frame[None], [conditions], conditions.photons)

    def _in_photons(self, values: Map) -> Conditions:
        photons = mean_signal(values)
        noise = noise_for(self._calibration, photons)
        noise = replace(noise, electrons_per_count=noise.em_gain, saturation_counts=NEVER_SATURATES)
        # Counting electrons would misread frames whose noise is not this camera's.
        if abs(pixel_noise_variance(values) / electron_variance(noise, photons) - 1) > _VARIANCE_TOLERANCE:
            noise = shot_noise(values)
        return Conditions(photons, noise, -noise.background_e)

    def _in_counts(self, values: Map) -> Conditions:
        """The gain is the one at which the frame's pixel noise fits its mean."""
        mean_counts = float(np.nanmean(values))
        variance = pixel_noise_variance(values)
        candidates = []
        for gain in self._gains:
            noise = self._calibration.noise(gain.setting, self._exposure_s)
            dark_counts = gain.offset_counts if self._dark is None else float(self._dark.mean())
            photons = (mean_counts - dark_counts) / noise.counts_per_photon / (1 + noise.smear_fraction)
            if photons > 0:
                expected = electron_variance(noise, photons) * noise.counts_per_photon**2
                candidates.append((abs(variance / expected - 1), gain.setting, photons, noise))
                if self._gain_is_stated:
                    _require_fitting(gain.setting, variance, expected, mean_counts - dark_counts)
        if not candidates:
            raise LabError(
                "A frame is no brighter than the camera's dark level. For photons, pass --units photons."
            )
        mismatch, setting, photons, noise = min(candidates)
        if mismatch > _VARIANCE_TOLERANCE and not self._gain_is_stated and len(self._gains) > 1:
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
            self._references[noise] = Conditions(
                photons, noise, offset, bad_pixels_of(self._calibration), em_gain_setting=setting
            )
        return replace(self._references[noise], photons=photons)
