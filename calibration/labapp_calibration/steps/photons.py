"""The camera's own sweep of the filters, joined with the meter's into one curve of photons."""

import math
from contextlib import suppress

import numpy as np

from labapp_calibration.fits.frames import mean_of, peak_of
from labapp_calibration.fits.photons import combine
from labapp_calibration.plots import sweep_plot
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import Stack, bad_pixels_of, blank, frame_mean
from labapp_calibration.results import CameraPoint, Gain, MeterResult, SlmResult
from labapp_calibration.steps.lighting import find_light, require_dark_room
from labapp_calibration.steps.session import Finding, Session
from labapp_calibration.sweep import is_graded, sweep_densities
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_drivers.errors import InterlockError

_LONGEST_S = 0.5
_FILL, _GAIN_FILL = 0.25, 0.05  # with gain, the noise and a filter unlike its label need more room
_DIM_FILL = 0.01
_HIGHEST_GAIN = 120
_OFFSET_DOUBT_COUNTS = 0.05


def measure_photons(session: Session, record: Calibration) -> Finding:
    bench = session.bench
    camera = needed(record.camera, "camera")
    slm = needed(record.slm, "slm")
    require_dark_room(session)
    sweep = _Sweep(session, record)
    bench.lookup_table = slm.look_up_table
    blank(bench)
    metered = (point.density for point in (record.meter.points if record.meter else ()))
    densities = {*sweep_densities(bench.filters), *metered}
    points = []
    for density in session.each("Photons: sweep", sorted(densities, reverse=True)):
        if (rate := sweep.counts_per_s(density)) is not None:
            points.append(CameraPoint(density=density, counts_per_s=rate))
            session.show_plots([sweep_plot(points)])
    bench.set_em_gain(1)
    session.set_density(max(densities))  # the sweep ends in the brightest light there is
    result = combine(
        points,
        camera,
        record.meter and _at_grey_zero(record.meter, slm),
        needed(record.alignment, "geometry"),
        is_graded(bench.filters),
        bench.layout.slm.refresh_hz,
    )
    scale, by_meter = result.electrons_per_count, result.meter_electrons_per_count
    if by_meter is None:
        return Finding(
            result, f"The scale, good to {scale.relative:.2%}, rests on the camera alone.", "warning"
        )
    reason = (
        f"The meter gives {by_meter.value / camera.electrons_per_count.value:.3f} times the camera's "
        f"photons, and is good to {by_meter.relative:.0%}: they agree. The joint scale is good to "
        f"{scale.relative:.2%}."
    )
    return Finding(result, reason)


def _at_grey_zero(meter: MeterResult, slm: SlmResult) -> MeterResult:
    """The meter saw the panel at drive 0, and grey 0 may be another drive that passes more or less."""
    drives, amplitudes = [point.drive for point in slm.points], [point.amplitude for point in slm.points]
    amplitude = np.interp(slm.look_up_table[0], drives, amplitudes)
    share = meter.share_on_meter.times(float(amplitude) ** -2)
    return meter.model_copy(update={"share_on_meter": PositiveMeasurand(**dict(share))})


class _Sweep:
    """Each setting's exposure and gain follow from the light that the one before showed."""

    def __init__(self, session: Session, record: Calibration) -> None:
        self._session = session
        self._camera = needed(record.camera, "camera")
        self._good = ~bad_pixels_of(record)
        light = find_light(session, 0.1, _FILL)
        self._plain_dark_counts = self._mean(
            light.dark.round().astype(np.uint16)[None], self._camera.gains[0]
        )
        self._peak_over_mean = light.peak_counts / max(mean_of(session.lit(1)) - mean_of(light.dark), 1e-9)
        self._known = light.density, light.peak_per_s

    def counts_per_s(self, density: float) -> Measurand | None:
        """Without gain. None if this setting is too bright for the camera."""
        session, camera = self._session, self._camera
        peak_per_s = self._known[1] * 10 ** (self._known[0] - density)
        shortest_s = session.shortest_exposure_s + camera.frame_transfer_s.value
        if peak_per_s * shortest_s > camera.linear_limit_counts:
            return None
        session.bench.set_em_gain(1)
        session.set_density(density)
        for margin in (1, 10):
            with suppress(InterlockError):
                if (rate := self._read(peak_per_s * margin)) is not None:
                    if rate.value > 10 * rate.sigma:
                        self._known = density, rate.value * self._peak_over_mean
                    return rate
        return None

    def _read(self, peak_per_s: float) -> Measurand | None:
        session = self._session
        bench = self._session.bench
        camera = self._camera
        bench.set_em_gain(1)
        lit_s = session.expose(min(_FILL * camera.linear_limit_counts / peak_per_s, _LONGEST_S))
        lit_s += camera.frame_transfer_s.value
        fill = peak_per_s * lit_s / camera.linear_limit_counts
        most = min(_GAIN_FILL / fill, _HIGHEST_GAIN) if fill < _DIM_FILL else 1
        usable = (g for g in camera.gains[1:] if g.true_gain.value <= most and g.setting <= bench.max_em_gain)
        gain = max(usable, key=lambda gain: gain.setting, default=camera.gains[0])
        bench.unblock_beam()
        bench.set_em_gain(gain.setting)
        first = session.lit(1)
        if peak_of(first[0]) > gain.offset_counts + camera.linear_limit_counts:
            return None
        # Bright light needs no dark of its own, which spares an operator with a card some trips.
        dark_counts = self._mean(session.dark(2), gain) if fill < _FILL / 2 else self._plain_dark_counts
        second = session.lit(1)
        signal = (self._mean(first, gain) + self._mean(second, gain)) / 2 - dark_counts
        pixel_noise = float((first[0].astype(np.float32) - second[0])[self._good].std())
        sigma = math.hypot(
            pixel_noise / math.sqrt(self._good.sum()),
            signal * math.hypot(camera.flicker / math.sqrt(2), gain.true_gain.relative),
            _OFFSET_DOUBT_COUNTS,
        )
        return Measurand(value=signal, sigma=sigma).times(1 / gain.true_gain.value / lit_s)

    def _mean(self, frames: Stack, gain: Gain) -> float:
        counts_per_electron = gain.true_gain.value / self._camera.electrons_per_count.value
        return float(np.mean([frame_mean(frame, self._good, counts_per_electron) for frame in frames]))
