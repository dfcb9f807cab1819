"""What each step shows, as plain data: the wizard draws it live and the report prints it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import EllipsisType

import numpy as np

from labapp_calibration.fits.frames import Image, Mask
from labapp_calibration.record import Calibration, StepName
from labapp_calibration.results import CameraPoint, ExposurePoint, MeterPoint, SlmPoint, TransferPoint
from labapp_recon.geometry import Geometry

Points = Iterable[tuple[float, float]]

_LIT_AMPLITUDE = 0.3


@dataclass(frozen=True)
class Series:
    name: str
    x: list[float]
    y: list[float]
    as_line: bool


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


def _plot(
    title: str,
    x_label: str,
    y_label: str,
    dots: dict[str, Points],
    lines: dict[str, Points] | None = None,
    log: str = "",
) -> Plot:
    series = []
    for as_line, group in ((False, dots), (True, lines or {})):
        for name, points in group.items():
            shown = [(x, y) for x, y in points if (x > 0 or "x" not in log) and (y > 0 or "y" not in log)]
            if shown:
                series.append(Series(name, [x for x, _ in shown], [y for _, y in shown], as_line))
    return Plot(title, x_label, y_label, series, "x" in log, "y" in log)


def transfer_plot(points: Sequence[TransferPoint]) -> Plot:
    dots: dict[str, Points] = {}
    for setting in sorted({point.em_gain_setting for point in points}):
        dots[f"gain {setting:g}"] = [(p.signal, p.variance) for p in points if p.em_gain_setting == setting]
    return _plot("Photon transfer", "signal (counts)", "variance (counts²)", dots, log="xy")


def exposure_plot(points: Sequence[ExposurePoint]) -> Plot:
    dots: dict[str, Points] = {
        "brightest pixels": [(point.exposure_s * 1e3, point.peak_signal) for point in points],
        "whole sensor": [(point.exposure_s * 1e3, point.mean_signal) for point in points],
    }
    return _plot("Linear range and smear", "exposure (ms)", "signal (counts)", dots)


def histogram_plot(histogram: Points) -> Plot:
    return _plot(
        "Dark frames at the top gain", "counts above the offset", "pixels", {"measured": histogram}, log="y"
    )


def read_noise_plot(read_noise_e: dict[float, float]) -> Plot:
    referred = [(setting, noise / setting) for setting, noise in read_noise_e.items()]
    return _plot("Read noise over the gain", "gain setting", "electrons", {"measured": referred}, log="xy")


def meter_plot(points: Sequence[MeterPoint], floor_w: float) -> Plot:
    densities = sorted(point.density for point in points)
    readings = [(point.density, point.power_w.value) for point in points]
    floor = [(density, floor_w) for density in densities[:1] + densities[-1:]]
    return _plot(
        "Meter sweep",
        "nominal density of the filters",
        "power (W)",
        {"read": readings},
        {"meter's floor": floor},
        "y",
    )


def profile_plot(title: str, profile: Sequence[tuple[float, float, float]]) -> Plot:
    measured, model = [(x, y) for x, y, _ in profile], [(x, y) for x, _, y in profile]
    return _plot(
        title, "camera pixels from the centre", "relative intensity", {"measured": measured}, {"model": model}
    )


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


def transmission_plot(points: Sequence[SlmPoint]) -> Plot:
    dots: dict[str, Points] = {"measured": [(point.drive, point.amplitude**2) for point in points]}
    return _plot("SLM transmission", "drive level", "share of the light", dots, log="y")


def settling_plot(points: Points) -> Plot:
    dots: dict[str, Points] = {"measured": [(wait_s * 1e3, share) for wait_s, share in points]}
    return _plot("SLM settling", "wait (ms)", "share of the step left", dots, log="y")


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
        return [transfer_plot(camera.transfer_points), exposure_plot(camera.exposure_points)]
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
        return [
            (transmission_plot if slm.extinction else response_plot)(slm.points),
            settling_plot(slm.settling_points),
        ]
    if step == "beam" and record.alignment:
        return beam_pictures(record.geometry)
    if step == "photons" and (photons := record.photons):
        dots: dict[str, Points] = {}
        for origin in dict.fromkeys(point.origin for point in photons.curve):
            dots[origin] = [
                (point.density, point.photons_per_s) for point in photons.curve if point.origin == origin
            ]
        return [
            _plot(
                "Filter curve",
                "nominal density of the filters",
                "photons per pixel and second",
                dots,
                log="y",
            )
        ]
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
