"""Holds a bench at an asked-for photon level, and says what the level really is."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from labapp_calibration.calibrated_light import LONGEST_INTERVAL_S, CalibratedLight
from labapp_calibration.record import Calibration
from labapp_calibration.references import KEPT_FRAMES, blank, take_references
from labapp_drivers.bench import Bench
from labapp_recon.errors import LabError
from labapp_recon.noise.conditions import Conditions

BY_HAND_INTERVAL_S = 600.0  # every dark frame costs someone a trip to the table


class LightControl:
    """With no calibration it only takes reference frames, and states no photon count."""

    def __init__(self, bench: Bench, calibration: Calibration | None, unhurried_s: float = 0.0) -> None:
        """`unhurried_s` is the planner's."""
        self._bench = bench
        self._calibrated = None if calibration is None else CalibratedLight(bench, calibration, unhurried_s)
        self._by_hand = "shutter" in bench.manual_devices
        self._taken_s = -math.inf

    def check_reachable(self, levels: Iterable[float | None]) -> None:
        for photons in levels:
            if photons is not None:
                self._require_calibration().planner.require_reachable(photons)

    def check_geometry(self) -> dict[str, float]:
        """Raises if the bench has moved; otherwise returns by how little. Call it before `hold`."""
        return {} if self._calibrated is None else self._calibrated.check_geometry()

    def hold(self, photons: float | None, max_gain: float | None = None) -> Conditions:
        """Set the level, or with None leave the light as it is, and measure it.

        Leaves the beam on, the SLM blank.
        """
        self.check_reachable([photons])
        if photons is not None:
            level = self._require_calibration().hold(photons, max_gain or math.inf)
        elif self._calibrated is not None:
            level = self._calibrated.as_it_is()
        else:
            level = self._uncalibrated()
        self._taken_s = self._bench.clock.now()
        return level

    def climb_to(self, level: Conditions) -> None:
        """From gain 1 to the gain and exposure of a level that was held."""
        if self._calibrated is not None:
            self._calibrated.climb_to(level)
        else:
            self._bench.set_em_gain(level.em_gain_setting)

    def with_new_darks(self, level: Conditions, max_gain: float) -> Conditions:
        """The offset afresh, at up to this gain, and with no bare beam. Block the beam first."""
        self._bench.set_em_gain(1)
        blank(self._bench)  # under a pattern, the interlock may take a hot pixel for a focus
        if self._calibrated is not None:
            level = self._calibrated.with_new_darks(level, max_gain)
        else:
            dark = np.stack([self._bench.snap() for _ in range(8)]).mean(axis=0, dtype=np.float32)
            level = replace(level, em_gain_setting=1.0, offset_counts=dark)
        self._taken_s = self._bench.clock.now()
        return level

    def predict_peaks(self, possible: bool) -> None:
        """Whether the interlock may trust the calibration, as it may not with a specimen in the beam."""
        if possible and self._calibrated is not None:
            self._calibrated.inform_interlock()
        else:
            self._bench.expect_light(None)

    def is_due(self) -> bool:
        """Whether light or offset may have drifted enough to call `hold` again."""
        interval_s = LONGEST_INTERVAL_S if self._calibrated is None else self._calibrated.interval_s
        return self._bench.clock.now() - self._taken_s >= max(interval_s, BY_HAND_INTERVAL_S * self._by_hand)

    def _require_calibration(self) -> CalibratedLight:
        if self._calibrated is None:
            raise LabError(
                "This bench has no calibration, so it cannot set a photon level. "
                "Run `labapp calibrate` and pass --calibration, or leave out --photons."
            )
        return self._calibrated

    def _uncalibrated(self) -> Conditions:
        bench = self._bench
        blank(bench)
        dark, beam = take_references(bench, 8)
        return Conditions(
            facts={"level_origin": "not calibrated"},
            exposure_s=bench.exposure_s,
            em_gain_setting=bench.em_gain,
            offset_counts=dark.mean(axis=0, dtype=np.float32),
            bad_pixels=np.zeros(dark.shape[1:], bool),
            dark_frames=dark[:KEPT_FRAMES].copy(),
            beam_frames=beam[:KEPT_FRAMES].copy(),
        )
