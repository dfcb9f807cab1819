"""The one physical world that all simulated instruments act on and look at."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from labapp_drivers.clock import Clock, SimulatedClock
from labapp_drivers.layout import Layout
from labapp_drivers.protocols import Frame, Greys
from labapp_drivers.simulated.faults import Faults
from labapp_drivers.simulated.light_path import Image, LightPath, beam_share_ratio
from labapp_drivers.simulated.scan_path import ScanPath
from labapp_drivers.simulated.sensor import read_out
from labapp_drivers.simulated.truth import Truth

PLANCK_TIMES_C_J_M = 1.98644586e-25
COOLING_TIME_CONSTANT_S = 60.0
ROOM_TEMPERATURE_C = 20.0
_STARTING_DENSITY = 2.0


def _light_path_of(truth: Truth, layout: Layout) -> LightPath:
    if truth.relay:
        return ScanPath(truth, truth.relay, layout.slm)
    if truth.flaws:
        from labapp_drivers.simulated.flawed_path import FlawedPath  # it loads torch

        return FlawedPath(truth, truth.flaws, layout.slm)
    return LightPath(truth.geometry, truth.slm, layout.slm)


class Scene:
    def __init__(self, truth: Truth, layout: Layout, clock: Clock, seed: int | None) -> None:
        self.truth, self.layout, self.clock = truth, layout, clock
        self.faults = Faults()
        self.beam_open = True
        self.meter_in_beam = False
        self.camera_covered = False
        self.room_photons_per_s = 0.0  # detected per pixel, whatever the shutter does
        self.em_gain_setting = 1.0
        self.exposure_s = layout.camera.exposure_ms / 1e3
        self.set_point_c = -50.0 if layout.camera.temperature_c is None else layout.camera.temperature_c
        self.filter_drives = list(layout.filters.position_for(_STARTING_DENSITY))  # what encoders read
        self.true_photons = math.nan  # of the last frame read out: bare beam, mean over the sensor
        self.worst_overexposure = 0.0  # the largest peak ever met with EM gain on, over the camera's range

        self._filter_positions = list(self.filter_drives)  # where the glass is
        self._light_path = _light_path_of(truth, layout)
        self._camera_rng, self._meter_rng, rng = np.random.default_rng(seed).spawn(3)
        self._laser_phase_rad, self._offset_phase_rad = rng.uniform(0, 2 * math.pi, 2)
        self._warmth = (0.0, 0.0)  # kelvin above the set point, and when
        # Beside real devices the clock is real, and nobody should wait minutes for a stand-in.
        self._cooling_s = COOLING_TIME_CONSTANT_S if isinstance(clock, SimulatedClock) else 1.0

    # What the instruments and the operator do

    def set_beam(self, is_open: bool) -> None:
        self.beam_open = is_open
        self._watch()

    def set_meter_in_beam(self, in_beam: bool) -> None:
        self.meter_in_beam = in_beam and not (self.layout.meter and self.layout.meter.pick_off)
        self._watch()

    def set_camera_covered(self, covered: bool) -> None:
        self.camera_covered = covered
        self._watch()

    def place_sample(self, sample: NDArray[np.inexact] | None) -> None:
        """In an aperture scan's holder. None takes the holder out."""
        assert isinstance(self._light_path, ScanPath)
        self._light_path.place(sample)
        self._watch()

    def set_specimen_in_beam(self, in_beam: bool) -> None:
        self._light_path.hold(self.truth.specimen if in_beam else None)
        self._watch()

    def set_em_gain(self, setting: float) -> None:
        self.em_gain_setting = setting
        self._watch()

    def set_exposure(self, exposure_s: float) -> None:
        self.exposure_s = exposure_s
        self._watch()

    def display(self, panel: Greys) -> None:
        self._light_path.display(panel, self.clock.now())
        self._watch()

    def move_filter(self, index: int, drive: float) -> None:
        """A graded filter passes all positions on its way, and a wheel the slots of the shorter way round."""
        scale, start = self.layout.filters.stages[index], self._filter_positions[index]
        if scale.continuous:
            play = self.truth.filter.backlash * (scale.positions[-1] - scale.positions[0]) / 2
            path = np.linspace(start, min(max(start, drive - play), drive + play), 8).tolist()
        else:
            slots = len(scale.positions)
            steps = round((drive - start + slots / 2) % slots - slots / 2)
            path = [(start - 1 + math.copysign(step, steps)) % slots + 1 for step in range(abs(steps) + 1)]
        for position in path:
            self._filter_positions[index] = float(position)
            self._watch()
        self.filter_drives[index] = drive

    def cool_to(self, set_point_c: float) -> None:
        self.warm_camera(self.temperature_c() - set_point_c)
        self.set_point_c = set_point_c

    def warm_camera(self, above_set_point_c: float) -> None:
        self._warmth = (above_set_point_c, self.clock.now())

    def become(self, truth: Truth) -> None:
        """Rehearses a knock or a speck of dust. Whatever is on the SLM or in the holder stays."""
        path = _light_path_of(truth, self.layout)
        path.take_over(self._light_path)
        self.truth = truth
        self._light_path = path
        self._watch()

    def restart_noise(self, key: Sequence[int]) -> None:
        """From here on, the camera's noise depends on `key` alone."""
        self._camera_rng = np.random.default_rng(key)

    # What they see

    def temperature_c(self) -> float:
        excess_c, since_s = self._warmth
        return self.set_point_c + excess_c * math.exp((since_s - self.clock.now()) / self._cooling_s)

    def beam_photons_per_s(self) -> float:
        """Detected per pixel, mean over the sensor, with a blank SLM and nothing before the camera."""
        if not self.beam_open:
            return 0.0
        filters = self.layout.filters
        true = self.truth.filter
        density = filters.fixed_density * true.density_scale + sum(
            true.density(scale.density(position))
            for scale, position in zip(filters.stages, self._filter_positions, strict=True)
        )
        drift = self.truth.laser_drift * self._slow_wave(self._laser_phase_rad)
        return float(self.truth.laser_photons_per_s * (1 + drift) * 10**-density)

    def expose(self) -> tuple[Frame, float]:
        """A frame, and the light level that it truly had."""
        camera = self.truth.camera
        rng = self._camera_rng
        exposure_s = self.exposure_s
        level = (
            self._camera_photons_per_s() * exposure_s * (1 + self.truth.laser_noise * rng.standard_normal())
        )
        warm_e_per_s = camera.dark_current_e_per_s * (
            2 ** (max(self.temperature_c() - self.set_point_c, 0) / 6) - 1
        )
        photons = np.full(
            self.truth.geometry.camera_shape,
            (self._stray_photons_per_s() + warm_e_per_s) * exposure_s,
            np.float32,
        )
        if level > 0:
            photons += self._light_path.intensity(self.clock.now() + exposure_s / 2, exposure_s) * np.float32(
                level
            )
        hot_pixels, hot_e_per_s, column_offsets = self._blemishes
        photons.flat[hot_pixels] += hot_e_per_s * exposure_s
        offset = (
            camera.offset_counts
            + camera.offset_counts_per_gain * (self.em_gain_setting - 1)
            + camera.offset_drift_counts * self._slow_wave(self._offset_phase_rad)
        )
        np.minimum(photons, 1e7, out=photons)  # far beyond any full well, and within what the generator takes
        offset_counts = column_offsets + np.float32(offset)
        frame = read_out(photons, camera, self.em_gain_setting, exposure_s, offset_counts, rng)
        self.clock.sleep(exposure_s + camera.readout_s)
        return frame, level * self._light_path.blank_transmission()

    def meter_reading_w(self) -> float:
        """Before the meter subtracts its zero."""
        meter = self.truth.meter
        options = self.layout.meter
        geometry = self.truth.geometry
        share = (options and options.pick_off) or float(self.meter_in_beam)
        photons_per_s = share * self.beam_photons_per_s() * self._meter_over_sensor + self.room_photons_per_s
        power_w = (
            photons_per_s
            * math.prod(geometry.camera_shape)
            / self.truth.camera.quantum_efficiency
            * PLANCK_TIMES_C_J_M
            / geometry.wavelength_m
        )
        relative, absolute = self._meter_rng.standard_normal(2)
        jitter = math.hypot(meter.relative_noise, self.truth.laser_noise) * relative
        return float(meter.scale * power_w * (1 + jitter) + meter.dark_offset_w + meter.noise_w * absolute)

    def meter_zero_w(self) -> float:
        """What a meter would subtract if it were zeroed now."""
        return float(np.mean([self.meter_reading_w() for _ in range(16)])) - self.truth.meter.floor_error_w

    def _camera_photons_per_s(self) -> float:
        return 0.0 if self.meter_in_beam or self.camera_covered else self.beam_photons_per_s()

    def _stray_photons_per_s(self) -> float:
        return 0.0 if self.camera_covered else self.room_photons_per_s

    def _slow_wave(self, phase_rad: float) -> float:
        return math.sin(2 * math.pi * self.clock.now() / self.truth.drift_period_s + phase_rad)

    def _watch(self) -> None:
        """The register is clocked between frames too, so light harms it whether or not a frame is taken."""
        if self.em_gain_setting <= 1:
            return
        peak_per_s = self._camera_photons_per_s()
        if peak_per_s > 0:
            peak_per_s *= float(self._light_path.settled_intensity().max())
        noise = self.truth.camera.noise(self.em_gain_setting, self.exposure_s)
        counts = (peak_per_s + self._stray_photons_per_s()) * self.exposure_s * noise.counts_per_photon
        room_counts = noise.saturation_counts - self.truth.camera.offset_counts
        self.worst_overexposure = max(self.worst_overexposure, counts / room_counts)

    @cached_property
    def _meter_over_sensor(self) -> float:
        return beam_share_ratio(
            self.truth.geometry, self.layout.meter.aperture_mm / 1e3 if self.layout.meter else 0
        )

    @cached_property
    def _blemishes(self) -> tuple[np.ndarray[tuple[int, ...], np.dtype[np.int64]], Image, Image]:
        """The hot pixels, their dark currents, and each column's own offset."""
        camera = self.truth.camera
        (rows, columns) = self.truth.geometry.camera_shape
        rng = np.random.default_rng([self.truth.seed, 0x686F74])
        hot_pixels = rng.choice(
            rows * columns, math.ceil(camera.hot_pixel_share * rows * columns), replace=False
        )
        hot_e_per_s = (10 ** rng.uniform(2.5, 4.5, hot_pixels.size)).astype(np.float32)
        return (
            hot_pixels,
            hot_e_per_s,
            rng.normal(0, camera.offset_pattern_counts, columns).astype(np.float32),
        )
