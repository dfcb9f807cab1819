"""The one place that sets EM gain, and that every change to the light passes through.

Gain is on only in conditions that were seen to be safe on the way up from gain 1. The sole exception is a new
pattern on a calibrated bench, whose peak is predicted. A closed shutter is not taken on trust either: a card
can be forgotten, and a slider mounted the wrong way round.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from labapp_drivers.errors import DeviceError, InterlockError, SaturationError
from labapp_drivers.filters import Position
from labapp_drivers.guard import Guard
from labapp_drivers.known_light import KnownLight, PeakPredictor
from labapp_drivers.layout import Layout
from labapp_drivers.protocols import Camera, Frame, Greys
from labapp_drivers.saturation import PATCH_PX, is_saturated, peak_counts, without_blemishes
from labapp_recon.errors import CancelledError
from labapp_recon.noise.conditions import Conditions

PREDICTED_FILL = 0.8  # of the range, for a predicted peak
VERIFIED_FILL = 0.9  # for a measured peak that only confirms a prediction
MEASURED_FILL = 0.5  # for a measured peak that is all there is to go by
RAMP_STEP = 8.0
_PROBE_ELECTRONS = 5.0  # that a peak which would fill the range must leave in each pixel of a shorter frame
_LEAST_LENGTHENING = 2.0


@dataclass(frozen=True, eq=False)
class LightState:
    """All that decides how much light a frame collects. None stands for unknown."""

    exposure_s: float
    beam_open: bool | None = None
    position: Position | None = None
    greys: Greys | None = None
    hot_pixels: tuple[int, ...] = ()  # flat indices of those on which this pattern can hide no harmful focus


class Interlock:
    def __init__(
        self,
        camera: Guard[Camera],
        layout: Layout,
        fresh_frame: Callable[[], Frame],
        close_shutter: Callable[[], None],
    ) -> None:
        self._camera, self._fresh_frame, self._close_shutter = camera, fresh_frame, close_shutter
        options = layout.camera
        self._focus_may_pass_for_a_hot_pixel = layout.sharpest_focus_px < PATCH_PX
        self._largest_step = options.em_gain_step or math.inf
        full_scale = camera.call(lambda device: device.saturation_counts())
        self.saturation_counts = min(full_scale, options.saturation_counts or full_scale)
        self.stopped = threading.Event()
        self.gain = camera.call(lambda device: device.set_em_gain(1.0))
        self.lowest_gain, highest_gain = camera.call(lambda device: device.em_gain_range())
        self.max_gain = min(options.max_em_gain, highest_gain)
        self.conditions = LightState(camera.call(lambda device: device.exposure_s()))
        self.blemishes: NDArray[np.bool_] | None = None  # the pixels that are known to be hot
        self.specimen_in_beam = False
        self._light: KnownLight | None = None
        self._predictor = PeakPredictor()
        self._seen_safe = {False: 1.0, True: 1.0}  # the highest gain, with the beam blocked and not

    def expect(self, light: KnownLight | None) -> None:
        if light is None:
            self.forget()  # what was seen with one pattern may have been carried to another by prediction
        self._light = light

    def highest_safe_gain(self, conditions: LightState) -> float | None:
        """By prediction; None if there can be none."""
        light = self._light
        if light is None or conditions.position is None or conditions.greys is None:
            return None
        photons = light.photons_per_s(conditions.position) * conditions.exposure_s
        peak_photons = photons * self._predictor.peak_over_mean(
            conditions.greys, light.geometry, light.modulation
        )
        if not math.isfinite(peak_photons):
            return None
        room_counts = PREDICTED_FILL * (self.saturation_counts - light.offset_counts)
        safe = 1
        unsafe = math.floor(self.max_gain) + 1
        while unsafe - safe > 1:
            gain = (safe + unsafe) // 2
            fits = peak_photons * light.counts_per_photon(gain) <= room_counts
            safe, unsafe = (gain, unsafe) if fits else (safe, gain)
        return float(safe) if safe >= self.lowest_gain else 1.0

    def set_gain(self, gain: float) -> float:
        if not (gain == 1 or self.lowest_gain <= gain <= self.max_gain):
            allowed = f"1, or {max(self.lowest_gain, 2):g} to {self.max_gain:g}" if self.max_gain > 1 else "1"
            raise InterlockError(f"EM gain {gain:g} is not available: this bench allows {allowed}.")
        self._refuse_if_predicted_to_saturate(self.conditions, gain)
        with self.gain_off_on_error():
            self._ramp_to(gain)
        return self.gain

    def next_exposure_s(self, wanted_s: float, camera: Conditions) -> float | None:
        """The next step towards a longer exposure with the gain on, by the rule for raising the gain.

        None if a frame taken now vouches for no worthwhile step.
        """
        if camera.noise is None or self.gain > self._seen_safe[self.conditions.beam_open is not False]:
            return None
        now_s = self.conditions.exposure_s
        with self.gain_off_on_error():
            frame = self.inspect(self._fresh_frame())
        if camera.bad_pixels is not None and not self._focus_may_pass_for_a_hot_pixel:
            frame = without_blemishes(frame, camera.bad_pixels)
        peak = max(self._peak_counts(frame, predicted=False), 1.0)
        electrons = self.saturation_counts / camera.noise.counts_per_photon
        step = min(RAMP_STEP, MEASURED_FILL * self.saturation_counts / peak, electrons / _PROBE_ELECTRONS)
        if now_s * step >= wanted_s:
            return wanted_s
        if step < _LEAST_LENGTHENING:
            return None
        return float(np.clip(wanted_s / step, now_s * _LEAST_LENGTHENING, now_s * step))

    @contextmanager
    def changing(self, wanted: LightState, disturbs: bool = False) -> Iterator[None]:
        """Wrap the act that brings `wanted` about. `disturbs`: the light on the way is unknown."""
        gain, before = self.gain, self.conditions
        predicted = self._refuse_if_predicted_to_saturate(wanted, gain)
        # What was seen through a shutter in an unknown state may have been darkness.
        if disturbs or (before.beam_open is None and wanted.beam_open is not None):
            self.forget()
        elif wanted.greys is not before.greys and predicted:
            self._seen_safe[False] = min(self._seen_safe[False], gain)
        elif wanted.greys is not before.greys:
            self.forget()
        elif wanted.exposure_s != before.exposure_s:  # `next_exposure_s` vouches for this state alone
            self.forget()
            self._seen_safe[wanted.beam_open is not False] = gain
        with self.gain_off_on_error():
            if gain > self._seen_safe[wanted.beam_open is not False]:
                self._write_gain(1.0)
            self.conditions = wanted
            try:
                yield
            except BaseException:
                self._mark_unknown(before, wanted)
                raise
            self._ramp_to(gain)

    def inspect(self, frame: Frame) -> Frame:
        if self.gain > 1 and is_saturated(frame, self.saturation_counts):
            gain = self.gain
            self.cut_gain()
            raise SaturationError(
                f"A frame saturated at EM gain {gain:g}, so the gain was cut to 1. Look for stray light, "
                "then dim the beam, shorten the exposure or use less gain."
            )
        return frame

    def forget(self) -> None:
        self._seen_safe = {False: 1.0, True: 1.0}

    def cut_gain(self) -> None:
        """From any thread, ahead of whatever the camera is waiting to do."""
        self.forget()
        try:
            # Micro-Manager lets no setting through before the exposure in progress has ended.
            self._camera.interrupt(lambda device: device.set_em_gain(1.0), self.conditions.exposure_s)
        except DeviceError:
            self.conditions = replace(self.conditions, beam_open=None)
            self._close_shutter()
            raise
        self.gain = 1.0

    def require_running(self) -> None:
        if self.stopped.is_set():
            raise CancelledError("The bench was made safe, and stays so until it is resumed.")

    @contextmanager
    def gain_off_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(DeviceError):  # the first error is the one to report
                self.cut_gain()
            raise

    def _mark_unknown(self, before: LightState, wanted: LightState) -> None:
        """An act failed, so whatever it was changing may be in any state."""
        self.conditions = replace(
            before,
            exposure_s=max(before.exposure_s, wanted.exposure_s),
            beam_open=before.beam_open if before.beam_open == wanted.beam_open else None,
            position=before.position if before.position is wanted.position else None,
            greys=before.greys if before.greys is wanted.greys else None,
            hot_pixels=(),
        )

    def _refuse_if_predicted_to_saturate(self, conditions: LightState, gain: float) -> bool:
        """Returns whether a prediction vouches for this gain."""
        if gain == 1 or conditions.beam_open is False:
            return False
        safe_gain = self.highest_safe_gain(conditions)
        if safe_gain is not None and gain > safe_gain:
            raise InterlockError(
                f"EM gain {gain:g} would saturate the camera at this pattern's brightest point; "
                f"{safe_gain:g} is the most that is safe. Use less gain or less light."
            )
        return safe_gain is not None

    def _ramp_to(self, gain: float) -> None:
        lit = self.conditions.beam_open is not False
        if gain > self._seen_safe[lit]:
            predicted = self._refuse_if_predicted_to_saturate(self.conditions, gain)
            while (step := self._next_step(gain, predicted)) < gain:
                self._write_gain(step)
            self._seen_safe[lit] = gain
            if predicted:
                self._seen_safe[False] = max(self._seen_safe[False], gain)
        if gain != self.gain:
            self._write_gain(gain)

    def _next_step(self, gain: float, predicted: bool) -> float:
        limit_counts = self.saturation_counts * (VERIFIED_FILL if predicted else MEASURED_FILL)
        for _attempt in range(2):  # a large cosmic ray does not strike twice
            frame = self.inspect(self._fresh_frame())
            # The offset counts as light: that errs on the safe side, and needs no calibration.
            peak = max(self._peak_counts(frame, predicted), 1.0)
            step = min(self.gain * min(RAMP_STEP, limit_counts / peak), self.gain + self._largest_step)
            if step >= gain:
                return gain
            if math.floor(step) >= max(
                min(1.1 * self.gain, self.gain + self._largest_step), self.lowest_gain
            ):
                return math.floor(step)
        raise InterlockError(
            f"EM gain {gain:g} is too high for this light: at gain {self.gain:g} the peak is already "
            f"{peak:.0f} of {self.saturation_counts} counts. The gain is back at 1."
        )

    def _peak_counts(self, frame: Frame, predicted: bool) -> float:
        greys = self.conditions.greys
        lit_specimen = self.specimen_in_beam and self.conditions.beam_open is not False
        may_focus = lit_specimen or greys is None or greys.min() != greys.max()
        if self._focus_may_pass_for_a_hot_pixel and may_focus and not predicted:
            brightest = np.delete(frame, list(self.conditions.hot_pixels)).max(initial=0)
            return max(peak_counts(frame), float(brightest))
        if self.blemishes is not None:  # two that touch, with the charge that they spread, look like a focus
            frame = np.minimum(frame, without_blemishes(frame, self.blemishes))
        return peak_counts(frame)

    def _write_gain(self, gain: float) -> None:
        def write(device: Camera) -> float:
            if gain > 1:
                self.require_running()  # on the camera's thread, so that a stop cannot slip in between
            return device.set_em_gain(gain)

        self.gain = max(self.gain, gain)  # the worst case, should the write fail half-way
        self.gain = self._camera.call(write)
        if self.gain > 1.05 * gain:
            raise DeviceError(
                f"{self._camera.label}: the EM gain was set to {gain:g} but reads {self.gain:g}."
            )
