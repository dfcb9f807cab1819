"""Steps the SLM through the apertures, and gives each the exposure and gain that its light calls for."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.benches import simulator_of, true_photons
from labapp.modalities.aperture_scan import Scan
from labapp.modalities.aperture_scan_frames import ReadFrame
from labapp.modalities.base import Exposure, Greys
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture, Slot
from labapp_calibration.planning import LONGEST_EXPOSURE_S, Planner
from labapp_calibration.readiness import identify
from labapp_calibration.record import needed
from labapp_calibration.references import electron_variance, frame_mean
from labapp_calibration.relay_check import check_relay, window_move_px
from labapp_drivers.bench import Bench
from labapp_drivers.errors import InterlockError
from labapp_drivers.operator import Action
from labapp_drivers.saturation import PATCH_PX
from labapp_recon.errors import LabError
from labapp_recon.noise.conditions import Conditions
from labapp_recon.patterns import pattern
from labapp_recon.ptychography.scan.measurement import Slip
from labapp_recon.ptychography.scan.relay import LARGEST_MOVE, MEASURE_AGAIN

_LONGER = (1, 3, 10)  # times the central aperture's exposure; few, because each needs dark frames
_AIM, _TOLERANCE = 0.015, 0.05
_ATTEMPTS = 8
_LARGEST_STEP, _DARKEST_SAMPLE = 30.0, 1e-3
_PEAK_OVER_LEVEL = 10.0  # the planner leaves more than three times this above a level
_HIDDEN_FILL = 0.2  # leaves room for an uneven beam, and for ringing at edges
_DARK_FRAMES = 4


@dataclass(frozen=True, eq=False)
class _Frame:
    counts: NDArray[Any]
    conditions: Conditions
    mean_photons: float
    peak_photons: float
    true_photons: float | None
    pick_off_w: float


def simulated_specimen(side_px: int, seed: int) -> NDArray[np.complex64]:
    """What stands in for a specimen: it absorbs and has phase."""
    absorption, phase = (pattern(index, (side_px, side_px), seed) / 255 for index in (0, 1))
    return np.asarray((1 - 0.7 * absorption) * np.exp(1j * phase), np.complex64)


class ScanExposer:
    """The interlock is told nothing of the light, so it checks every aperture on the way up from gain 1."""

    def __init__(self, modality: Scan, bench: Bench, pitch_m: float) -> None:
        assert modality.reader is not None
        self._modality, self.bench, self._pitch_m = modality, bench, pitch_m
        self.reader = modality.reader
        calibration = self._calibration = self.reader.calibration
        calibration.bench.require_same(identify(bench, calibration.bench.wavelength_m))
        self._planner = Planner(calibration, bench.max_em_gain)
        self._placed: int | None = None
        self._window_px = 0.0  # from its calibrated place, when it was last seen
        camera = needed(calibration.camera, "camera")
        self._settings = [gain.setting for gain in camera.gains]
        self._hot_pixels = needed(calibration.dark, "dark").hot_pixels
        # What is sharp enough to hide on a hot pixel: only the leak, unless the aperture is very wide.
        relay = self.reader.relay
        self._sharp_share = (
            relay.leak**2 if relay.window_side_px >= PATCH_PX * self.reader.scan.diameter else 1.0
        )
        self._brightness = 1.0
        slm = needed(calibration.slm, "slm")
        bench.lookup_table = np.array(slm.look_up_table, np.uint8)
        bench.settle_s = slm.settling_s
        bench.zero_pick_off()
        self._darks: dict[tuple[float, float], float] = {}
        self._watched: tuple[float, Iterator[Exposure]] | None = None

    def check(self, levels: Iterable[float]) -> dict[str, float]:
        """With the empty holder, because a dark sample hides its window's edges."""
        for photons in levels:
            self._planner.require_reachable(photons)
        found = check_relay(self.bench, self._calibration, self.reader.scan.side_px)
        self._brightness = found["brightness"]
        self._placed = None
        return found

    def forget_level(self) -> None:
        self._watched = None

    def watch(self, greys: Greys, photons: float) -> Exposure:
        """The scan starts again whenever it ends."""
        if self._watched and self._watched[0] == photons and (exposure := next(self._watched[1], None)):
            return exposure
        if simulator := simulator_of(self.bench):
            self.bench.set_em_gain(1)
            simulator.scene.place_sample(abs(simulated_specimen(self.reader.scan.side_px, 0)))
        self._watched = photons, self._scan(photons, None)
        return next(self._watched[1])

    def measure(self, slot: Slot, restart_noise: Callable[..., None]) -> Iterator[Exposure]:
        assert slot.photons is not None
        if self._window_px > LARGEST_MOVE:
            raise LabError(
                f"The holder has slipped by {self._window_px:.1f} of the image's pixels. {MEASURE_AGAIN}"
            )
        restart_noise(slot.index)
        if (number := slot.object_number) != self._placed:
            if simulator := simulator_of(self.bench):
                stand_in = (
                    simulated_specimen(self.reader.scan.side_px, number) if slot.truth is None else slot.truth
                )
                simulator.operator.next_sample = stand_in
            name = f" ({slot.object_name})" if slot.object_name else ""
            self.bench.ask(Action.PLACE_SAMPLE, f"Put sample {number + 1}{name} in the holder's window.")
            self._placed = number
        return self._scan(slot.photons, slot.truth, slot.ends_object)

    def _scan(
        self, photons: float, truth: NDArray[Any] | None, ends_sample: bool = False
    ) -> Iterator[Exposure]:
        """From the central aperture outwards, with the filter where the central one needs it."""
        bench = self.bench
        scan = self.reader.scan
        frames = np.zeros(self._modality.frames_shape, np.uint16)
        conditions = [Conditions()] * scan.count
        pick_off_w = np.full(scan.count, np.nan)
        read: dict[int, ReadFrame] = {}
        self._darks.clear()
        for done, aperture in enumerate(scan.centre_first.tolist(), start=1):
            self._open(aperture)
            if done == 1:
                frame = central = self._at_level(photons)
            else:
                frame = self._like(central)
            frames[aperture] = frame.counts
            conditions[aperture] = frame.conditions
            pick_off_w[aperture] = frame.pick_off_w
            read[aperture] = self.reader.read(frame.counts, frame.conditions)
            exposure = Exposure(
                Origin("acquired", bench.layout.simulated_roles),
                frame.counts,
                frame.conditions,
                self._pitch_m,
                self._modality,
                truth,
                partial(self.reader.measurement, read.copy()),
                central.mean_photons,
                caption=f", {done} of {scan.count} apertures",
            )
            if done < scan.count:
                yield exposure

        def finished(slip: Slip) -> Exposure:
            arrays = {"pick_off_w": pick_off_w, "slip_px": np.array(slip)}
            uncertainty = self._uncertainty(central)
            capture = Capture(
                frames, conditions, central.mean_photons, uncertainty, central.true_photons, arrays
            )
            return replace(
                exposure, capture=capture, measurement=partial(self.reader.measurement, read, slip)
            )

        slip = Slip()
        try:
            slip = Slip(self._slip_since(central))
            if ends_sample:
                slip = slip._replace(window_px=self._look_at_window())
        except LabError:  # the stack is whole, and is kept even if these looks are cut off
            yield finished(slip)
            raise
        yield finished(slip)

    def _open(self, aperture: int) -> None:
        scan = self.reader.scan
        self.bench.set_em_gain(1)
        panel = self.reader.relay.aperture(scan.centres[aperture], scan.diameter, self.bench.layout.slm.shape)
        self.bench.show(panel, self._hot_pixels)

    def _slip_since(self, central: _Frame) -> float:
        self._open(self.reader.scan.centre_first[0])
        again = self._frame(central.conditions.exposure_s, central.conditions.em_gain_setting)
        self.bench.set_em_gain(1)
        return self.reader.slip_px((central.counts, central.conditions), (again.counts, again.conditions))

    def _look_at_window(self) -> float:
        """A sample that is dark at its edges hides the window, so the holder must be emptied for this."""
        self._placed = None
        move_px = window_move_px(self.bench, self._calibration)
        self._window_px = move_px * self.reader.scan.side_px / self.reader.relay.window_side_px
        return self._window_px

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
        exposure_s = central.conditions.exposure_s
        probe = self._frame(exposure_s, central.conditions.em_gain_setting)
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
        density = bench.filters.density(bench.filter_position)
        beam_photons = self._brightness * self._planner.photons_per_s(density) * exposure_s
        hidden_counts = (
            self._sharp_share * beam_photons * self._calibration.noise(1, exposure_s).counts_per_photon
        )
        if self._hot_pixels:
            highest_gain = max(min(highest_gain, _HIDDEN_FILL * bench.saturation_counts / hidden_counts), 1)
        for gain in sorted((each for each in self._settings if each <= highest_gain), reverse=True):
            with suppress(InterlockError):
                bench.set_em_gain(gain)
                break
        counts = bench.snap()
        true_level = true_photons(bench)
        pick_off_w = bench.pick_off_w()
        dark_counts = self._dark_counts(exposure_s, gain, beam_photons)
        noise = self._calibration.noise(gain, exposure_s)
        conditions = Conditions(beam_photons, noise, dark_counts, exposure_s=exposure_s, em_gain_setting=gain)
        photons = self.reader.photons(counts, conditions)
        return _Frame(
            counts,
            conditions,
            float(photons.mean()),
            float(np.quantile(photons, 0.998)),
            true_level,
            pick_off_w,
        )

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
        assert frame.conditions.noise is not None
        variance = electron_variance(frame.conditions.noise, max(frame.mean_photons, 0))
        return math.sqrt(variance) / self.reader.relay.window_side_px

    def _uncertainty(self, frame: _Frame) -> float:
        scale = needed(self._calibration.photons, "photons").electrons_per_count
        gain = needed(self._calibration.camera, "camera").gain(frame.conditions.em_gain_setting).true_gain
        return math.hypot(self._sigma(frame), frame.mean_photons * math.hypot(scale.relative, gain.relative))
