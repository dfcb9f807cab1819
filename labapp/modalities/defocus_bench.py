"""Takes frames of patterns at a light level that is set, verified and followed."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from labapp.benches import true_photons
from labapp.modalities.base import Exposure, Greys
from labapp.modalities.defocus import Defocus
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture, Slot
from labapp_calibration.light import LightControl
from labapp_calibration.record import Calibration
from labapp_drivers.bench import Bench
from labapp_recon.noise.conditions import Conditions


class DefocusExposer:
    def __init__(self, modality: Defocus, bench: Bench, calibration: Calibration | None) -> None:
        self._modality, self.bench = modality, bench
        self._control = LightControl(bench, calibration)
        bench.zero_pick_off()
        self._held: tuple[float | None, Conditions] | None = None
        self._watched: tuple[float | None, Exposure] | None = None

    def check(self, levels: Iterable[float]) -> dict[str, float]:
        self._control.check_reachable(level for level in levels if not math.isnan(level))
        return self._control.check_geometry()

    def forget_level(self) -> None:
        self._held = self._watched = None

    def measure(self, slot: Slot, restart_noise: Callable[..., None]) -> Iterator[Exposure]:
        if slot.starts_level:
            self.forget_level()
        restart_noise(slot.index, 1)
        conditions = self._prepare(slot.photons)
        restart_noise(slot.index, 2)

        def exposures() -> Iterator[Exposure]:
            self.bench.unblock_beam()
            yield self._expose(slot.truth, slot.photons, conditions)

        return exposures()

    def watch(self, greys: Greys | None, photons: float | None) -> Exposure:
        """While the pattern and the level stay, so does the bench."""
        level, last = self._watched or (None, None)
        if last and last.truth is greys and level == photons and not self._control.is_due():
            return self._snap(greys, last.conditions)
        exposure = self._expose(greys, photons, self._prepare(photons))
        self._watched = photons, exposure
        return exposure

    def _expose(self, greys: Greys | None, photons: float | None, usual: Conditions) -> Exposure:
        bench = self.bench
        shown = np.zeros(self._modality.geometry.object_shape, np.uint8) if greys is None else greys
        conditions = usual
        # A pattern that focuses the light may not bear the level's usual gain.
        while bench.em_gain > (highest_gain := self._safe_gain(shown)):
            self.forget_level()
            if photons is None:
                bench.set_em_gain(math.floor(highest_gain))
            conditions = self._prepare(photons, highest_gain)
        bench.show(shown)
        if conditions is not usual:
            self.forget_level()
        return self._snap(greys, conditions)

    def _snap(self, greys: Greys | None, conditions: Conditions) -> Exposure:
        bench = self.bench
        modality = self._modality
        counts = bench.snap()
        capture = Capture(
            counts[None],
            [conditions],
            conditions.photons,
            conditions.photons_uncertainty,
            true_photons(bench),
            {"pick_off_w": np.array(bench.pick_off_w()), "beam_change": np.array(conditions.beam_change)},
        )
        measurement = partial(modality.frame_measurement, counts, conditions)
        return Exposure(
            Origin("acquired", bench.layout.simulated_roles),
            counts,
            conditions,
            modality.camera_pitch_m,
            modality,
            greys,
            measurement,
            conditions.photons,
            capture,
            ". Calibrate again" if conditions.beam_change.advice() else "",
        )

    def _prepare(self, photons: float | None, highest_gain: float = math.inf) -> Conditions:
        """With None, the light stays as it is."""
        if self._held is None or self._held[0] != photons or self._control.is_due():
            level = self._control.hold(photons, highest_gain)
            self._held = photons, replace(level, facts={**level.facts, "devices": self.bench.describe()})
        return self._held[1]

    def _safe_gain(self, greys: Greys) -> float:
        if self.bench.em_gain == 1:
            return math.inf
        return max(self.bench.highest_safe_gain(greys) or math.inf, 1)
