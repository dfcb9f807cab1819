"""Steps the SLM through the apertures, and gives each the exposure and gain that its light calls for."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.bench_file import BenchConfig
from labapp.benches import simulator_of
from labapp.exposing import Greys, Shot
from labapp.ptychography.bench_frames import STATE, FrameReader
from labapp.storage.nexus import Origin
from labapp.storage.reference import Reference
from labapp_calibration.fits.frames import Image
from labapp_calibration.planning import LONGEST_EXPOSURE_S, Planner
from labapp_calibration.readiness import identify, require_cold
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import electron_variance, frame_mean
from labapp_drivers.bench import Bench
from labapp_drivers.errors import InterlockError
from labapp_recon.errors import LabError
from labapp_recon.patterns import pattern

_LONGER = (1, 3, 10)  # times the central aperture's exposure; few, because each needs dark frames
_AIM, _TOLERANCE = 0.015, 0.05
_ATTEMPTS = 8
_LARGEST_STEP, _DARKEST_SAMPLE = 30.0, 1e-3
_PEAK_OVER_LEVEL = 10.0  # the planner leaves more than three times this above a level
_HOT_FILL = 0.45
_DARK_FRAMES = 4


@dataclass(frozen=True, eq=False)
class ScanShot(Shot):
    """One aperture's frame, with its stack so far. `photons` is the central aperture's level."""

    reader: FrameReader
    aperture: int
    state: NDArray[np.void]
    stack: tuple[Image, NDArray[np.bool_], Image]  # amplitudes, mask, noise


@dataclass(frozen=True, eq=False)
class _Frame:
    counts: NDArray[Any]
    state: NDArray[np.void]
    mean_photons: float
    peak_photons: float


def simulated_specimen(side_px: int, seed: int) -> NDArray[np.complex64]:
    """What stands in for a specimen: it absorbs and has phase."""
    absorption, phase = (pattern(index, (side_px, side_px), seed) / 255 for index in (0, 1))
    return np.asarray((1 - 0.7 * absorption) * np.exp(1j * phase), np.complex64)


class ScanExposer:
    """The interlock is told nothing of the light, so it checks every aperture on the way up from gain 1."""

    def __init__(self, bench: Bench, config: BenchConfig, calibration: Calibration) -> None:
        assert config.scan is not None
        calibration.bench.require_same(identify(bench, calibration.bench.wavelength_m))
        require_cold(bench)
        self.bench = bench
        self.origin = Origin("acquired", tuple(config.simulated_roles))
        self.geometry, self.modulation = config.geometry, config.modulation
        self.reader = FrameReader(calibration, config.scan.apertures)
        self._calibration = calibration
        self._planner = Planner(calibration, bench.max_em_gain)
        camera = needed(calibration.camera, "camera")
        dark_map = needed(calibration.dark, "dark").dark_map_e_per_s
        self._settings = [gain.setting for gain in camera.gains]
        self._hottest_counts_per_s = (
            float(dark_map.array().max()) if dark_map else 0
        ) / camera.electrons_per_count.value
        slm = needed(calibration.slm, "slm")
        bench.lookup_table = np.array(slm.look_up_table, np.uint8)
        bench.settle_s = slm.settling_s
        self._darks: dict[tuple[float, float], float] = {}
        self._watched: tuple[float, Iterator[ScanShot]] | None = None

    def check(self, levels: Iterable[float]) -> dict[str, float]:
        """Checking the geometry would take the empty holder; a bench that moved shows in the residual."""
        for photons in levels:
            self._planner.require_reachable(photons)
        return {}

    def forget_level(self) -> None:
        self._watched = None

    def take(self, greys: Greys | None, photons: float | None) -> ScanShot:
        """For watching: the next frame of a scan that starts again whenever it ends."""
        assert photons is not None
        if self._watched and self._watched[0] == photons and (shot := next(self._watched[1], None)):
            return shot
        if simulator := simulator_of(self.bench):
            self.bench.set_em_gain(1)
            simulator.scene.place_sample(abs(simulated_specimen(self.reader.scan.side_px, 0)))
        self._watched = photons, self.scan(photons, None)
        return next(self._watched[1])

    def scan(self, photons: float, truth: Greys | None) -> Iterator[ScanShot]:
        """From the central aperture outwards, with the filter where the central one needs it."""
        scan = self.reader.scan
        amplitudes, mask = np.zeros(scan.stack_shape, np.float32), np.zeros(scan.stack_shape, np.bool_)
        noise = np.zeros(scan.count, np.float32)
        self._darks.clear()
        central = None
        for aperture in scan.centre_first.tolist():
            self.bench.set_em_gain(1)
            panel = self.reader.relay.aperture(
                scan.centres[aperture], scan.diameter, self.bench.layout.slm.shape
            )
            self.bench.show(panel)
            frame = self._at_level(photons) if central is None else self._like(central)
            central = central or frame
            amplitudes[aperture], noise[aperture] = self.reader.amplitudes(frame.counts, frame.state)
            mask[aperture] = self.reader.inside
            exposure_s, gain = float(frame.state["exposure_s"]), float(frame.state["em_gain_setting"])
            yield ScanShot(
                self.origin,
                self.geometry,
                self.modulation,
                frame.counts,
                truth,
                central.mean_photons,
                self._uncertainty(central),
                Reference(
                    self._calibration.noise(gain, exposure_s),
                    float(frame.state["dark_counts"]),
                    exposure_s=exposure_s,
                    em_gain_setting=gain,
                ),
                self.reader,
                aperture,
                frame.state,
                (amplitudes.copy(), mask.copy(), noise.copy()),
            )
        self.bench.set_em_gain(1)

    def _at_level(self, photons: float) -> _Frame:
        """Starts from a beam that would give the level with no sample, and brightens it."""
        bench = self.bench
        beam_photons = photons
        most = self._planner.reachable[1]
        self._planner.require_reachable(photons)
        for attempt in range(_ATTEMPTS):
            settings = self._planner.settings(beam_photons)
            bench.set_em_gain(1)
            bench.move_filters(bench.filters.position_for(settings.density))
            frame = self._frame(settings.exposure_s, self._gain_for(min(beam_photons, photons), beam_photons))
            allowed = (_AIM if attempt < _ATTEMPTS // 2 else _TOLERANCE) * photons + 2 * self._sigma(frame)
            if abs(frame.mean_photons - photons) <= allowed:
                return frame
            beam_photons *= photons / max(frame.mean_photons, photons / _LARGEST_STEP)
            if beam_photons > photons / _DARKEST_SAMPLE:
                raise LabError("Almost no light comes through the sample. Check the beam and the holder.")
            if beam_photons > most:
                raise LabError(
                    f"This sample is too dark for {photons:g} photons per pixel; about "
                    f"{photons * most / beam_photons:.3g} is the most that its bright parts allow."
                )
        raise LabError(f"The light does not settle at {photons:g} photons per pixel. Is the laser steady?")

    def _like(self, central: _Frame) -> _Frame:
        """A first frame at the central aperture's settings tells whether a longer one is needed."""
        exposure_s = float(central.state["exposure_s"])
        probe = self._frame(exposure_s, float(central.state["em_gain_setting"]))
        longer = max(
            times
            for times in _LONGER
            if times == 1
            or (
                times * probe.mean_photons <= 1.2 * central.mean_photons
                and times * probe.peak_photons <= self._planner.reachable[1]
                and times * exposure_s <= LONGEST_EXPOSURE_S
            )
        )
        if longer == 1:
            return probe
        return self._frame(
            longer * exposure_s, self._gain_for(longer * probe.mean_photons, longer * probe.peak_photons)
        )

    def _gain_for(self, mean_photons: float, peak_photons: float) -> float:
        least, most = self._planner.reachable
        return self._planner.settings(
            min(max(mean_photons, peak_photons / _PEAK_OVER_LEVEL, least, 0.3), most)
        ).em_gain

    def _frame(self, exposure_s: float, highest_gain: float) -> _Frame:
        bench = self.bench
        bench.set_em_gain(1)
        exposure_s = bench.set_exposure(exposure_s)
        bench.unblock_beam()
        # The interlock cannot tell a hot pixel from a pinhole, so it would refuse more gain than this.
        hottest_counts = self._hottest_counts_per_s * exposure_s + 1
        highest_gain = max(min(highest_gain, _HOT_FILL * bench.saturation_counts / hottest_counts), 1)
        for gain in sorted((each for each in self._settings if each <= highest_gain), reverse=True):
            with suppress(InterlockError):
                bench.set_em_gain(gain)
                break
        counts = bench.snap()
        beam_photons = self._planner.photons_per_s(bench.filters.density(bench.filter_position)) * exposure_s
        state = np.array(
            (exposure_s, gain, self._dark_counts(exposure_s, gain, beam_photons), beam_photons), STATE
        )
        photons = self.reader.photons(counts, state)
        return _Frame(counts, state, float(photons.mean()), float(np.quantile(photons, 0.998)))

    def _dark_counts(self, exposure_s: float, gain: float, beam_photons: float) -> float:
        if (exposure_s, gain) not in self._darks:
            self.bench.block_beam()
            darks = np.stack([self.bench.snap() for _ in range(_DARK_FRAMES)])
            references = self.reader.references
            noise = self._calibration.noise(gain, exposure_s)
            references.with_stray_light(darks, noise, beam_photons)
            means = [frame_mean(dark, ~references.bad_pixels, noise.counts_per_photon) for dark in darks]
            self._darks[exposure_s, gain] = float(np.mean(means))
        return self._darks[exposure_s, gain]

    def _sigma(self, frame: _Frame) -> float:
        noise = self._calibration.noise(
            float(frame.state["em_gain_setting"]), float(frame.state["exposure_s"])
        )
        return (
            math.sqrt(electron_variance(noise, max(frame.mean_photons, 0))) / self.reader.relay.window_side_px
        )

    def _uncertainty(self, frame: _Frame) -> float:
        scale = needed(self._calibration.photons, "photons").electrons_per_count
        gain = (
            needed(self._calibration.camera, "camera").gain(float(frame.state["em_gain_setting"])).true_gain
        )
        return math.hypot(self._sigma(frame), frame.mean_photons * math.hypot(scale.relative, gain.relative))
