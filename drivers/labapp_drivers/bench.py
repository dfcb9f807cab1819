"""The instruments as one bench. Everything that changes the light passes through the interlock."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labapp_drivers.clock import Clock
from labapp_drivers.errors import DeviceError, MeterRangeError
from labapp_drivers.filters import Position
from labapp_drivers.guard import Guard
from labapp_drivers.interlock import Interlock
from labapp_drivers.known_light import KnownLight
from labapp_drivers.layout import Layout, describe_device
from labapp_drivers.operator import Action, Operator, Prompt
from labapp_drivers.options import MAX_EXPOSURE_S
from labapp_drivers.panel import as_greys, on_panel
from labapp_drivers.protocols import Attenuator, Camera, Frame, Greys, PowerMeter, Shutter, Slm
from labapp_drivers.registry import role_of
from labapp_drivers.shutdown import cut_gain_and_beam
from labapp_recon.errors import LabError
from labapp_recon.noise.conditions import Conditions

FILTER_WATCH_PERIOD_S = 2.0
_LARGEST_ROUNDING = 1.1  # of an exposure, by the camera


class Bench:
    """One thread at a time uses it; any thread may call `make_safe`."""

    def __init__(
        self, layout: Layout, guards: Mapping[str, Guard[Any]], clock: Clock, operator: Operator
    ) -> None:
        self.layout = layout
        self.filters = layout.filters
        self.clock = clock
        self.simulated_roles = layout.simulated_roles
        self.settle_s = layout.slm.settle_ms / 1e3
        self.manual_devices = tuple(name for name, guard in guards.items() if guard.manual)
        self._guards, self._operator = guards, operator
        self._camera: Guard[Camera] = guards["camera"]
        self._slm: Guard[Slm] = guards["slm"]
        self._shutter: Guard[Shutter] = guards["shutter"]
        self._stages: list[Guard[Attenuator]] = [guards[name] for name in guards if role_of(name) == "filter"]
        self._lookup_table = np.arange(256, dtype=np.uint8)
        self._filters_read_s = clock.now()
        self._frame_taken_at_gain: float | None = None  # None once anything else has changed
        self._interlock = Interlock(self._camera, layout, self._fresh_frame, self._close_shutter_now)
        self.saturation_counts, self.max_em_gain = self._interlock.saturation_counts, self._interlock.max_gain
        self.lowest_em_gain = self._interlock.lowest_gain  # besides 1
        self.require_running = self._interlock.require_running
        self._made_safe = False  # outranks what a call that was cut short has noted since
        self._retired = False

    def start(self) -> None:
        """Bring the bench into a known state without asking anyone: beam blocked, SLM blank."""
        if not self._shutter.manual:
            self.block_beam()
        if not any(stage.manual for stage in self._stages):
            self.read_filters()
        self._display(np.zeros(self.layout.slm.object_shape, np.uint8), through_table=True, settle_s=None)

    # The SLM

    @property
    def lookup_table(self) -> Greys:
        """The drive level for each of the 256 greys. A new table applies from the next `show`."""
        return self._lookup_table.copy()

    @lookup_table.setter
    def lookup_table(self, table: ArrayLike) -> None:
        if np.shape(table) != (256,):
            raise LabError("The SLM's look-up table must have 256 entries.")
        self._lookup_table = as_greys(np.reshape(table, (1, 256)))[0]

    def show(self, greys: ArrayLike, hot_pixels: tuple[int, ...] = ()) -> None:
        """Show a pattern, centred on the object's place with grey 0 around it, and let it settle.

        Until the next pattern, the interlock takes none of `hot_pixels` (flat indices) for a focus. Whoever
        names them must keep the gain safe for any light that one pixel could get without its neighbours.
        """
        self._display(as_greys(greys), through_table=True, settle_s=None)
        self._note(hot_pixels=hot_pixels)

    def show_drive(self, drive: ArrayLike, settle_s: float | None = None) -> None:
        """As `show`, but in raw drive levels, whose effect the interlock does not presume to know."""
        self._display(as_greys(drive), through_table=False, settle_s=settle_s)

    def _display(self, greys: Greys, through_table: bool, settle_s: float | None) -> None:
        table = self._lookup_table if through_table else np.arange(256, dtype=np.uint8)
        panel = on_panel(table[greys], int(table[0]), self.layout.slm)
        with self._changing(
            greys=greys if through_table else None, hot_pixels=(), disturbs=not through_table
        ):
            self._slm.call(lambda slm: slm.display(panel))
            self.clock.sleep(self.settle_s if settle_s is None else settle_s)

    # The camera

    @property
    def exposure_s(self) -> float:
        return self._interlock.conditions.exposure_s

    def set_exposure(self, exposure_s: float) -> float:
        return self._expose(exposure_s, disturbs=True)

    def lengthen_exposure(self, exposure_s: float, camera: Conditions) -> float:
        """As `set_exposure`, but checked by short frames at the present gain, which cost far less light.

        `camera` gives its noise at this gain, and its bad pixels.
        """
        while self.em_gain > 1 and self.exposure_s < exposure_s:
            step_s = self._interlock.next_exposure_s(exposure_s, camera)
            if step_s is None or self._expose(step_s, disturbs=False) > _LARGEST_ROUNDING * step_s:
                break
            if step_s == exposure_s:
                return self.exposure_s
        return self.set_exposure(exposure_s)

    def _expose(self, exposure_s: float, disturbs: bool) -> float:
        if not 0 < exposure_s <= MAX_EXPOSURE_S:
            raise LabError(
                f"The exposure must be above 0 and at most {MAX_EXPOSURE_S:g} s, not {exposure_s:g} s."
            )
        with self._changing(exposure_s=exposure_s, disturbs=disturbs):
            self._note(
                exposure_s=self._camera.call(lambda camera: camera.set_exposure(exposure_s), exposure_s)
            )
        return self.exposure_s

    @property
    def em_gain(self) -> float:
        return 1.0 if self._made_safe else self._interlock.gain

    def set_em_gain(self, gain: float) -> float:
        if gain != 1:
            self._interlock.require_running()
            self._watch_filters(always=True)
        return self._interlock.set_gain(gain)

    def temperature_c(self) -> float | None:
        return self._camera.call(lambda camera: camera.temperature_c())

    def snap(self) -> Frame:
        """A frame exposed after every earlier call had taken effect."""
        self._watch_filters()
        return self._interlock.inspect(self._fresh_frame())

    def sequence(self, count: int) -> Iterator[Frame]:
        """Consecutive frames at the camera's own rate. Change nothing on the bench until it ends."""
        if count < 1:
            raise LabError(f"A sequence needs at least one frame, not {count}.")
        self._watch_filters()
        self._discard_stale_frames()
        frames = self._camera.call(lambda camera: camera.sequence(count))
        try:
            for _ in range(count):
                yield self._interlock.inspect(self._take(lambda _camera: next(frames)))
        finally:
            self._camera.call(lambda _camera: frames.close())

    def _fresh_frame(self) -> Frame:
        self._discard_stale_frames()
        return self._take(lambda camera: camera.snap())

    def _discard_stale_frames(self) -> None:
        if self._frame_taken_at_gain != self.em_gain:
            for _ in range(self.layout.camera.stale_frames):
                self._take(lambda camera: camera.snap())
            self._frame_taken_at_gain = self.em_gain

    def _take(self, read: Callable[[Camera], Frame]) -> Frame:
        self._interlock.require_running()
        with self._interlock.gain_off_on_error():
            for guard in (self._slm, self._shutter, *self._stages):
                guard.require_idle()  # or an overdue move could end during this frame, or after a ramp
            frame = self._camera.call(read, takes_s=self.exposure_s)
        self._interlock.require_running()  # or the shutter may have closed during this frame
        if frame.shape != self.layout.camera.frame_shape:
            raise DeviceError(
                f"{self._camera.label}: its frames are {frame.shape}, but the bench file makes them "
                f"{self.layout.camera.frame_shape}."
            )
        return frame

    # Filters and shutter

    @property
    def filter_position(self) -> Position:
        known = self._interlock.conditions.position
        return self.read_filters() if known is None else known

    def read_filters(self) -> Position:
        """Ask the filters where they are, and accept it."""
        with self._changing(position=None, disturbs=True):
            self._note(position=self._reported_position())
        return self.filter_position

    def move_filters(self, position: Position) -> Position:
        """The EM gain is off meanwhile, because a filter may pass clear glass on its way."""
        position = tuple(position)
        self.filters.require(position)
        starts = self._interlock.conditions.position or (None,) * len(position)
        with self._changing(position=position, disturbs=True):
            reached = []
            for stage, scale, start, end in zip(
                self._stages, self.filters.stages, starts, position, strict=True
            ):
                for stop in scale.path(start, end):
                    self._interlock.require_running()
                    at = stage.call(methodcaller("move_to", stop))
                reached.append(at)
            self._note(position=tuple(reached))
        return self.filter_position

    def _reported_position(self) -> Position:
        self._filters_read_s = self.clock.now()
        return tuple(stage.call(lambda device: device.position()) for stage in self._stages)

    def _watch_filters(self, always: bool = False) -> None:
        """Wheels have buttons, and rotators can be knocked."""
        expected = self._interlock.conditions.position
        if expected is None or not (
            always or self.clock.now() - self._filters_read_s > FILTER_WATCH_PERIOD_S
        ):
            return
        with self._interlock.gain_off_on_error():
            found = self._reported_position()
            for stage, scale, was, now in zip(
                self._stages, self.filters.stages, expected, found, strict=True
            ):
                if abs(scale.density(now) - scale.density(was)) > 0.004:  # 1 % of the light
                    self._note(position=None)
                    raise DeviceError(f"{stage.label}: it was moved from {was:g} to {now:g} by hand.")

    @property
    def beam_blocked(self) -> bool:
        return self.beam_open is False

    @property
    def beam_open(self) -> bool | None:
        """None if that is not known."""
        return False if self._made_safe and not self._shutter.manual else self._interlock.conditions.beam_open

    def block_beam(self) -> None:
        self._set_beam(False)

    def unblock_beam(self) -> None:
        self._set_beam(True)

    def _set_beam(self, is_open: bool) -> None:
        def move(shutter: Shutter) -> None:
            self._interlock.require_running()
            shutter.set_open(is_open)

        self._interlock.require_running()
        if self._interlock.conditions.beam_open != is_open:
            with self._changing(beam_open=is_open, disturbs=self._shutter.manual):
                self._shutter.call(move)

    # The meter and the operator

    def zero_meter(self) -> None:
        """Block the beam first."""
        self._use_meter(lambda meter: meter.zero())

    def read_meter_w(self) -> float:
        return self._use_meter(lambda meter: meter.read_w())

    def zero_pick_off(self) -> None:
        """If there is one to log. It leaves the beam blocked."""
        if self.layout.logs_pick_off:
            self.block_beam()
            self.zero_meter()

    def pick_off_w(self) -> float:
        """NaN if there is none to log, or the light is out of its range."""

        def read(meter: PowerMeter) -> float:
            with suppress(MeterRangeError):  # here, where it does not cut the gain
                return meter.read_w()
            return math.nan

        return self._use_meter(read) if self.layout.logs_pick_off else math.nan

    def _use_meter[ResultT](self, action: Callable[[PowerMeter], ResultT]) -> ResultT:
        if "meter" not in self._guards:
            raise LabError("The bench file has no [meter].")
        meter: Guard[PowerMeter] = self._guards["meter"]
        with self._changing(disturbs=meter.manual):
            return meter.call(action)

    def ask(self, action: Action, text: str) -> None:
        """Have the operator do something. The EM gain is off while hands are on the bench."""
        device = "meter" if action in (Action.INSERT_METER, Action.REMOVE_METER) else "camera"
        with self._changing(disturbs=True):
            self._operator.confirm(Prompt(action, text, device))

    # Safety

    def expect_light(self, light: KnownLight | None) -> None:
        """With a calibration the interlock predicts each pattern's peak, instead of ramping up for each."""
        self._interlock.expect(light)

    def expect_blemishes(self, hot: NDArray[np.bool_]) -> None:
        """The interlock then takes these pixels for at most three times the light around them."""
        self._interlock.blemishes = hot

    @property
    def specimen_in_beam(self) -> bool:
        """As far as is known. It can focus the light whatever the SLM shows."""
        return self._interlock.specimen_in_beam

    @specimen_in_beam.setter
    def specimen_in_beam(self, is_in: bool) -> None:
        self._interlock.specimen_in_beam = is_in

    def highest_safe_gain(self, greys: ArrayLike) -> float | None:
        """For this pattern at the present exposure and filter position; None while the light is unknown."""
        return self._interlock.highest_safe_gain(replace(self._interlock.conditions, greys=as_greys(greys)))

    def make_safe(self) -> None:
        """Cut the EM gain and close the shutter now. The bench then refuses work until `resume`."""
        self._interlock.stopped.set()
        if not self._retired:
            self._interlock.forget()
            cut_gain_and_beam(self._guards, self.exposure_s)
            self._made_safe = self._interlock.stopped.is_set()

    def retire(self) -> None:
        """After `make_safe`: its devices may now serve another job, and it never acts on them again."""
        self._retired = True

    def _close_shutter_now(self) -> None:
        if not self._shutter.manual:
            self._shutter.interrupt(lambda shutter: shutter.set_open(False))

    def resume(self) -> None:
        """Go on after `make_safe`, at gain 1 and with the shutter closed."""
        if self._retired:
            raise DeviceError("The bench is closed.")
        self._interlock.cut_gain()
        self._note(beam_open=None)
        self._made_safe = False
        self._interlock.stopped.clear()
        if not self._shutter.manual:
            self.block_beam()

    @contextmanager
    def _changing(self, disturbs: bool = False, **changes: Any) -> Iterator[None]:
        self._interlock.require_running()
        with self._interlock.changing(replace(self._interlock.conditions, **changes), disturbs):
            self._frame_taken_at_gain = None
            yield

    def _note(self, **found: Any) -> None:
        self._interlock.conditions = replace(self._interlock.conditions, **found)

    def describe(self) -> dict[str, dict[str, Any]]:
        """Each device's identity and settings, read back now, as plain JSON values."""
        return {
            name: describe_device(guard, self.layout.devices[name]) for name, guard in self._guards.items()
        }
