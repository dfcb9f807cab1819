"""Dark and bare-beam frames at a run's own settings, and the level that they show."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labapp_calibration.fits.frames import Image, Mask, mean_of, peak_of
from labapp_calibration.fits.transfer import dark_point
from labapp_calibration.readiness import room_light_error
from labapp_calibration.record import Calibration, needed
from labapp_calibration.values import Measurand
from labapp_drivers.bench import Bench
from labapp_recon.noise.camera import CameraNoise

Stack = NDArray[np.uint16]

KEPT_FRAMES = 2
_TOLERATED_STRAY_SHARE = 0.05
_TOLERATED_STRAY_E = 0.05
_LARGEST_EVENT_E = 20.0


def blank(bench: Bench) -> None:
    bench.show(np.zeros(bench.layout.slm.object_shape, np.uint8))


def take_references(bench: Bench, count: int) -> tuple[Stack, Stack]:
    """Dark and beam frames.

    The darks lie between the others, so that a steady drift of the offset cancels.
    """
    bench.unblock_beam()
    beam = [bench.snap() for _ in range(count // 2)]
    bench.block_beam()
    dark = [bench.snap() for _ in range(count)]
    bench.unblock_beam()
    beam += [bench.snap() for _ in range(count - len(beam))]
    return np.stack(dark), np.stack(beam)


def hot_pixels_of(calibration: Calibration) -> Mask:
    hot = np.zeros(calibration.bench.camera_shape, bool)
    hot.flat[list(calibration.dark.hot_pixels if calibration.dark else ())] = True
    return hot


def bad_pixels_of(calibration: Calibration) -> Mask:
    bad = hot_pixels_of(calibration)
    bad.flat[list(calibration.camera.dead_pixels if calibration.camera else ())] = True
    return bad


def frame_mean(frame: NDArray[np.uint16], good: Mask, counts_per_electron: float) -> float:
    """Over the good pixels, with cosmic rays cut down: one of them can outweigh a thousand dim pixels."""
    values = frame[good]
    mean = mean_of(values)
    ceiling = mean + 3 * (peak_of(frame) - mean) + _LARGEST_EVENT_E * counts_per_electron
    return mean_of(np.minimum(values, np.uint16(min(ceiling + 1, 65535))))


def electron_variance(noise: CameraNoise, photons: float) -> float:
    """Of one pixel, in detected electrons squared."""
    electrons = photons * (1 + noise.smear_fraction) + noise.background_e
    return noise.excess_noise_squared * electrons + (noise.read_noise_e / noise.em_gain) ** 2


class ReferenceReader:
    def __init__(self, calibration: Calibration) -> None:
        self._camera, dark = needed(calibration.camera, "camera"), needed(calibration.dark, "dark")
        self.bad_pixels = bad_pixels_of(calibration)
        self._good = ~self.bad_pixels
        zeros = np.zeros(self.bad_pixels.shape, np.float32)
        self._offset_map = dark.offset_map_counts.array() if dark.offset_map_counts else zeros
        self._dark_map = dark.dark_map_e_per_s.array() if dark.dark_map_e_per_s else zeros

    def frames_needed(self, photons: float, noise: CameraNoise, relative_sigma: float) -> int:
        return math.ceil((self._sigma(photons, noise, 1) / photons / relative_sigma) ** 2)

    def mean_counts(self, stack: Stack, noise: CameraNoise) -> float:
        return float(np.mean([frame_mean(frame, self._good, noise.counts_per_photon) for frame in stack]))

    def photons(self, dark: Stack, beam: Stack, noise: CameraNoise) -> tuple[Measurand, float]:
        """The level, with the uncertainty of these frames alone, and the dark frames' mean."""
        dark_counts, beam_counts = (self.mean_counts(stack, noise) for stack in (dark, beam))
        photons = (beam_counts - dark_counts) / noise.counts_per_photon / (1 + noise.smear_fraction)
        return Measurand(value=photons, sigma=self._sigma(max(photons, 0), noise, len(beam))), dark_counts

    def with_stray_light(self, dark: Stack, noise: CameraNoise, photons: float) -> CameraNoise:
        """Stray light hides in the darks' mean, which drifts anyway, but it shows in their variance."""
        point = dark_point(dark[:, self._good], 1)
        variance = point.variance / noise.counts_per_photon**2
        stray_e = (variance - electron_variance(noise, 0)) / noise.excess_noise_squared
        # Besides the variance's own noise, allow the read noise to be 5 % off its calibration.
        margin_e = (
            variance * 5 * math.sqrt(8 / point.samples) + 0.1 * (noise.read_noise_e / noise.em_gain) ** 2
        )
        if stray_e - margin_e > max(_TOLERATED_STRAY_E, _TOLERATED_STRAY_SHARE * photons):
            raise room_light_error(f"{stray_e:.2g} more photons per pixel than when it was calibrated")
        return replace(noise, background_e=noise.background_e + stray_e) if stray_e > margin_e else noise

    def offset_counts(self, dark_counts: float, noise: CameraNoise, exposure_s: float) -> Image:
        electrons = (self._dark_map + noise.smear_fraction * self._dark_map.mean(axis=0)) * exposure_s
        pattern = self._offset_map + electrons * noise.counts_per_photon
        level = dark_counts - mean_of(pattern[self._good]) - noise.background_e * noise.counts_per_photon
        return np.asarray(np.minimum(pattern + level, noise.saturation_counts), np.float32)

    def _sigma(self, photons: float, noise: CameraNoise, count: int) -> float:
        variance = (electron_variance(noise, photons) + electron_variance(noise, 0)) / self._good.sum()
        return math.sqrt(
            (variance / (1 + noise.smear_fraction) ** 2 + (self._camera.flicker * photons) ** 2) / count
        )


def calibrated_offset_counts(calibration: Calibration, em_gain_setting: float, exposure_s: float) -> Image:
    """As `Conditions.offset_counts`, for frames that came without darks. The offset's drift is not in it."""
    noise = calibration.noise(em_gain_setting, exposure_s)
    dark_counts = needed(calibration.camera, "camera").gain(em_gain_setting).offset_counts
    return ReferenceReader(calibration).offset_counts(dark_counts, noise, exposure_s)
