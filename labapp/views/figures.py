"""Figures of a stated width, with their text kept as text."""

import textwrap
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.patches import Ellipse, Rectangle
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from labapp.views.measuring import bounds_px, length_text, mark_label, scale_bar_mm
from labapp.views.page import Chart, Page
from labapp.views.panels import Mark, Panel

Rows = Sequence[Sequence[Panel]]

_MM_PER_INCH = 25.4
_FONT_PT = 7.0
_LINE_MM = 3.2
_LETTER_MM = 1.4  # a typical one's width
_GAP_MM = 3.0
_BAR_MM = 1.6
_BELOW_MM = 10.0  # a colour bar with its numbers and its label
_CURVE_MARGIN_MM = 11.0
_TALLEST = 1.5  # a picture's height over its cell's width
_AMBER, _RED = "#f0a830", "#ff7b72"
_TEXT_AS_TEXT: dict[Any, Any] = {"pdf.fonttype": 42, "svg.fonttype": "none"}

_drawing = threading.Lock()  # matplotlib's settings and its parser of mathematics serve all threads


@dataclass(frozen=True)
class _Drawn:
    image: AxesImage
    warning: Text


class PanelFigure:
    """Laid out in millimetres, so that its width is exact and its height follows from the pictures."""

    def __init__(self, rows: Rows, heading: str, simulated: bool, page: Page) -> None:
        self._page = page
        self._simulated = simulated
        cell_mm = page.width_mm / max(map(len, rows))
        picture_mm = cell_mm - _GAP_MM
        letters = iter(ascii_lowercase if page.lettered else "")
        titles = [
            [_wrapped(_lettered(next(letters, ""), each.title), picture_mm) for each in row] for row in rows
        ]
        heading = _wrapped(heading, page.width_mm - _GAP_MM)
        title_heights_mm = [max(map(_height_mm, row)) for row in titles]
        heights_mm = [picture_mm * min(max(map(_aspect, row)), _TALLEST) for row in rows]
        top_mm = _height_mm(heading) + 1
        self.height_mm = top_mm + sum(title_heights_mm) + sum(heights_mm) + _BELOW_MM * len(rows)
        page.require_height(self.height_mm)
        self.figure = Figure((page.width_mm / _MM_PER_INCH, self.height_mm / _MM_PER_INCH), page.dpi)
        self._heading = self._text(_GAP_MM / 2, top_mm - 1, heading, color="0.3")
        self._drawn: list[_Drawn | None] = []
        for row, row_titles, title_mm, height_mm in zip(
            rows, titles, title_heights_mm, heights_mm, strict=True
        ):
            top_mm += title_mm
            for column, (panel, title) in enumerate(zip(row, row_titles, strict=True)):
                left_mm = column * cell_mm + _GAP_MM / 2
                self._text(left_mm, top_mm - 0.5, title)
                draw = self._draw_curve if panel.abscissa else self._draw_picture
                self._drawn.append(draw(panel, left_mm, top_mm, picture_mm, height_mm))
            top_mm += height_mm + _BELOW_MM

    def show(self, panels: Sequence[Panel], heading: str) -> None:
        """Other frames in the same places, for a film."""
        self._heading.set_text(_wrapped(heading, self._page.width_mm - _GAP_MM))
        for drawn, panel in zip(self._drawn, panels, strict=True):
            if drawn:
                drawn.image.set_data(panel.image[_visible(panel)])
                drawn.warning.set_text(panel.warning)

    def preview(self, stream: IO[bytes], width_px: float) -> None:
        with _drawing:
            self.figure.savefig(stream, format="png", dpi=width_px / self.figure.get_figwidth())

    def _text(self, left_mm: float, bottom_mm: float, text: str, **style: Any) -> Text:
        place = left_mm / self._page.width_mm, 1 - bottom_mm / self.height_mm
        return self.figure.text(*place, text, va="bottom", size=_FONT_PT, parse_math=False, **style)

    def _axes(self, left_mm: float, top_mm: float, width_mm: float, height_mm: float) -> Axes:
        page_mm = np.array([self._page.width_mm, self.height_mm] * 2)
        left, bottom, width, height = (
            np.array([left_mm, self.height_mm - top_mm - height_mm, width_mm, height_mm]) / page_mm
        )
        axes = self.figure.add_axes((left, bottom, width, height))
        _style(axes)
        return axes

    def _draw_picture(
        self, panel: Panel, left_mm: float, top_mm: float, width_mm: float, height_mm: float
    ) -> _Drawn:
        width_mm = min(width_mm, height_mm / _aspect(panel))
        height_mm = width_mm * _aspect(panel)
        axes = self._axes(left_mm, top_mm, width_mm, height_mm)
        rows, columns = _visible(panel)
        left, top = panel.point_at(rows.start, columns.start)
        right, bottom = panel.point_at(rows.stop, columns.stop)
        enlarged = columns.stop - columns.start < width_mm / _MM_PER_INCH * self._page.dpi / 2
        image = axes.imshow(
            panel.image[rows, columns],
            panel.colour_map,
            extent=(left, right, bottom, top),
            clim=panel.levels,
            interpolation="none" if enlarged else "antialiased",
            interpolation_stage="data",
        )
        axes.set_autoscale_on(False)
        axes.set(xticks=[], yticks=[])  # its frame stays, or a white picture would vanish on the page
        for mark in panel.marks:
            _draw_mark(axes, mark, panel)
        if panel.spatial:
            _draw_scale_bar(axes, panel, right - left)
        if self._simulated:
            _badge(axes, "SIMULATED", _AMBER, 0)
        if panel.image.ndim == 2:
            bar_axes = self._axes(left_mm + 2, top_mm + height_mm + 1, max(width_mm - 4, 1), _BAR_MM)
            ticks = MaxNLocator(min(max(int(width_mm / 10), 2), 5), steps=[1, 2, 5, 10])
            bar = self.figure.colorbar(image, bar_axes, orientation="horizontal", ticks=ticks, format="%g")
            bar.set_label(
                panel.units,
                size=min(_FONT_PT, _FONT_PT * width_mm / _LETTER_MM / len(panel.units)),
                labelpad=1,
            )
        return _Drawn(image, _badge(axes, panel.warning, _RED, int(self._simulated)))

    def _draw_curve(
        self, panel: Panel, left_mm: float, top_mm: float, width_mm: float, height_mm: float
    ) -> None:
        axes = self._axes(left_mm + _CURVE_MARGIN_MM, top_mm, max(width_mm - _CURVE_MARGIN_MM, 1), height_mm)
        axes.semilogy(range(1, panel.image.size + 1), panel.image[0], ".-", linewidth=0.8, markersize=3)
        axes.set(xlabel=panel.abscissa, ylabel=panel.units)
        axes.locator_params("x", integer=True)
        _badge(axes, "SIMULATED" * self._simulated, _AMBER, 0)


def save_figure(path: Path, rows: Rows, heading: str, simulated: bool, page: Page) -> None:
    """In the format that the path's extension names."""
    _save(PanelFigure(rows, heading, simulated, page).figure, path)


def save_chart(path: Path, chart: Chart, page: Page) -> None:
    width_in = page.width_mm / _MM_PER_INCH
    figure = Figure((width_in, 0.7 * width_in), page.dpi, layout="constrained")
    axes = figure.add_subplot(xlabel=chart.x_label, ylabel=chart.y_label)
    _style(axes)
    if chart.log_x:
        axes.set_xscale("log")
        axes.set_xticks(chart.abscissae, [f"{x:g}" for x in chart.abscissae])
        axes.set_xticks([], minor=True)
    for curve in chart.curves:
        axes.errorbar(curve.x, curve.y, curve.spread, fmt=".-", linewidth=0.8, markersize=4, label=curve.name)
    flagged = [point for curve in chart.curves for point in curve.flagged_points]
    if flagged:
        axes.plot(*zip(*flagged, strict=True), "x", color="red", label="flagged")
    legend = figure.legend(loc="outside lower center", ncols=2, fontsize=_FONT_PT, frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
    axes.set_title(_wrapped(chart.heading, page.width_mm - 20), size=_FONT_PT, loc="left", parse_math=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with _drawing, matplotlib.rc_context(_TEXT_AS_TEXT):
        figure.savefig(path, format=path.suffix[1:].lower())


def _style(axes: Axes) -> None:
    axes.tick_params(which="both", labelsize=_FONT_PT - 1, width=0.5, length=2, pad=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_fontsize(_FONT_PT)
        axis.labelpad = 1
    for spine in axes.spines.values():
        spine.set_linewidth(0.5)


def _visible(panel: Panel) -> tuple[slice, slice]:
    """All of it, if its window misses it."""
    whole = slice(0, panel.image.shape[0]), slice(0, panel.image.shape[1])
    part = bounds_px(panel, panel.window_mm) if panel.window_mm else whole
    return part if panel.image[part].size else whole


def _aspect(panel: Panel) -> float:
    if panel.abscissa:
        return 0.8
    rows, columns = panel.image[_visible(panel)].shape[:2]
    return float(rows / columns)


def _lettered(letter: str, title: str) -> str:
    return f"({letter}) {title}" if letter else title


def _wrapped(text: str, width_mm: float) -> str:
    return textwrap.fill(text, max(int(width_mm / _LETTER_MM), 1))


def _height_mm(text: str) -> float:
    return len(text.splitlines()) * _LINE_MM + 0.5


def _badge(axes: Axes, text: str, colour: str, line: int) -> Text:
    return axes.annotate(
        text,
        (0, 1),
        (3, -3 - 10 * line),
        "axes fraction",
        "offset points",
        va="top",
        size=_FONT_PT - 1,
        bbox={"facecolor": colour, "edgecolor": "none", "pad": 1},
    )


def _draw_scale_bar(axes: Axes, panel: Panel, visible_mm: float) -> None:
    length_mm = scale_bar_mm(visible_mm)
    bar = AnchoredSizeBar(
        axes.transData,
        length_mm,
        length_text(length_mm, panel),
        "lower right",
        pad=0.35,
        borderpad=0.4,
        sep=1.5,
        color="white",
        size_vertical=visible_mm / 70,
        label_top=True,
        fontproperties=FontProperties(size=_FONT_PT - 1),
    )
    bar.patch.set(facecolor="black", edgecolor="none", alpha=0.65)
    axes.add_artist(bar)


def _draw_mark(axes: Axes, mark: Mark, panel: Panel) -> None:
    corner = np.minimum(mark.start_mm, mark.end_mm)
    size = abs(np.subtract(mark.end_mm, mark.start_mm))
    style: dict[str, Any] = {"color": "yellow", "linewidth": 0.6}
    if mark.is_line:
        axes.plot(*zip(mark.start_mm, mark.end_mm, strict=True), **style)
    elif mark.kind == "oval":
        axes.add_patch(Ellipse(tuple(corner + size / 2), *size, fill=False, **style))
    else:
        axes.add_patch(Rectangle(tuple(corner), *size, fill=False, **style))
    axes.annotate(
        mark_label(mark, panel),
        (corner[0] + size[0] / 2, corner[1] + (size[1] / 2 if mark.is_line else 0)),
        (0, 2),
        textcoords="offset points",
        ha="center",
        size=_FONT_PT - 2,
        color="yellow",
        bbox={"facecolor": "black", "edgecolor": "none", "alpha": 0.6, "pad": 0.5},
    )
