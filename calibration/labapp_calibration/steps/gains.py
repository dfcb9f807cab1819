"""The true EM gains: one steady light, seen briefly with each gain and for long without.

Each gain is so tied straight to gain 1, and the errors of the ladder's rungs do not add up.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from labapp_calibration.fits import transfer
from labapp_calibration.fits.frames import mean_of
from labapp_calibration.plots import Plot, transfer_plot
from labapp_calibration.readiness import no_light_error
from labapp_calibration.results import Gain, TransferPoint
from labapp_calibration.steps.lighting import find_light
from labapp_calibration.steps.session import Session, mean_frame
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_drivers.bench import Bench
from labapp_drivers.errors import InterlockError

_RUNGS = (3, 10, 30, 100, 300, 1000)
_EVEN_RUNGS = 8
_FILL = 0.2
_REFERENCE_S, _TOP_GAIN_S = 1.0, 0.01
_GAIN_FRAMES = 8
_OFFSET_DOUBT_COUNTS = 0.03  # how far the offset may move between a dark and a lit frame


def gain_settings(bench: Bench) -> list[float]:
    """About three times apart; or evenly spaced where the setting is a voltage, and the gain exponential."""
    top = math.floor(bench.max_em_gain)
    if bench.layout.camera.em_gain_step:
        return sorted({float(round(top * rung / _EVEN_RUNGS)) for rung in range(1, _EVEN_RUNGS + 1)} - {0, 1})
    rungs = sorted({float(max(rung, math.ceil(bench.lowest_em_gain))) for rung in _RUNGS if rung <= top})
    return [*rungs, float(top)] if 1.5 * max(rungs, default=1) < top < _RUNGS[-1] else rungs


@dataclass(frozen=True)
class _Reading:
    time_s: float
    counts_per_s: Measurand
    offset_counts: float
    points: list[TransferPoint]  # dark, then lit


@dataclass
class GainLadder:
    session: Session
    scale: Measurand  # electrons per count
    transfer_s: Measurand
    flicker: float
    points: list[TransferPoint]  # those at gain 1, to which the ladder adds its own
    other_plot: Plot

    def measure(self) -> tuple[list[Gain], list[float]]:
        """The gains, and the settings that could not be measured."""
        session = self.session
        bench = self.session.bench
        if not (settings := gain_settings(bench)):
            return [], []
        top_gain = min(settings[-1], _RUNGS[-1])
        light = find_light(session, _REFERENCE_S, _FILL * min(1, _REFERENCE_S / _TOP_GAIN_S / top_gain))
        references, readings, left_out = [self._read(1, light.exposure_s, 2)], [], []
        found = [(1.0, 1.0)]
        for setting in session.each("Camera: EM gains", settings):
            peak_per_s = light.peak_per_s * self._expected_gain(setting, found)
            exposure_s = min(
                _FILL * light.range_counts / peak_per_s - self.transfer_s.value, light.exposure_s
            )
            if (reading := self._read_with_gain(setting, exposure_s)) is None:
                left_out.append(setting)
                continue
            readings.append(reading)
            references.append(self._read(1, light.exposure_s, 2))
            found.append((setting, reading.counts_per_s.value / references[-1].counts_per_s.value))
            self.points += reading.points
            session.show_plots([transfer_plot(self.points), self.other_plot])
        return [self._gain(reading, references) for reading in readings], left_out

    def _expected_gain(self, setting: float, found: list[tuple[float, float]]) -> float:
        last_setting, last_gain = found[-1]
        if not self.session.bench.layout.camera.em_gain_step:
            return last_gain * setting / last_setting
        return last_gain * (last_gain / found[-2][1] if len(found) > 1 else 3)

    def _read_with_gain(self, setting: float, exposure_s: float) -> _Reading | None:
        for shortening in (1, 4, 16, 64):  # where the setting is a voltage, the gain was only guessed
            with suppress(InterlockError):
                return self._read(setting, exposure_s / shortening, _GAIN_FRAMES)
        return None

    def _read(self, setting: float, exposure_s: float, count: int) -> _Reading:
        """The darks lie between the lit frames, so that a steady drift of the offset cancels."""
        session = self.session
        bench = self.session.bench
        bench.set_em_gain(1)
        lit_s = session.expose(exposure_s) + self.transfer_s.value
        bench.unblock_beam()
        setting = bench.set_em_gain(setting)
        start_s = bench.clock.now()
        before = session.lit(count // 2)
        darks = session.dark(2)
        after = session.lit(count // 2)
        time_s = (start_s + bench.clock.now()) / 2
        dark = mean_frame(darks)
        bench.set_em_gain(1)
        points = [transfer.dark_point(darks, setting)]
        points.append(transfer.transfer_point(np.concatenate([before[:1], after[-1:]]), dark, setting))
        signal = (mean_of(before) + mean_of(after)) / 2 - mean_of(dark)
        if signal <= 0:
            raise no_light_error(bench)
        sigma = math.hypot(
            math.sqrt((points[0].variance / len(darks) + points[1].variance / count) / dark.size),
            signal * self.flicker / math.sqrt(count),
            signal * self.transfer_s.sigma / lit_s,
            _OFFSET_DOUBT_COUNTS,
        )
        return _Reading(time_s, Measurand(value=signal, sigma=sigma).times(1 / lit_s), mean_of(dark), points)

    def _gain(self, reading: _Reading, references: list[_Reading]) -> Gain:
        """Against the light at that moment, from a line through the references, which follows its drift."""
        _, plain = transfer.fit_line(
            [reference.time_s - reading.time_s for reference in references],
            [reference.counts_per_s.value for reference in references],
            [reference.counts_per_s.sigma for reference in references],
        )
        ratio = reading.counts_per_s.value / plain.value
        sigma = ratio * math.hypot(reading.counts_per_s.relative, plain.relative)
        return transfer.gain_by_ratio(
            reading.points, PositiveMeasurand(value=ratio, sigma=sigma), self.scale, reading.offset_counts
        )
