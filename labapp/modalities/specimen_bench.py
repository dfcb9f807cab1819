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
from labapp.units import counted
from labapp_calibration.geometry_check import GeometryError
from labapp_calibration.light import LightControl
from labapp_calibration.record import Calibration
from labapp_drivers.bench import Bench
from labapp_drivers.errors import InterlockError
from labapp_drivers.operator import Action
from labapp_recon.errors import LabError
from labapp_recon.measurement import Measurement
from labapp_recon.noise.conditions import Conditions
from labapp_recon.specimen.gathering import Gathering
from labapp_recon.specimen.patterns import coded_patterns

_FOR_REFERENCES = "The references need the bare beam."
_UNRECORDED_S = 0.3  # about how long each frame's read-outs and the shutter's travel leave the light on


class SpecimenExposer:
    """Nobody can predict how a specimen focuses light, so the interlock measures each pattern from gain 1.

    It does so on short frames, and the light is dim, so that most of it falls in the frame that is kept.
    """

    def __init__(self, modality: Specimen, bench: Bench, calibration: Calibration | None) -> None:
        self.bench = bench
        self._modality = modality
        self._control = LightControl(bench, calibration, modality.unhurried_s)
        bench.zero_pick_off()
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
        gathering = self._gathering
        counts, conditions = self._frame(self._patterns[gathering.next_pattern])
        if not self._by_hand:
            self._darken()
        measurement = gathering.add(self._modality.frame_measurement(counts, conditions))
        dose = self._dose(conditions)
        return replace(
            self._exposure(counts, conditions, lambda: measurement),
            photons=conditions.photons * gathering.frames,
            caption=f", {counted(gathering.frames, 'frame')}"
            + ("" if math.isnan(dose) else f", dose {dose:.3g}"),
        )

    def _prepare(self, photons: float | None) -> None:
        """Only a new level needs the bare beam. The offset is followed in the dark."""
        if self._held and self._held[0] == photons:
            level = self._held[1]
            if self._control.is_due():
                self._darken()  # a card stays out between a live view's frames
                self._held = photons, self._control.with_new_darks(level, level.em_gain_setting)
            return
        self.take_out(_FOR_REFERENCES)
        level = self._control.hold(photons and photons / len(self._patterns))
        self._held = photons, replace(level, facts={**level.facts, "devices": self.bench.describe()})
        self._darken()
        self._gathering = Gathering(self._patterns)
        self._lit_s = 0.0
        self._control.predict_peaks(False)
        self.bench.specimen_in_beam = True
        text = "Put the specimen into the SLM's plane, in the beam's middle."
        self.bench.ask(Action.PLACE_SAMPLE, text + self._dose_warning(level))

    def _dose_warning(self, level: Conditions) -> str:
        times = 1 + _UNRECORDED_S / level.exposure_s
        if math.isnan(level.photons) or times < 2:
            return ""
        limited = level.exposure_s < self._modality.unhurried_s / 2
        return (
            f" The exposures are so short that it will get about {times:.0f} times the light that they "
            f"record. {'A darker filter' if limited else 'A longer specimen_exposure_ms or interval'} "
            "would spare it."
        )

    def _exposures(self) -> Iterator[Exposure]:
        frames: list[NDArray[Any]] = []
        taken: list[Conditions] = []
        true_levels = []
        pick_off_w = []
        for number, greys in enumerate(self._patterns, start=1):
            counts, conditions = self._frame(greys)
            pick_off_w.append(self.bench.pick_off_w())
            last = number == len(self._patterns)
            if last or not self._by_hand:
                self._darken()
            frames.append(counts)
            taken.append(conditions)
            true_levels.append(self._true_photons)
            capture = Capture(
                tuple(frames),
                tuple(taken),
                conditions.photons * number,
                conditions.photons_uncertainty * number,
                None if None in true_levels else sum(filter(None, true_levels)),
                {
                    "patterns": self._patterns[:number],
                    "dose": np.array(self._dose(conditions)),
                    "pick_off_w": np.array(pick_off_w),
                    "beam_change": np.array(conditions.beam_change),
                },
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
        while True:
            bench.set_em_gain(1)
            bench.show(greys)
            bench.unblock_beam()
            if self._opened_s is None:  # a shutter passes light for half of each of its two moves
                self._opened_s = bench.clock.now()
            try:
                self._control.climb_to(level)
                counts = bench.snap()
            except InterlockError:
                self._darken()
                level = self._control.with_new_darks(level, level.em_gain_setting / 2)
                self._held = photons, level
            else:
                self._true_photons = true_photons(bench)
                return counts, level

    def _dose(self, level: Conditions) -> float:
        still_lit_s = 0 if self._opened_s is None else self.bench.clock.now() - self._opened_s
        return level.photons * (self._lit_s + still_lit_s) / level.exposure_s

    def _darken(self) -> None:
        self.bench.set_em_gain(1)
        self.bench.block_beam()
        if self._opened_s is not None:
            self._lit_s += self.bench.clock.now() - self._opened_s
            self._opened_s = None
