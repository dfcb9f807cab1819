"""Photon units for frames whose exposure, gain and filter were set by hand."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from labapp.bench_file import BenchConfig
from labapp.modalities import bench_modality
from labapp.modalities.base import Exposure, Greys
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture
from labapp_calibration.calibrated_light import LONGEST_INTERVAL_S
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import ReferenceReader, electron_variance
from labapp_drivers.bench import Bench
from labapp_drivers.protocols import Frame
from labapp_recon.noise.camera import CameraNoise
from labapp_recon.noise.conditions import Conditions

_STEADY = 0.02  # a level that changes by less keeps its record, and so its solver's tables
_LEAST_PHOTONS = 0.02  # an offset that has drifted could pass for less
_SIGMAS = 5.0


class ByHand:
    """Takes frames as the bench stands: in counts, or if it is calibrated in photons, to reconstruct."""

    def __init__(self, bench: Bench, config: BenchConfig, calibration: Calibration | None) -> None:
        self.config = config
        self._bench = bench
        self._light = calibration and _HandLight(bench, calibration)
        kind = bench_modality(config)
        self._modality = kind.on_bench(config, calibration) if calibration and not kind.scanning else None

    def shot(self, greys: Greys | None) -> Exposure:
        """Of the pattern that the SLM shows. With None, the object is not known to be the SLM's."""
        bench = self._bench
        if self._light:
            counts, conditions = self._light.snap()
        else:
            counts = bench.snap()
            conditions = Conditions(exposure_s=bench.exposure_s, em_gain_setting=bench.em_gain)
        origin = Origin("acquired", self.config.simulated_roles)
        shot = Exposure(
            origin, counts, conditions, self.config.geometry.camera_pitch_m, photons=conditions.photons
        )
        if self._modality is None or greys is None or math.isnan(conditions.photons):
            return shot
        measurement = partial(
            self._modality.measurement_of, Capture(counts[None], [conditions], conditions.photons)
        )
        return replace(shot, modality=self._modality, truth=greys, measurement=measurement)


class _HandLight:
    """The level is the frame's own mean, as a phase object takes no light. No setting is changed.

    A shutter with a motor closes for one dark frame after each new exposure or gain, and once a minute.
    """

    def __init__(self, bench: Bench, calibration: Calibration) -> None:
        self._bench = bench
        self._calibration = calibration
        self._gains = needed(calibration.camera, "camera").gains
        self._reader = ReferenceReader(calibration)
        self._conditions = Conditions()
        self._dark_counts = math.nan
        self._dark_s = -math.inf

    def snap(self) -> tuple[Frame, Conditions]:
        """The level is NaN where there is no light to speak of."""
        bench = self._bench
        known = self._conditions.exposure_s, self._conditions.em_gain_setting
        if (
            known != (bench.exposure_s, bench.em_gain)
            or bench.clock.now() - self._dark_s > LONGEST_INTERVAL_S
        ):
            self._conditions = self._in_the_dark()
        counts = bench.snap()
        if (noise := self._conditions.noise) is None:
            return counts, self._conditions
        signal_counts = self._reader.mean_counts(counts[None], noise) - self._dark_counts
        photons = signal_counts / noise.counts_per_photon / (1 + noise.smear_fraction)
        scatter = _SIGMAS * math.sqrt(electron_variance(noise, max(photons, 0)) / counts.size)
        if photons < _LEAST_PHOTONS + scatter:
            self._conditions = replace(self._conditions, photons=math.nan)
        elif not abs(photons - self._conditions.photons) < _STEADY * photons + scatter:
            self._conditions = replace(self._conditions, photons=photons)
        return counts, self._conditions

    def _in_the_dark(self) -> Conditions:
        bench = self._bench
        self._dark_s = bench.clock.now()
        conditions = Conditions(
            bad_pixels=self._reader.bad_pixels, exposure_s=bench.exposure_s, em_gain_setting=bench.em_gain
        )
        if (noise := self._noise()) is None:
            return conditions
        if "shutter" in bench.manual_devices:
            settings, offsets = zip(
                *((gain.setting, gain.offset_counts) for gain in self._gains), strict=True
            )
            self._dark_counts = float(np.interp(bench.em_gain, settings, offsets))
        else:
            self._dark_counts = self._reader.mean_counts(self._dark_frame()[None], noise)
        offset_counts = self._reader.offset_counts(self._dark_counts, noise, bench.exposure_s)
        return replace(conditions, noise=noise, offset_counts=offset_counts)

    def _dark_frame(self) -> Frame:
        bench = self._bench
        was_open = not bench.beam_blocked
        bench.block_beam()
        frame = bench.snap()
        if was_open:
            bench.unblock_beam()
        return frame

    def _noise(self) -> CameraNoise | None:
        """The true gain over the setting is interpolated. None if no EM gain was ever calibrated."""
        setting = self._bench.em_gain
        nearest = next((gain for gain in self._gains if gain.setting >= setting), self._gains[-1])
        if nearest.setting == 1 < setting:
            return None
        ratios = [gain.true_gain.value / gain.setting for gain in self._gains]
        true_gain = setting * float(np.interp(setting, [gain.setting for gain in self._gains], ratios))
        return replace(self._calibration.noise(nearest.setting, self._bench.exposure_s), em_gain=true_gain)
