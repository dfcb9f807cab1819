"""An open bench that is watched and steered while nothing is recorded."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from labapp.bench.hand_light import ByHand
from labapp.bench_file import BenchConfig
from labapp.benches import open_bench
from labapp.modalities import bench_modality
from labapp.modalities.base import Exposer, Exposure, Greys
from labapp_calibration.readiness import wait_until_cold
from labapp_calibration.record import Calibration
from labapp_drivers.bench import Bench
from labapp_drivers.errors import DeviceError
from labapp_drivers.operator import Operator
from labapp_recon.alignment_patterns import alignment_pattern
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.patterns import pattern
from labapp_recon.progress import Progress

SLIDES = "generated objects"
SPECIMEN = "coded patterns, for a specimen"
_SLIDE_S = 2.0
_FRAME_PERIOD_S = 1 / 30
_READ_BACK_PERIOD_S = 2.0
_METER_PERIOD_S = 0.5


@dataclass(frozen=True)
class View:
    pattern: str = SLIDES
    photons: float | None = None  # None: the light is set by hand, and each frame gives its own level

    @property
    def of_specimen(self) -> bool:
        return self.pattern == SPECIMEN and self.photons is not None


@dataclass(frozen=True)
class BenchState:
    devices: dict[str, dict[str, Any]]
    saturation_counts: int
    gain_limit: str
    exposure_s: float
    em_gain: float
    density: float | None  # None for a filter that only a person can read
    beam_blocked: bool
    temperature_c: float | None  # of the sensor


class BenchControl:
    """`run` occupies one thread. Any other may change `view` and `on_power`, or hand it a command."""

    def __init__(
        self,
        on_shot: Callable[[Exposure], None],
        on_state: Callable[[BenchState], None],
        on_refusal: Callable[[str], None],
    ) -> None:
        self.view: View | None = None  # None: no frames are taken
        self.on_power: Callable[[float], None] | None = None  # given, it gets the meter's watts
        self.saturation_counts = math.inf
        self._on_shot = on_shot
        self._on_state = on_state
        self._on_refusal = on_refusal
        self._metered_s = -math.inf
        self._commands: SimpleQueue[Callable[[Bench], object]] = SimpleQueue()
        self._shown: tuple[tuple[str, int], Greys] | None = None

    def command(self, action: Callable[[Bench], object]) -> None:
        self._commands.put(action)

    def run(
        self, config: BenchConfig, calibration: Calibration | None, operator: Operator, progress: Progress
    ) -> None:
        """Until `progress` cancels it or a device fails."""
        progress("Connecting", 0, 1)
        with open_bench(config, operator=operator) as bench, ExitStack() as with_specimen:
            kind = bench_modality(config)
            exposer = kind.exposer(bench, config, calibration)
            by_hand = ByHand(bench, config, calibration)
            self.saturation_counts = bench.saturation_counts
            of_specimen = False
            read_s = due_s = -math.inf
            last_view = None
            is_cold = False  # aligning by hand need not wait for that
            while True:
                view = self.view
                due_s = max(due_s + _FRAME_PERIOD_S, time.monotonic())
                progress("Connected", 0, 0)
                try:
                    if view is not None and view.photons is not None and not is_cold:
                        bench.set_em_gain(1)
                        wait_until_cold(bench, progress)
                        is_cold = True
                    if view is not None and view.of_specimen != of_specimen:
                        with_specimen.close()
                        if of_specimen := view.of_specimen:
                            modality = kind.for_specimens().on_bench(config, calibration)
                            exposer = with_specimen.enter_context(
                                modality.recording(bench, config, calibration)
                            )
                        else:
                            exposer = kind.exposer(bench, config, calibration)
                    if view is not None:
                        self._on_shot(self._shot(exposer, by_hand, view, last_view))
                    elif last_view is not None:
                        bench.set_em_gain(1)
                        bench.block_beam()
                except DeviceError, CancelledError:
                    raise
                except LabError as error:
                    self.view = None
                    self._on_refusal(str(error))
                self._read_meter(bench)
                obeyed = self._obey(bench, max(due_s - time.monotonic(), 0))
                if obeyed or view is None:
                    exposer.forget_level()
                if obeyed or view != last_view or time.monotonic() - read_s > _READ_BACK_PERIOD_S:
                    self._on_state(self._state(bench))
                    read_s = time.monotonic()
                last_view = view

    def _read_meter(self, bench: Bench) -> None:
        if (on_power := self.on_power) and time.monotonic() - self._metered_s >= _METER_PERIOD_S:
            self._metered_s = time.monotonic()
            try:
                on_power(bench.read_meter_w())
            except DeviceError, CancelledError:
                raise
            except LabError as error:
                self.on_power = None
                self._on_refusal(str(error))

    def _obey(self, bench: Bench, wait_s: float) -> bool:
        try:
            self._commands.get(timeout=wait_s)(bench)
        except Empty:
            return False
        except DeviceError, CancelledError:
            raise
        except LabError as error:
            self._on_refusal(str(error))
        return True

    def _shot(self, exposer: Exposer, by_hand: ByHand, view: View, last_view: View | None) -> Exposure:
        bench = exposer.bench
        shape = by_hand.config.geometry.object_shape
        key = view.pattern, int(time.monotonic() / _SLIDE_S) if view.pattern == SLIDES else 0
        changed = self._shown is None or self._shown[0] != key
        if self._shown is None or changed:
            name = "blank" if view.pattern == SPECIMEN else view.pattern
            greys = pattern(key[1], shape) if name == SLIDES else alignment_pattern(name, shape)
            self._shown = key, greys
        greys = self._shown[1]
        if view.photons is not None:
            return exposer.watch(greys, view.photons)
        exposer.forget_level()
        if changed or view != last_view:
            bench.show(greys)
        if last_view is None:
            bench.unblock_beam()
        return by_hand.shot(None if view.pattern == SPECIMEN else greys)

    def _state(self, bench: Bench) -> BenchState:
        by_hand = any(name.startswith("filter") for name in bench.manual_devices)
        return BenchState(
            bench.describe(),
            bench.saturation_counts,
            self._gain_limit(bench),
            bench.exposure_s,
            bench.em_gain,
            None if by_hand else bench.filters.density(bench.filter_position),
            bench.beam_blocked,
            bench.temperature_c(),
        )

    def _gain_limit(self, bench: Bench) -> str:
        highest = bench.highest_safe_gain(self._shown[1]) if self._shown else None
        if highest is None:
            return "The light is not known, so gain is raised only in steps that are each checked."
        return f"This pattern's brightest point allows an EM gain of {highest:g} at most."
