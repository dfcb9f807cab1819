"""Takes a specimen's frames: references with the bare beam first, and then as little light as may be."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.benches import true_photons
from labapp.modalities.base import Exposure, Greys
from labapp.modalities.specimen import Specimen
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture, Slot
from labapp_calibration.geometry_check import GeometryError
from labapp_calibration.light import LightControl
from labapp_calibration.record import Calibration
from labapp_drivers.bench import Bench
from labapp_drivers.errors import InterlockError
from labapp_drivers.operator import Action
from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.errors import LabError
from labapp_recon.measurement import Measurement
from labapp_recon.noise.conditions import Conditions
from labapp_recon.specimen.gathering import Gathering
from labapp_recon.specimen.patterns import coded_patterns

_FOR_REFERENCES = "The references need the bare beam."


class SpecimenExposer:
    """Nobody can predict how a specimen focuses light, so the interlock measures each pattern from gain 1."""

    def __init__(self, modality: Specimen, bench: Bench, calibration: Calibration | None) -> None:
        self.bench = bench
        self._modality = modality
        self._control = LightControl(bench, calibration)
        self._patterns = coded_patterns(modality.code.patterns, modality.geometry, modality.modulation)
        self._by_hand = "shutter" in bench.manual_devices
        self._held: tuple[float | None, Conditions] | None = None
        self._gathering = Gathering(self._patterns)
        self._lit_s = 0.0  # how long the beam has been on the specimen, since this was last stored
        self._opened_s: float | None = None
        self._true_photons: float | None = None  # of the last frame

    def check(self, levels: Iterable[float]) -> dict[str, float]:
        count = len(self._patterns)
        try:
            self._control.check_reachable(level / count for level in levels if not math.isnan(level))
        except LabError as error:
            error.add_note(f"That is the light of one frame; the level is the sum over {count}.")
            raise
        self.take_out(_FOR_REFERENCES)
        with suppress(GeometryError):
            return self._control.check_geometry()
        self.bench.specimen_in_beam = True  # the likeliest cause
        self.take_out("The beam is not as calibrated.")
        return self._control.check_geometry()

    def forget_level(self) -> None:
        self._held = None

    def take_out(self, why: str) -> None:
        if self.bench.specimen_in_beam:
            self._darken()
            self.bench.ask(Action.REMOVE_SAMPLE, f"{why} Take the specimen out, if it is in.")
            self.bench.specimen_in_beam = False
            self._control.predict_peaks(True)

    def measure(self, slot: Slot, restart_noise: Callable[..., None]) -> Iterator[Exposure]:
        restart_noise(slot.index, 1)
        self._prepare(slot.photons)
        restart_noise(slot.index, 2)
        return self._exposures()

    def watch(self, greys: Greys, photons: float) -> Exposure:
        """The patterns are its own, whatever the `greys`."""
        self._prepare(photons)
        modality = self._modality
        gathering = self._gathering
        counts, conditions = self._frame(self._patterns[gathering.next_pattern])
        if not self._by_hand:
            self._darken()
        measurement = gathering.add(
            DefocusMeasurement(modality.geometry, modality.modulation, counts, conditions)
        )
        return replace(
            self._exposure(counts, conditions, lambda: measurement),
            photons=conditions.photons * gathering.frames,
            caption=f", {gathering.frames} frames",
        )

    def _prepare(self, photons: float | None) -> None:
        """Only a new level needs the bare beam. The offset is followed in the dark."""
        if self._held and self._held[0] == photons:
            level = self._held[1]
            if self._control.is_due():
                self._held = photons, self._control.with_new_darks(level, level.em_gain_setting)
            return
        self.take_out(_FOR_REFERENCES)
        level = self._control.hold(photons and photons / len(self._patterns))
        self._held = photons, replace(level, facts={**level.facts, "devices": self.bench.describe()})
        self._darken()
        self._gathering = Gathering(self._patterns)
        self._control.predict_peaks(False)
        self.bench.specimen_in_beam = True
        self.bench.ask(Action.PLACE_SAMPLE, "Put the specimen into the SLM's plane, in the beam's middle.")

    def _exposures(self) -> Iterator[Exposure]:
        frames: list[NDArray[Any]] = []
        taken: list[Conditions] = []
        true_levels = []
        for number, greys in enumerate(self._patterns, start=1):
            counts, conditions = self._frame(greys)
            last = number == len(self._patterns)
            if last or not self._by_hand:
                self._darken()
            frames.append(counts)
            taken.append(conditions)
            true_levels.append(self._true_photons)
            dose = conditions.photons * self._lit_s / conditions.exposure_s
            capture = Capture(
                tuple(frames),
                tuple(taken),
                conditions.photons * number,
                conditions.photons_uncertainty * number,
                None if None in true_levels else sum(filter(None, true_levels)),
                {"patterns": self._patterns[:number], "dose": np.array(dose)},
            )
            if last:
                self._lit_s = 0.0
            yield replace(
                self._exposure(counts, conditions, partial(self._modality.measurement_of, capture)),
                photons=conditions.photons * len(self._patterns),
                capture=capture if last else None,
                caption="" if last else f", {number} of {len(self._patterns)} patterns",
            )

    def _exposure(
        self, counts: NDArray[Any], conditions: Conditions, measurement: Callable[[], Measurement]
    ) -> Exposure:
        origin = Origin("acquired", self.bench.layout.simulated_roles)
        modality = self._modality
        return Exposure(
            origin, counts, conditions, modality.camera_pitch_m, modality, measurement=measurement
        )

    def _frame(self, greys: Greys) -> tuple[NDArray[Any], Conditions]:
        """At the highest calibrated gain that the specimen's brightest point bears."""
        assert self._held
        bench = self.bench
        photons, level = self._held
        bench.set_em_gain(1)
        bench.show(greys)
        while True:
            bench.set_em_gain(1)
            if self._opened_s is None:
                self._opened_s = bench.clock.now()
            bench.unblock_beam()
            try:
                bench.set_em_gain(level.em_gain_setting)
                counts = bench.snap()
            except InterlockError:
                self._darken()
                level = self._control.with_new_darks(level, level.em_gain_setting / 2)
                self._held = photons, level
            else:
                self._true_photons = true_photons(bench)
                return counts, level

    def _darken(self) -> None:
        self.bench.set_em_gain(1)
        self.bench.block_beam()
        if self._opened_s is not None:
            self._lit_s += self.bench.clock.now() - self._opened_s
            self._opened_s = None
