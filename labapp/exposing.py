"""Takes frames of patterns at a light level that is set, verified and followed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.bench_file import BenchConfig
from labapp.storage.nexus import Origin
from labapp.storage.reference import Reference
from labapp_calibration.light import Level, LightControl
from labapp_calibration.record import Calibration
from labapp_drivers.bench import Bench
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation

Greys = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame, with all that is needed to reconstruct it."""

    origin: Origin
    geometry: Geometry
    modulation: Modulation
    counts: NDArray[Any]
    greys: Greys | None  # None: a specimen, whose truth nobody knows
    photons: float  # NaN without a calibration
    photons_uncertainty: float
    reference: Reference


class Exposer:
    def __init__(self, bench: Bench, config: BenchConfig, calibration: Calibration | None) -> None:
        self.bench = bench
        self.control = LightControl(bench, calibration)
        self.origin = Origin("acquired", tuple(config.simulated_roles))
        self.geometry, self.modulation = (calibration or config).geometry, (calibration or config).modulation
        self._held: tuple[float | None, Level, Reference] | None = None

    def check(self, levels: Iterable[float]) -> dict[str, float]:
        """Refuses a level out of reach, and a bench that has moved. Returns by how little it has."""
        self.control.check_reachable(level for level in levels if not math.isnan(level))
        return self.control.check_geometry()

    def forget_level(self) -> None:
        """The next frame gets fresh references."""
        self._held = None

    def prepare(self, photons: float | None, highest_gain: float = math.inf) -> tuple[Level, Reference]:
        """With None, the light stays as it is."""
        if self._held is None or self._held[0] != photons or self.control.is_due():
            level = self.control.hold(photons, highest_gain)
            self._held = photons, level, self._reference(level)
        return self._held[1:]

    def take(self, greys: Greys | None, photons: float | None) -> Shot:
        bench = self.bench
        gain_lowered = False
        shown = np.zeros(self.geometry.object_shape, np.uint8) if greys is None else greys
        level, reference = self.prepare(photons)
        # A pattern that focuses the light may not bear the level's usual gain.
        while bench.em_gain > (highest_gain := self._safe_gain(shown)):
            self.forget_level()
            if photons is None:
                bench.set_em_gain(math.floor(highest_gain))
            level, reference = self.prepare(photons, highest_gain)
            gain_lowered = True
        bench.show(shown)
        counts = bench.snap()
        if gain_lowered:
            self.forget_level()
        return Shot(
            self.origin,
            self.geometry,
            self.modulation,
            counts,
            greys,
            level.photons,
            level.photons_uncertainty,
            reference,
        )

    def _safe_gain(self, greys: Greys) -> float:
        return (
            math.inf if self.bench.em_gain == 1 else max(self.bench.highest_safe_gain(greys) or math.inf, 1)
        )

    def _reference(self, level: Level) -> Reference:
        return Reference(
            level.noise,
            level.offset_counts,
            level.bad_pixels,
            level.dark_frames,
            level.beam_frames,
            exposure_s=level.exposure_s,
            em_gain_setting=level.em_gain_setting,
            facts={"level_origin": level.origin, "devices": self.bench.describe()},
        )
