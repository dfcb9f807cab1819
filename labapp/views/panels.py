"""Pictures with their units and scales, for the window and for saved figures alike."""

import math
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from labapp_recon.measurement import Estimate
from labapp_recon.noise.conditions import Conditions

if TYPE_CHECKING:
    from labapp.modalities.base import Modality

NO_SIZE_M = 1e-3  # the pitch of a picture that has none, so that its millimetres are pixels
_RESULT_CLIPPED_PERCENT = 0.05  # a lone bead is a small part of its picture
_SAMPLED_SIDE_PX = 128

Point = tuple[float, float]  # to the right of a picture's centre and below it, in millimetres
Field = tuple[str, bool]
MarkKind = Literal["line", "ruler", "box", "oval", "background", "crop"]


@dataclass(frozen=True)
class Mark:
    """A line between two points, or a region that has them as opposite corners."""

    kind: MarkKind
    name: str
    field: Field  # it stands on every picture of this one
    start_mm: Point
    end_mm: Point
    width_px: int = 1  # of a line

    @property
    def is_region(self) -> bool:
        """One that is measured."""
        return self.kind in ("box", "oval", "background")

    @property
    def is_line(self) -> bool:
        return self.kind in ("line", "ruler")


@dataclass(frozen=True, eq=False)
class Sights:
    """What is drawn over a camera's frame to align by."""

    crosshair: bool = False
    beam_centre_mm: Point | None = None
    saturated_mm: tuple[Point, ...] = ()


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    image: NDArray[Any]
    units: str  # the quantity, with any unit in brackets
    levels: tuple[float, float]
    pitch_m: float
    colour_map: str = "gray"
    spatial: bool = True  # False for a picture that has no length scale
    abscissa: str = ""  # given, the image's one row is a curve over 1, 2, 3 and so on, on a logarithmic scale
    wavelength_m: float | None = None  # given, the image is a phase, which can be read as optical path
    errors: NDArray[Any] | None = None  # one standard deviation for each pixel
    warning: str = ""  # a few words that stand on the picture
    window_mm: tuple[Point, Point] | None = None  # opposite corners of the part that is shown; None for all
    marks: tuple[Mark, ...] = ()
    sights: Sights | None = None

    @property
    def size_mm(self) -> tuple[float, float]:
        """Width and height."""
        return self.image.shape[1] * self.pitch_m * 1e3, self.image.shape[0] * self.pitch_m * 1e3

    @property
    def field(self) -> Field:
        """Pictures that show the same area have the same."""
        return "{:.3g} x {:.3g}".format(*self.size_mm), self.spatial

    @property
    def unit(self) -> str:
        return match[1] if (match := re.search(r"\((.+)\)", self.units)) else self.units

    def pixel_at(self, point_mm: Point) -> tuple[float, float]:
        """The row and the column. The first pixel spans 0 to 1."""
        pitch_mm = self.pitch_m * 1e3
        return point_mm[1] / pitch_mm + len(self.image) / 2, point_mm[0] / pitch_mm + self.image.shape[1] / 2

    def point_at(self, row: float, column: float) -> Point:
        pitch_mm = self.pitch_m * 1e3
        return (column - self.image.shape[1] / 2) * pitch_mm, (row - len(self.image) / 2) * pitch_mm


def as_optical_path(panel: Panel) -> Panel:
    """A phase times wavelength / 2 pi. Any other picture stays as it is."""
    if panel.wavelength_m is None:
        return panel
    nm_per_rad = panel.wavelength_m * 1e9 / math.tau
    return replace(
        panel,
        image=panel.image * nm_per_rad,
        errors=None if panel.errors is None else panel.errors * nm_per_rad,
        units=panel.units.replace("phase", "optical path").replace("(rad)", "(nm)"),
        levels=(panel.levels[0] * nm_per_rad, panel.levels[1] * nm_per_rad),
        wavelength_m=None,
    )


def shown_like(panel: Panel, model: Panel) -> Panel:
    """Another frame's picture, with the units, contrast, zoom and marks of the `model`."""
    panel = panel if panel.units == model.units else as_optical_path(panel)
    return replace(model, title=panel.title, image=panel.image, errors=panel.errors, warning=panel.warning)


def grey(image: NDArray[Any]) -> NDArray[Any]:
    return image.mean(2) if image.ndim == 3 else image


def sample_of(image: NDArray[Any], side_px: int = _SAMPLED_SIDE_PX) -> NDArray[Any]:
    """Finite values from all over it. The stride is odd, so that a colour mosaic shows all its colours."""
    stride = max(image.shape) // side_px | 1
    values = image[::stride, ::stride].ravel()
    return np.asarray(values[np.isfinite(values)])


def robust_levels(image: NDArray[Any], clipped_percent: float = 0.5) -> tuple[float, float]:
    """Black and white. An even image is white if it is positive, and black otherwise."""
    if not (values := np.sort(sample_of(image))).size:
        return 0.0, 1.0
    clipped = round(values.size * clipped_percent / 100)
    low = float(values[clipped])
    high = float(values[-1 - clipped])
    return (low, high) if high > low else (0.0, high) if high > 0 else (low, low + 1)


def image_panel(
    modality: Modality, title: str, quantity: str, image: NDArray[Any], to_scale: bool = True
) -> Panel:
    """The modality's own quantity is shown over the range of its objects, if they have one."""
    white = modality.white if to_scale and quantity == modality.quantity else None
    relative = "" if modality.phase_zero else "relative "
    units = f"{relative}phase (rad)" if quantity == "phase" else quantity
    pitch_m = modality.object_pitch_m(image.shape)
    shown = image.clip(0, 1) if image.ndim == 3 else image
    return Panel(
        title,
        shown,
        units,
        (0.0, white) if white else robust_levels(image, _RESULT_CLIPPED_PERCENT),
        pitch_m or NO_SIZE_M,
        spatial=bool(pitch_m),
        wavelength_m=modality.wavelength_m if quantity == "phase" else None,
    )


def truth_panel(modality: Modality, stored_object: NDArray[Any]) -> Panel:
    return image_panel(modality, "Object", modality.quantity, modality.truth(stored_object))


def estimate_panels(modality: Modality, title: str, estimate: Estimate, method: str) -> dict[str, Panel]:
    """By their quantities, the modality's own first. The phase carries its error bars."""
    quantities = sorted(estimate.images.keys() - {"phase_errors"}, key=lambda name: name != modality.quantity)
    return {
        quantity: replace(
            image_panel(modality, title, quantity, estimate.images[quantity], method != "approximant"),
            title=f"{title}: {quantity}" if len(quantities) > 1 else title,
            errors=estimate.phase_errors if quantity == "phase" else None,
        )
        for quantity in quantities
    }


def error_bars_panel(phase: Panel, title: str) -> Panel:
    assert phase.errors is not None
    return replace(
        phase,
        title=title,
        image=phase.errors,
        errors=None,
        units="phase error, 1 σ (rad)",
        levels=(0.0, robust_levels(phase.errors)[1]),
        colour_map="magma",
        warning="",
    )


def frame_panel(counts: NDArray[Any], conditions: Conditions, pitch_m: float | None) -> Panel:
    """In photons if the camera is calibrated."""
    panel = Panel("Frame", counts, "counts", (0, 1), pitch_m or NO_SIZE_M, "inferno", spatial=bool(pitch_m))
    if conditions.noise is None:
        return replace(panel, levels=robust_levels(counts))
    photons = np.subtract(counts, conditions.offset_counts, dtype=np.float32)
    photons /= np.float32(conditions.noise.counts_per_photon)
    white = max(robust_levels(photons)[1], np.finfo(np.float32).eps.item())
    return replace(panel, image=photons, units="photons per pixel", levels=(0.0, white))


def mosaic_panel(amplitudes: NDArray[Any]) -> Panel:
    """(frames, rows, columns) side by side, each scaled to its own brightest sample."""
    count, rows, columns = amplitudes.shape
    grid = math.ceil(math.sqrt(count))
    tiles = np.zeros((grid * grid, rows + 2, columns + 2), np.float32)
    tiles[:count, 1:-1, 1:-1] = amplitudes / (amplitudes.max((1, 2), keepdims=True).clip(1e-12))
    mosaic = tiles.reshape(grid, grid, rows + 2, columns + 2).swapaxes(1, 2).reshape(grid * (rows + 2), -1)
    return Panel("Frames", mosaic, "amplitude over the frame's peak", (0.0, 1.0), NO_SIZE_M, "inferno", False)


def pupil_panel(pupil: NDArray[Any]) -> Panel:
    """Its wrapped phase about the mean, and blank where it passes nothing."""
    passing = pupil[np.ix_(pupil.any(1), pupil.any(0))]
    phase_rad = np.where(passing, np.angle(passing * passing.sum().conj()), np.nan)
    limit_rad = max(float(np.nanpercentile(np.abs(phase_rad), 99)), 0.5)
    return Panel("Pupil", phase_rad, "phase (rad)", (-limit_rad, limit_rad), NO_SIZE_M, "berlin", False)


def curve_panel(title: str, values: NDArray[Any], units: str, abscissa: str) -> Panel:
    return Panel(
        title, values[None], units, robust_levels(values[None]), NO_SIZE_M, spatial=False, abscissa=abscissa
    )
