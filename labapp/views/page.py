"""What a figure is made of besides its pictures. Imports no matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass

from labapp.views.panels import Panel
from labapp_recon.errors import LabError

FIGURE_SUFFIXES = (".pdf", ".svg", ".png")
FILM_SUFFIX = ".mp4"
FILM_DPI = 200
WIDTH_RANGE_MM = 40, 1000
DPI_RANGE = 30, 2400
_MOST_PIXELS = 50e6


@dataclass(frozen=True)
class Page:
    width_mm: float = 180.0  # a journal's two columns
    dpi: int = 300
    lettered: bool = False  # (a), (b) and so on, before the titles

    def __post_init__(self) -> None:
        if not WIDTH_RANGE_MM[0] <= self.width_mm <= WIDTH_RANGE_MM[1]:
            raise LabError("A figure is {} to {} mm wide, not {:g}.".format(*WIDTH_RANGE_MM, self.width_mm))
        if not DPI_RANGE[0] <= self.dpi <= DPI_RANGE[1]:
            raise LabError("A figure has {} to {} dpi, not {}.".format(*DPI_RANGE, self.dpi))

    def pixels(self, length_mm: float) -> int:
        return int(length_mm / 25.4 * self.dpi)

    def require_height(self, height_mm: float) -> None:
        if (pixels := self.pixels(self.width_mm) * self.pixels(height_mm)) > _MOST_PIXELS:
            raise LabError(
                f"This figure would have {pixels / 1e6:.0f} million pixels, and {_MOST_PIXELS / 1e6:.0f} is "
                "the most. Lower its width or its resolution."
            )


def in_rows(panels: Sequence[Panel], columns: int) -> list[Sequence[Panel]]:
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


@dataclass(frozen=True)
class Curve:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] | None = None  # one standard deviation
    flagged: Sequence[bool] = ()

    @property
    def flagged_points(self) -> list[tuple[float, float]]:
        return [(x, y) for x, y, flagged in zip(self.x, self.y, self.flagged, strict=False) if flagged]


@dataclass(frozen=True)
class Chart:
    heading: str  # begins with the data's origin
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log_x: bool = False

    @property
    def abscissae(self) -> list[float]:
        return sorted({x for curve in self.curves for x in curve.x})
