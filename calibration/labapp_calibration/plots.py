"""What each step shows, as plain data: the wizard draws it live and the report prints it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType

import numpy as np
from numpy.typing import NDArray

from labapp_calibration.fits.frames import Image, Mask
from labapp_calibration.fits.slm import SETTLED_SHARE
from labapp_calibration.record import Calibration, StepName
from labapp_calibration.results import (
    CameraPoint,
    ExposurePoint,
    MeterPoint,
    SlmPoint,
    SlmResult,
    TransferPoint,
)
from labapp_recon.geometry import Geometry

Points = Iterable[tuple[float, float]]
Floats = NDArray[np.float64]

_LIT_AMPLITUDE = 0.3
_FEWEST_TO_FIT = 3
_OFF_AN_EVEN_FILTER = "off line (%)"


@dataclass(frozen=True)
class Series:
    name: str
    x: list[float]
    y: list[float]
    as_line: bool
    colour: int = 0  # a fit has that of its points, and no name


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False
    log_y: bool = False
    picture: Image | None = field(default=None, compare=False)  # in place of series; row 0 is on top
    levels: tuple[float, float] = (0.0, 1.0)  # the picture's black and white
    residuals: list[Series] = field(default_factory=list)  # drawn beneath, on the same x axis
    residual_label: str = "off fit (%)"


def _plot(
    title: str,
    x_label: str,
    y_label: str,
    dots: dict[str, Points],
    lines: dict[str, Points] | None = None,
    log: str = "",
) -> Plot:
    series: list[Series] = []
    for as_line, group in ((False, dots), (True, lines or {})):
        for name, points in group.items():
            shown = [(x, y) for x, y in points if (x > 0 or "x" not in log) and (y > 0 or "y" not in log)]
            if shown:
                series.append(
                    Series(name, [x for x, _ in shown], [y for _, y in shown], as_line, len(series))
                )
    return Plot(title, x_label, y_label, series, "x" in log, "y" in log)


def _with_fit(plot: Plot, dots: Series, x: Floats, y: Floats, fitted: Callable[[Floats], Floats]) -> Plot:
    """Draws the fit over the range of the points `x`, `y`, and how far each lies from it."""
    along = np.geomspace(x.min(), x.max()) if plot.log_x else np.linspace(x.min(), x.max())
    line = Series("", along.tolist(), fitted(along).tolist(), True, dots.colour)
    residuals = Series("", x.tolist(), (100 * (y / fitted(x) - 1)).tolist(), False, dots.colour)
    return replace(plot, series=[*plot.series, line], residuals=[*plot.residuals, residuals])


def _with_exponential(plot: Plot, points: Points, residual_label: str = Plot.residual_label) -> Plot:
    """A straight line on a logarithmic axis."""
    x, y = np.array([point for point in points if point[1] > 0]).reshape(-1, 2).T
    if len(set(x)) < _FEWEST_TO_FIT:
        return plot
    line = np.polynomial.Polynomial.fit(x, np.log(y), 1)
    fitted = _with_fit(plot, plot.series[0], x, y, lambda x: np.exp(line(x)))
    return replace(fitted, residual_label=residual_label)


def transfer_plot(points: Sequence[TransferPoint]) -> Plot:
    dots: dict[str, Points] = {}
    for setting in sorted({point.em_gain_setting for point in points}):
        dots[f"gain {setting:g}"] = [(p.signal, p.variance) for p in points if p.em_gain_setting == setting]
    plot = _plot("Photon transfer", "signal (counts)", "variance (counts²)", dots, log="xy")
    for series in plot.series:
        signal, variance = np.array(list(dots[series.name])).T  # the dark frames' point too
        if len(set(signal)) >= _FEWEST_TO_FIT:
            line = np.polynomial.Polynomial.fit(signal, variance, 1, w=1 / variance)
            plot = _with_fit(plot, series, np.array(series.x), np.array(series.y), line)
    return plot


def exposure_plot(points: Sequence[ExposurePoint], linear_limit_counts: float = math.inf) -> Plot:
    """The line goes through the points within the linear range. Smear keeps it from the origin."""
    dots: dict[str, Points] = {
        "brightest pixels": [(point.exposure_s * 1e3, point.peak_signal) for point in points],
        "whole sensor": [(point.exposure_s * 1e3, point.mean_signal) for point in points],
    }
    plot = _plot("Linear range and smear", "exposure (ms)", "signal (counts)", dots)
    linear = np.array([0 < point.mean_signal <= point.peak_signal <= linear_limit_counts for point in points])
    for series in plot.series if linear.sum() >= _FEWEST_TO_FIT else ():
        x, y = np.array([series.x, series.y])[:, linear]
        plot = _with_fit(plot, series, x, y, np.polynomial.Polynomial.fit(x, y, 1, w=1 / y))
    return plot


def histogram_plot(histogram: Points) -> Plot:
    return _plot(
        "Dark frames at the top gain", "counts above the offset", "pixels", {"measured": histogram}, log="y"
    )


def read_noise_plot(read_noise_e: dict[float, float]) -> Plot:
    referred = [(setting, noise / setting) for setting, noise in read_noise_e.items()]
    return _plot("Read noise over the gain", "gain setting", "electrons", {"measured": referred}, log="xy")


def meter_plot(points: Sequence[MeterPoint], floor_w: float) -> Plot:
    densities = sorted(point.density for point in points)
    readings = [(point.density, point.power_w.value * 1e9) for point in points]
    floor_nw = floor_w * 1e9
    floor = [(density, floor_nw) for density in densities[:1] + densities[-1:]]
    plot = _plot(
        "Meter sweep",
        "nominal density of the filters",
        "power (nW)",
        {"read": readings},
        {"meter's floor": floor},
        "y",
    )
    return _with_exponential(plot, (point for point in readings if point[1] > floor_nw), _OFF_AN_EVEN_FILTER)


def profile_plot(title: str, profile: Sequence[tuple[float, float, float]]) -> Plot:
    measured, model = [(x, y) for x, y, _ in profile], [(x, y) for x, _, y in profile]
    plot = _plot(
        title, "camera pixels from the centre", "relative intensity", {"measured": measured}, {"model": model}
    )
    peak = max((fit for _, _, fit in profile), default=0) or 1
    off = Series("", [x for x, _, _ in profile], [100 * (y - fit) / peak for _, y, fit in profile], False)
    return replace(plot, residuals=[off] if profile else [], residual_label="off (% of peak)")


def spots_plot(spots_px: Points) -> Plot:
    dots: dict[str, Points] = {
        f"spot {number}": [(column, -row)] for number, (row, column) in enumerate(spots_px, 1)
    }
    return _plot("Test spots on the camera", "pixels right", "pixels up", dots)


def response_plot(points: Sequence[SlmPoint]) -> Plot:
    dots: dict[str, Points] = {
        "phase (rad)": [(point.drive, point.phase_rad) for point in points],
        "amplitude": [(point.drive, point.amplitude) for point in points],
    }
    return _plot("SLM response", "drive level", "phase (rad), amplitude", dots)


def _with_table(plot: Plot, slm: SlmResult) -> Plot:
    """The phase that the look-up table expects at each drive that it uses. Its zero is arbitrary."""
    order = np.argsort(slm.look_up_table)
    drives = np.array(slm.look_up_table, float)[order]
    table_rad = np.linspace(0, slm.modulation.phase_range_rad, len(order))[order]
    used = [point for point in slm.points if drives[0] <= point.drive <= drives[-1]]
    if len(used) < _FEWEST_TO_FIT:
        return plot
    x = [float(point.drive) for point in used]
    off_rad = np.array([point.phase_rad for point in used]) - np.interp(x, drives, table_rad)
    line = Series(
        "look-up table", drives.tolist(), (table_rad + off_rad.mean()).tolist(), True, len(plot.series)
    )
    residuals = Series("", x, (off_rad - off_rad.mean()).tolist(), False)
    return replace(plot, series=[*plot.series, line], residuals=[residuals], residual_label="off (rad)")


def transmission_plot(points: Sequence[SlmPoint]) -> Plot:
    dots: dict[str, Points] = {"measured": [(point.drive, point.amplitude**2) for point in points]}
    return _plot("SLM transmission", "drive level", "share of the light", dots, log="y")


def settling_plot(points: Points) -> Plot:
    measured = [(wait_s * 1e3, share) for wait_s, share in points]
    settled = [(wait_ms, SETTLED_SHARE) for wait_ms, _ in measured[:1] + measured[-1:]]
    return _plot(
        "SLM settling",
        "wait (ms)",
        "share of the step left",
        {"measured": measured},
        {"counts as settled": settled},
        "y",
    )


def sweep_plot(points: Sequence[CameraPoint]) -> Plot:
    rates = [(point.density, point.counts_per_s.value) for point in points]
    return _plot(
        "Camera sweep", "nominal density of the filters", "counts per second", {"camera": rates}, log="y"
    )


def beam_pictures(geometry: Geometry) -> list[Plot]:
    """Dust in the beam shows as rings in the first two, and dust on the camera as dots in the third."""
    from labapp_recon.defocus.beam import illumination

    if (light := geometry.light) is None:
        return []
    beam = illumination(geometry, light.deviation_real.shape).numpy()
    lit = np.abs(beam) > _LIT_AMPLITUDE
    pictures = (
        ("Beam's amplitude", "SLM pixels", np.abs(beam), lit),
        ("Wavefront (rad)", "SLM pixels", np.angle(beam / beam.sum()) * lit, lit),
        ("Pixels' response", "camera pixels", light.response.array(), ...),
    )
    return [_picture(*each) for each in pictures]


def _picture(name: str, unit: str, picture: Image, where: Mask | EllipsisType = ...) -> Plot:
    black, white = np.quantile(picture[where], (0.002, 0.998)).tolist()
    title = f"{name}: {black:.2f} to {white:.2f}"
    return Plot(title, unit, "", [], picture=picture.astype(np.float32), levels=(black, white))


def plots_of(step: StepName, record: Calibration) -> list[Plot]:
    """The plots of a finished step."""
    if step == "camera" and (camera := record.camera):
        return [
            transfer_plot(camera.transfer_points),
            exposure_plot(camera.exposure_points, camera.linear_limit_counts),
        ]
    if step == "dark" and (dark := record.dark):
        return [histogram_plot(dark.histogram), read_noise_plot(dark.read_noise_e)]
    if step == "meter" and (meter := record.meter):
        return [meter_plot(meter.points, meter.floor_w)]
    if step == "geometry" and (found := record.alignment):
        if found.relay:
            beam = (
                [_picture("Bare beam", "camera pixels", found.relay_beam.array())] if found.relay_beam else []
            )
            return [profile_plot("Test aperture", found.pattern_profile), *beam]
        return [
            profile_plot("Bare beam", found.beam_profile),
            profile_plot("Test pattern", found.pattern_profile),
        ]
    if step == "slm" and (slm := record.slm):
        response = (
            transmission_plot(slm.points) if slm.extinction else _with_table(response_plot(slm.points), slm)
        )
        return [response, settling_plot(slm.settling_points)]
    if step == "beam" and record.alignment:
        return beam_pictures(record.geometry)
    if step == "photons" and (photons := record.photons):
        dots: dict[str, Points] = {}
        for origin in dict.fromkeys(point.origin for point in photons.curve):
            dots[origin] = [
                (point.density, point.photons_per_s) for point in photons.curve if point.origin == origin
            ]
        plot = _plot("Filter curve", "nominal density of the filters", "photons/pixel/s", dots, log="y")
        curve = ((point.density, point.photons_per_s) for point in photons.curve)
        return [_with_exponential(plot, curve, _OFF_AN_EVEN_FILTER)]
    return []


def middle_row(
    measured: np.ndarray, model: np.ndarray, binning: int
) -> tuple[tuple[float, float, float], ...]:
    """A cut through a binned frame and its model, relative to the frame's mean."""
    row = len(measured) // 2
    mean = measured.mean()
    positions = (np.arange(measured.shape[1]) - (measured.shape[1] - 1) / 2) * binning
    table = np.column_stack([positions, measured[row] / mean, model[row] / mean]).round(4)
    return tuple((float(x), float(y), float(fit)) for x, y, fit in table)
