"""Values, profiles and regions of a picture, in its own units."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.views.panels import Mark, Panel, Point, grey, sample_of

_LENGTH_UNITS = (("mm", 1.0), ("µm", 1e-3), ("nm", 1e-6))
_MOST_PROFILE_POINTS = 20_000


def length_unit(panel: Panel) -> tuple[str, float]:
    """The unit that suits the picture's size, and its length in millimetres."""
    if not panel.spatial:
        return "px", panel.pitch_m * 1e3
    return _LENGTH_UNITS[0 if max(panel.size_mm) >= 2 else 1]


def length_text(length_mm: float, panel: Panel) -> str:
    if not panel.spatial:
        return f"{length_mm:.4g} px"
    unit, unit_mm = next((each for each in _LENGTH_UNITS if length_mm >= 0.9999 * each[1]), _LENGTH_UNITS[-1])
    return f"{length_mm / unit_mm:.4g} {unit}"


def scale_bar_mm(visible_mm: float) -> float:
    """1, 2 or 5 times a power of ten, and at most a third of what is visible."""
    decade_mm = 10.0 ** math.floor(math.log10(visible_mm / 3))
    return max(
        factor * decade_mm for factor in (1, 2, 5) if factor == 1 or factor * decade_mm <= visible_mm / 3
    )


def mark_label(mark: Mark, panel: Panel) -> str:
    """A ruler's is its length, and its angle counter-clockwise from the horizontal."""
    if mark.kind != "ruler":
        return mark.name
    right_mm, down_mm = np.subtract(mark.end_mm, mark.start_mm)
    angle_deg = round(math.degrees(math.atan2(-down_mm, right_mm)), 1) + 0.0
    return f"{length_text(math.hypot(right_mm, down_mm), panel)}, {angle_deg:g}°"


def reading_at(panel: Panel, point_mm: Point) -> str:
    """Empty outside the picture."""
    row, column = map(math.floor, panel.pixel_at(point_mm))
    if not (0 <= row < panel.image.shape[0] and 0 <= column < panel.image.shape[1]):
        return ""
    value = ", ".join(f"{each:.5g}" for each in np.atleast_1d(panel.image[row, column]))
    error = "" if panel.errors is None else f" ± {panel.errors[row, column]:.2g}"
    unit, unit_mm = length_unit(panel)
    x, y = (each / unit_mm for each in panel.point_at(row + 0.5, column + 0.5))
    place = f"   (x {x:.4g}, y {y:.4g} {unit} from the centre)" if panel.spatial else ""
    return f"row {row}, column {column}: {value}{error} {panel.unit}{place}"


def error_bars_text(panel: Panel) -> str:
    """Empty if it has none."""
    if panel.errors is None:
        return ""
    return f"typical error bars ± {np.median(sample_of(panel.errors)):.2g} {panel.unit}"


@dataclass(frozen=True, eq=False)
class Profile:
    along: NDArray[np.float64]  # from the line's start, in the picture's `length_unit`
    values: NDArray[np.float64]  # NaN outside the picture
    errors: NDArray[np.float64] | None  # of one pixel: neighbours' errors are alike, and do not average out


def line_profile(panel: Panel, line: Mark) -> Profile:
    """Sampled bilinearly about once a pixel, and averaged across the line's width."""
    from scipy import ndimage

    start = np.array(panel.pixel_at(line.start_mm))
    step = panel.pixel_at(line.end_mm) - start
    length_px = max(float(np.hypot(*step)), 1e-9)
    shares = np.linspace(0, 1, min(max(round(length_px), 1), _MOST_PROFILE_POINTS) + 1)
    sideways = np.outer(step[::-1] * (1, -1) / length_px, np.arange(line.width_px) - (line.width_px - 1) / 2)
    places = (start[:, None] + np.outer(step, shares))[:, :, None] + sideways[:, None]
    inside = ((places >= 0) & (places <= np.reshape(panel.image.shape[:2], (2, 1, 1)))).all(0)

    def sampled(image: NDArray[Any]) -> NDArray[np.float64]:
        samples = ndimage.map_coordinates(image, places - 0.5, np.float64, order=1, mode="nearest")
        return np.asarray(np.ma.array(samples, mask=~inside).mean(1).filled(np.nan))

    along = shares * math.dist(line.start_mm, line.end_mm) / length_unit(panel)[1]
    return Profile(along, sampled(grey(panel.image)), None if panel.errors is None else sampled(panel.errors))


def bounds_px(panel: Panel, corners_mm: Iterable[Point]) -> tuple[slice, slice]:
    """The rows and columns whose centres lie between two corners."""
    edges = np.sort([panel.pixel_at(corner) for corner in corners_mm], 0)
    first, end = np.ceil(edges - 0.5).clip(0, panel.image.shape[:2]).astype(int).tolist()
    return slice(first[0], end[0]), slice(first[1], end[1])


def _values_in(panel: Panel, region: Mark) -> NDArray[Any]:
    rows, columns = bounds_px(panel, (region.start_mm, region.end_mm))
    values = grey(panel.image[rows, columns])
    if region.kind == "oval" and values.size:
        corners = np.array([panel.pixel_at(region.start_mm), panel.pixel_at(region.end_mm)])
        down, across = (
            (np.arange(span.start, span.stop) + 0.5 - ends.mean()) / (np.ptp(ends) / 2)
            for span, ends in zip((rows, columns), corners.T, strict=True)
        )
        values = values[across**2 <= 1 - down[:, None] ** 2]
    return np.asarray(values[np.isfinite(values)])


def statistic_units(panel: Panel) -> dict[str, str]:
    """By the names of a region's statistics. The integral is the sum times a pixel's area."""
    area = f"{length_unit(panel)[0]}²"
    same = dict.fromkeys(("mean", "SD", "min", "max"), panel.unit)
    return {
        "area": area,
        **same,
        "sum": panel.unit.removesuffix(" per pixel"),
        "integral": f"{panel.unit} {area}",
    }


def region_statistics(panel: Panel) -> dict[str, dict[str, float]]:
    """For each of its regions, by name. The mean of a background region is taken from all the others."""
    regions = {mark: _values_in(panel, mark) for mark in panel.marks if mark.is_region}
    grounds = [values for mark, values in regions.items() if mark.kind == "background" and values.size]
    ground = float(np.concatenate(grounds).mean(dtype=np.float64)) if grounds else 0.0
    pixel_area = (panel.pitch_m * 1e3 / length_unit(panel)[1]) ** 2
    found = {}
    for mark, raw in regions.items():
        values = raw.astype(np.float64) - (0 if mark.kind == "background" else ground)
        values = values if values.size else np.array([np.nan])
        total = float(values.sum())
        found[mark.name] = {
            "area": raw.size * pixel_area,
            "mean": total / values.size,
            "SD": float(values.std()),
            "min": float(values.min()),
            "max": float(values.max()),
            "sum": total,
            "integral": total * pixel_area,
        }
    return found


def binned(image: NDArray[Any], factor: int) -> NDArray[Any]:
    """Means of squares of pixels. Those at the far edges may be smaller."""
    if factor <= 1:
        return image
    return _binned_rows(_binned_rows(image, factor).T, factor).T


def _binned_rows(image: NDArray[Any], factor: int) -> NDArray[np.float32]:
    total = image[::factor].astype(np.float32)
    for first in range(1, factor):
        rows = image[first::factor]
        total[: len(rows)] += rows
    total *= 1 / factor
    if left_over := len(image) % factor:
        total[-1] *= factor / left_over
    return total
