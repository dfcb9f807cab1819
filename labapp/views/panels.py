"""Pictures with their units and scales, for the window and for saved figures alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.storage.reference import Reference
from labapp_recon.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    image: NDArray[Any]
    units: str
    levels: tuple[float, float]
    pitch_m: float
    colour_map: str = "gray"
    spatial: bool = True  # False for a spectrum, which has no length scale

    @property
    def size_mm(self) -> tuple[float, float]:
        """Width and height."""
        return self.image.shape[1] * self.pitch_m * 1e3, self.image.shape[0] * self.pitch_m * 1e3


def robust_levels(image: NDArray[Any]) -> tuple[float, float]:
    stride = max(max(image.shape) // 256, 1)
    low, high = np.nanpercentile(image[::stride, ::stride], [0.5, 99.5]).tolist()
    return low, high if high > low else low + 1


def phase_panel(
    title: str, phase_rad: NDArray[Any], geometry: Geometry, range_rad: float | None = None
) -> Panel:
    levels = (0.0, range_rad) if range_rad else robust_levels(phase_rad)
    return Panel(title, phase_rad, "phase (rad)", levels, geometry.object_pitch_m)


def amplitude_panel(title: str, amplitude: NDArray[Any], geometry: Geometry) -> Panel:
    return Panel(title, amplitude, "amplitude", robust_levels(amplitude), geometry.object_pitch_m)


def frame_panel(counts: NDArray[Any], reference: Reference, geometry: Geometry) -> Panel:
    if reference.noise is None:
        return Panel("Frame", counts, "counts", robust_levels(counts), geometry.camera_pitch_m, "inferno")
    photons = (counts.astype(np.float32) - reference.offset_counts) / np.float32(
        reference.noise.counts_per_photon
    )
    return Panel(
        "Frame",
        photons,
        "photons per pixel",
        (0.0, robust_levels(photons)[1]),
        geometry.camera_pitch_m,
        "inferno",
    )


def save_panels(path: Path, rows: Sequence[Sequence[Panel]], heading: str) -> None:
    from matplotlib.figure import Figure

    columns = max(map(len, rows))
    figure = Figure(figsize=(max(4.6 * columns, 7), 3.9 * len(rows) + 0.4), layout="constrained")
    figure.suptitle(heading, parse_math=False, wrap=True)
    for row, panels in enumerate(rows):
        for column, panel in enumerate(panels):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
            width_mm, height_mm = panel.size_mm
            shown = axes.imshow(
                panel.image, panel.colour_map, extent=(0, width_mm, height_mm, 0), clim=panel.levels
            )
            axes.set_title(panel.title, parse_math=False)
            axes.set_xlabel("mm")
            if not panel.spatial:
                axes.set_axis_off()
            figure.colorbar(shown, label=panel.units, shrink=0.85)
    figure.savefig(path, format="png", dpi=130)
