"""A series of figures as an H.264 film, which slide programs and browsers play."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from labapp.views.figures import PanelFigure, Rows
from labapp.views.page import Page
from labapp.views.panels import Panel
from labapp_recon.errors import LabError

_MOST_SIDE_PX = 4096
_QUALITY = {"crf": "16", "preset": "veryfast"}


def save_film(
    path: Path,
    rows: Rows,
    stills: Iterable[tuple[Sequence[Panel], str]],
    simulated: bool,
    page: Page,
    frames_per_s: float,
) -> None:
    """The `rows` give the layout and the contrast. Each still has their pictures in order, and a heading."""
    stills = iter(stills)
    if (first := next(stills, None)) is None:
        raise LabError("No frame has these pictures.")
    figure = PanelFigure(rows, first[1], simulated, page)
    canvas = FigureCanvasAgg(figure.figure)
    width_px, height_px = (side // 2 * 2 for side in canvas.get_width_height())  # the codec needs even sides
    if max(width_px, height_px) > _MOST_SIDE_PX:
        raise LabError(
            f"This film would be {width_px} x {height_px} pixels, and {_MOST_SIDE_PX} is the longest side. "
            "Lower its width or its resolution."
        )
    with av.open(str(path), "w", format="mp4") as film:
        rate = Fraction(frames_per_s).limit_denominator(100)
        stream = film.add_stream(
            "libx264", rate, _QUALITY, width=width_px, height=height_px, pix_fmt="yuv420p"
        )
        assert isinstance(stream, av.VideoStream)
        film.metadata["title"] = first[1]
        for panels, heading in chain([first], stills):
            figure.show(panels, heading)
            canvas.draw()  # type: ignore[no-untyped-call]
            pixels = np.asarray(canvas.buffer_rgba())[:height_px, :width_px, :3]  # type: ignore[no-untyped-call]
            film.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")))
        film.mux(stream.encode())
