"""Sets a calibrated bench to a photon level, verifies it, and follows its drift."""

import logging
import math
from dataclasses import replace

import numpy as np

from labapp_calibration.geometry_check import check_geometry
from labapp_calibration.planning import Planner, Settings
from labapp_calibration.readiness import identify, no_light_error
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import (
    KEPT_FRAMES,
    ReferenceReader,
    Stack,
    blank,
    hot_pixels_of,
    take_references,
)
from labapp_calibration.values import Measurand
from labapp_drivers.bench import Bench
from labapp_drivers.interlock import RAMP_STEP
from labapp_drivers.known_light import KnownLight
from labapp_recon.beam_change import BeamChange
from labapp_recon.defocus.beam_watch import beam_change
from labapp_recon.defocus.problem import Problem
from labapp_recon.errors import LabError
from labapp_recon.noise.camera import CameraNoise
from labapp_recon.noise.conditions import Conditions

AIM = 0.015  # a level further than this from the one asked for is corrected
TOLERANCE = 0.04  # and one that stays further than this is refused
FIRST_INTERVAL_S, SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S = 20.0, 10.0, 60.0
# Changes between references, over the signal, that shorten the interval.
_LIGHT_STEP, _OFFSET_STEP = 0.006, 0.02
_LEAST_DRIFT = 0.0015
_REFERENCE_PRECISION = 0.002
_MOST_REFERENCES = 32
_DARK_FRAMES = 2
_PROBE_SHARE = 1 / RAMP_STEP**2  # of the exposure: the gain climbs on frames as short as this
_SHORTEST_PROBED_S = 0.04  # below, the further read-outs cost more than short frames save
_ATTEMPTS = 5
_LARGEST_CHANGE = 3.0
_CHECK_FILL = 0.04

log = logging.getLogger("labapp")


class CalibratedLight:
    def __init__(self, bench: Bench, calibration: Calibration, unhurried_s: float) -> None:
        self._unhurried_s = unhurried_s
        self._bench, self._calibration = bench, calibration
        self._camera = needed(calibration.camera, "camera")
        self._photons = needed(calibration.photons, "photons")
        self._standard = calibration.origin == "standard bench"
        if not self._standard:
            calibration.bench.require_same(identify(bench, calibration.bench.wavelength_m))
        elif set(bench.layout.devices) - set(bench.simulated_roles):
            raise LabError("The standard bench's calibration does not describe real instruments.")
        self.planner = Planner(calibration, bench.max_em_gain)
        self._reader = ReferenceReader(calibration)
        self._brightness = 1.0  # the light now, over the light at calibration
        self._held: tuple[float, float] | None = None  # the level and gain limit that the settings are for
        self._last_dark_counts = math.nan
        self._advised: set[str] = set()
        self._rounding = 1.0  # the exposure taken over that asked for, where no filter makes up for it
        self._drift = 0.0 if self._standard else _LEAST_DRIFT
        self.interval_s = math.inf if self._standard else FIRST_INTERVAL_S
        slm = needed(calibration.slm, "slm")
        bench.lookup_table = np.array(slm.look_up_table, np.uint8)
        bench.settle_s = slm.settling_s
        bench.expect_blemishes(hot_pixels_of(calibration))
        self.inform_interlock()

    def inform_interlock(self) -> None:
        gains = self._camera.gains
        scale = self._photons.electrons_per_count.value
        settings = [gain.setting for gain in gains]
        ratios = [gain.true_gain.value / gain.setting for gain in gains]

        def counts_per_photon(setting: float) -> float:
            smear = self._camera.frame_transfer_s.value / self._bench.exposure_s
            return setting * float(np.interp(setting, settings, ratios)) / scale * (1 + smear / 4)

        # Past the linear limit the register is as good as full.
        unusable_counts = self._camera.saturation_counts - self._camera.linear_limit_counts
        light = KnownLight(
            self._rate_at,
            counts_per_photon,
            self._calibration.geometry,
            self._calibration.modulation,
            unusable_counts,
        )
        self._bench.expect_light(light)

    def _rate_at(self, position: tuple[float, ...]) -> float:
        return self._brightness * self.planner.photons_per_s(self._bench.filters.density(position))

    def check_geometry(self) -> dict[str, float]:
        bright = _CHECK_FILL * self._camera.linear_limit_counts * self._photons.electrons_per_count.value
        photons = float(np.clip(bright, *self.planner.reachable))
        self._held = None
        self._apply(self.planner.settings(photons, self._brightness, max_gain=1))
        return check_geometry(self._bench, self._calibration, self._noise(), photons)

    def hold(self, photons: float, max_gain: float) -> Conditions:
        bench = self._bench
        again = self._held == (photons, max_gain)
        self._held = None
        blank(bench)
        if not again:
            self._apply(self.planner.settings(photons, self._brightness, max_gain, self._unhurried_s))
        for attempt in range(_ATTEMPTS):
            expected = self._rate_at(bench.filter_position) * bench.exposure_s
            level, measured, dark_counts = self._measure(expected)
            self._require_plausible(measured, expected)
            if again and attempt == 0:
                self._follow_drift(level, expected, dark_counts)
                level = replace(level, photons_uncertainty=self._uncertainty(measured))
            self._brightness *= measured.value / expected
            self._last_dark_counts = dark_counts
            miss = abs(measured.value / (photons * self._rounding) - 1)
            if miss <= max(AIM, 3 * measured.relative) or (attempt == _ATTEMPTS - 1 and miss <= TOLERANCE):
                self._held = (photons, max_gain)
                return self._with_beam_change(level)
            if "filter" in bench.manual_devices and miss < 0.25:
                self._expose(bench.exposure_s * photons / measured.value)
            else:
                self._apply(self.planner.settings(photons, self._brightness, max_gain, self._unhurried_s))
        raise LabError(
            f"The light will not settle at {photons:g} photons per pixel: the last try gave {measured}. "
            "The laser is unsteady, or the filter slips or is at the end of its travel."
        )

    def as_it_is(self) -> Conditions:
        bench = self._bench
        self._held = None
        blank(bench)
        bench.set_em_gain(max(gain.setting for gain in self._camera.gains if gain.setting <= bench.em_gain))
        level = self._measure(self._rate_at(bench.filter_position) * bench.exposure_s)[0]
        return self._with_beam_change(level)

    def _with_beam_change(self, level: Conditions) -> Conditions:
        """And with only those of the bare beam's frames that a dataset keeps."""
        assert level.beam_frames is not None
        change = BeamChange()
        if not self._standard and level.photons > 3 * level.photons_uncertainty:
            calibration = self._calibration
            problem = Problem(calibration.geometry, calibration.modulation, level)
            change = beam_change(problem, level.beam_frames, follow=calibration.beam is not None)
        if (advice := change.advice()) and advice not in self._advised:
            self._advised.add(advice)
            log.warning("%s", advice)
        return replace(level, beam_frames=level.beam_frames[:KEPT_FRAMES].copy(), beam_change=change)

    def climb_to(self, level: Conditions) -> None:
        """From gain 1 to the level's gain and exposure, on short frames where that saves light and time."""
        bench = self._bench
        probe_s = max(level.exposure_s * _PROBE_SHARE, self._camera.shortest_exposure_s)
        probing = level.em_gain_setting > 1 and level.exposure_s > max(_SHORTEST_PROBED_S, 2 * probe_s)
        bench.set_exposure(probe_s if probing else level.exposure_s)
        bench.set_em_gain(level.em_gain_setting)
        if probing:
            bench.lengthen_exposure(level.exposure_s, level)

    def with_new_darks(self, level: Conditions, max_gain: float) -> Conditions:
        """The same light, at the highest calibrated gain up to `max_gain`. The beam must be blocked."""
        bench = self._bench
        usable = (gain.setting for gain in self._camera.gains if gain.setting >= bench.lowest_em_gain)
        gain = max((gain for gain in usable if gain <= max_gain), default=1)
        self.climb_to(
            replace(level, em_gain_setting=gain, noise=self._calibration.noise(gain, level.exposure_s))
        )
        dark = np.stack([bench.snap() for _ in range(_DARK_FRAMES)])
        noise = self._reader.with_stray_light(dark, self._noise(), level.photons)
        offset_counts = self._reader.offset_counts(
            self._reader.mean_counts(dark, noise), noise, bench.exposure_s
        )
        return replace(level, em_gain_setting=bench.em_gain, noise=noise, offset_counts=offset_counts)

    def _apply(self, settings: Settings) -> None:
        bench = self._bench
        bench.set_em_gain(1)
        self._expose(settings.exposure_s)
        density = settings.density
        if self.planner.graded and not math.isclose(self._rounding, 1, rel_tol=1e-4):
            density = self.planner.density_for(self.planner.photons_per_s(density) / self._rounding)
            self._rounding = 1.0
        bench.move_filters(bench.filters.position_for(density))
        if settings.em_gain > 1 and settings.em_gain >= bench.lowest_em_gain:
            bench.unblock_beam()
            if bench.set_em_gain(settings.em_gain) != settings.em_gain:
                raise LabError(
                    f"The camera took gain {bench.em_gain:g} for the calibrated {settings.em_gain:g}."
                )

    def _expose(self, exposure_s: float) -> None:
        self._rounding = self._bench.set_exposure(exposure_s) / exposure_s

    def _noise(self) -> CameraNoise:
        return self._calibration.noise(self._bench.em_gain, self._bench.exposure_s)

    def _measure(self, expected: float) -> tuple[Conditions, Measurand, float]:
        bench = self._bench
        noise = self._noise()
        enough = self._reader.frames_needed(expected, noise, _REFERENCE_PRECISION)
        dark, beam = take_references(
            bench, KEPT_FRAMES if self._standard else min(max(enough, 4), _MOST_REFERENCES)
        )
        noise = self._reader.with_stray_light(dark, noise, expected)
        measured, dark_counts = self._reader.photons(dark, beam, noise)
        self._require_linear(beam, dark_counts)
        measured = _weighted(
            measured, Measurand(value=expected, sigma=expected * self._photons.curve_uncertainty)
        )
        level = Conditions(
            photons=measured.value,
            photons_uncertainty=self._uncertainty(measured),
            facts={"level_origin": self.planner.origin(bench.filters.density(bench.filter_position))},
            exposure_s=bench.exposure_s,
            em_gain_setting=bench.em_gain,
            noise=noise,
            offset_counts=self._reader.offset_counts(dark_counts, noise, bench.exposure_s),
            bad_pixels=self._reader.bad_pixels,
            dark_frames=dark[:KEPT_FRAMES].copy(),
            beam_frames=beam,
        )
        return level, measured, dark_counts

    def _uncertainty(self, measured: Measurand) -> float:
        transfer = self._camera.frame_transfer_s
        relative = math.hypot(
            self._photons.electrons_per_count.relative,
            self._camera.gain(self._bench.em_gain).true_gain.relative,
            transfer.sigma / (self._bench.exposure_s + transfer.value),
            self._camera.flicker,
            self._drift,
        )
        return math.hypot(measured.sigma, relative * measured.value)

    def _require_linear(self, beam: Stack, dark_counts: float) -> None:
        if np.mean(beam[0] >= dark_counts + self._camera.linear_limit_counts) > 0.005:
            raise LabError("The bare beam saturates the camera. Dim it, or shorten the exposure.")

    def _require_plausible(self, measured: Measurand, expected: float) -> None:
        if measured.value < 0.02 * expected + 3 * measured.sigma < expected:
            raise no_light_error(self._bench)
        ratio = measured.value / expected * self._brightness
        if not 1 / _LARGEST_CHANGE < ratio < _LARGEST_CHANGE:
            raise LabError(
                f"The light is {ratio:.2g} times what the calibration says. Look for a filter added or "
                "taken out, or repeat the calibration's meter and photons steps."
            )

    def _follow_drift(self, level: Conditions, expected: float, dark_counts: float) -> None:
        if self._standard or level.noise is None:
            return
        light_change = abs(level.photons / expected - 1)
        offset_change = abs(dark_counts - self._last_dark_counts) / (
            level.photons * level.noise.counts_per_photon
        )
        pace = max(light_change / _LIGHT_STEP, offset_change / _OFFSET_STEP)
        factor = 0.5 if pace > 1 else 1.5 if pace < 0.5 else 1.0
        self.interval_s = min(max(self.interval_s * factor, SHORTEST_INTERVAL_S), LONGEST_INTERVAL_S)
        # Frames lie evenly between two references, so they see a third of the change's square.
        self._drift = max(_LEAST_DRIFT, light_change / math.sqrt(3))


def _weighted(measured: Measurand, prior: Measurand) -> Measurand:
    """The measurement alone where it contradicts the filter's curve."""
    both = measured.sigma**2 + prior.sigma**2
    if (measured.value - prior.value) ** 2 > 25 * both:
        return measured
    value = measured.value + (prior.value - measured.value) * measured.sigma**2 / both
    return Measurand(value=value, sigma=measured.sigma * prior.sigma / math.sqrt(both))
