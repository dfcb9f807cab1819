"""Pictures with their units and scales, for the window and for saved figures alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.measurement import Estimate
from labapp_recon.noise.conditions import Conditions

if TYPE_CHECKING:
    from labapp.modalities.base import Modality

_NO_SIZE_M = 1e-3  # the pitch of a picture that has none
_RESULT_CLIPPED_PERCENT = 0.05  # a lone bead is a small part of its picture


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    image: NDArray[Any]
    units: str
    levels: tuple[float, float]
    pitch_m: float
    colour_map: str = "gray"
    spatial: bool = True  # False for a picture that has no length scale
    abscissa: str = ""  # given, the image's one row is a curve over 1, 2, 3 and so on, on a logarithmic scale

    @property
    def size_mm(self) -> tuple[float, float]:
        """Width and height."""
        return self.image.shape[1] * self.pitch_m * 1e3, self.image.shape[0] * self.pitch_m * 1e3


def robust_levels(image: NDArray[Any], clipped_percent: float = 0.5) -> tuple[float, float]:
    """Black and white. An even image is white if it is positive, and black otherwise."""
    stride = max(max(image.shape) // 256, 1)
    low, high = np.nanpercentile(image[::stride, ::stride], [clipped_percent, 100 - clipped_percent]).tolist()
    return (low, high) if high > low else (0.0, high) if high > 0 else (low, low + 1)


def image_panel(
    modality: "Modality", title: str, quantity: str, image: NDArray[Any], to_scale: bool = True
) -> Panel:
    """The modality's own quantity is shown over the range of its objects, if they have one."""
    white = modality.white if to_scale and quantity == modality.quantity else None
    relative = "" if modality.phase_zero else "relative "
    units = {"phase": f"{relative}phase (rad)", "phase_errors": "phase error (rad)"}.get(quantity, quantity)
    pitch_m = modality.object_pitch_m(image.shape)
    shown = image.clip(0, 1) if image.ndim == 3 else image
    return Panel(
        title,
        shown,
        units,
        (0.0, white) if white else robust_levels(image, _RESULT_CLIPPED_PERCENT),
        pitch_m or _NO_SIZE_M,
        spatial=bool(pitch_m),
    )


def truth_panel(modality: "Modality", stored_object: NDArray[Any]) -> Panel:
    return image_panel(modality, "Object", modality.quantity, modality.truth(stored_object))


def estimate_panels(modality: "Modality", method: str, estimate: Estimate) -> list[Panel]:
    """The modality's own quantity comes first."""
    images = sorted(estimate.images.items(), key=lambda item: item[0] != modality.quantity)
    return [image_panel(modality, method, *each, to_scale=method != "approximant") for each in images]


def frame_panel(counts: NDArray[Any], conditions: Conditions, pitch_m: float | None) -> Panel:
    image, units, levels = counts, "counts", robust_levels(counts)
    if conditions.noise is not None:
        image = (counts.astype(np.float32) - conditions.offset_counts) / np.float32(
            conditions.noise.counts_per_photon
        )
        units, levels = "photons per pixel", (0.0, robust_levels(image)[1])
    return Panel("Frame", image, units, levels, pitch_m or _NO_SIZE_M, "inferno", spatial=bool(pitch_m))


def mosaic_panel(amplitudes: NDArray[Any]) -> Panel:
    """(frames, rows, columns) side by side, each scaled to its own brightest sample."""
    count, rows, columns = amplitudes.shape
    grid = math.ceil(math.sqrt(count))
    tiles = np.zeros((grid * grid, rows + 2, columns + 2), np.float32)
    tiles[:count, 1:-1, 1:-1] = amplitudes / (amplitudes.max((1, 2), keepdims=True).clip(1e-12))
    mosaic = tiles.reshape(grid, grid, rows + 2, columns + 2).swapaxes(1, 2).reshape(grid * (rows + 2), -1)
    return Panel(
        "Frames", mosaic, "amplitude over the frame's peak", (0.0, 1.0), _NO_SIZE_M, "inferno", False
    )


def pupil_panel(pupil: NDArray[Any]) -> Panel:
    """Its wrapped phase about the mean, and blank where it passes nothing."""
    passing = pupil[np.ix_(pupil.any(1), pupil.any(0))]
    phase_rad = np.where(passing, np.angle(passing * passing.sum().conj()), np.nan)
    limit_rad = max(float(np.nanpercentile(np.abs(phase_rad), 99)), 0.5)
    return Panel("Pupil", phase_rad, "phase (rad)", (-limit_rad, limit_rad), _NO_SIZE_M, "berlin", False)


def curve_panel(title: str, values: NDArray[Any], units: str, abscissa: str) -> Panel:
    return Panel(
        title, values[None], units, robust_levels(values[None]), _NO_SIZE_M, spatial=False, abscissa=abscissa
    )


def save_panels(path: Path, rows: Sequence[Sequence[Panel]], heading: str) -> None:
    from matplotlib.figure import Figure

    columns = max(map(len, rows))
    figure = Figure(figsize=(max(4.6 * columns, 7), 3.9 * len(rows) + 0.4), layout="constrained")
    figure.suptitle(heading, parse_math=False, wrap=True)
    for row, panels in enumerate(rows):
        for column, panel in enumerate(panels):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
            axes.set_title(panel.title, parse_math=False)
            if panel.abscissa:
                axes.semilogy(range(1, panel.image.size + 1), panel.image[0], ".-")
                axes.set(xlabel=panel.abscissa, ylabel=panel.units)
                axes.locator_params("x", integer=True)
                continue
            unit, per_mm = ("µm", 1e3) if max(panel.size_mm) < 1 else ("mm", 1)
            width, height = np.multiply(panel.size_mm, per_mm)
            shown = axes.imshow(
                panel.image, panel.colour_map, extent=(0, width, height, 0), clim=panel.levels
            )
            axes.set_xlabel(unit)
            if not panel.spatial:
                axes.set_axis_off()
            figure.colorbar(shown, label=panel.units, shrink=0.85)
    figure.savefig(path, format="png", dpi=130)
