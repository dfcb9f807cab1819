"""Where object, beam and camera stand. Plain data, in SI units.

Arrays and pairs are (row, column). Sample i of n lies at (i - (n - 1) / 2) x pitch.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.measured_light import MeasuredLight
from labapp_recon.pixel_map import MAX_SIDE_PX

MAX_ROTATION_DEG = 15.0


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if not (math.isfinite(value) and value > 0):
            raise LabError(f"{name} must be a positive number, not {value}.")


@dataclass(frozen=True)
class Beam:
    """A round beam, as imaged into the object's plane.

    `centre_m` is measured from the object's centre along the camera's axes. `waist_m` is the radius at
    which a Gaussian fall-off leaves 1/e^2 of the intensity; None means uniform.
    """

    diameter_m: float
    centre_m: tuple[float, float] = (0.0, 0.0)
    waist_m: float | None = None

    def __post_init__(self) -> None:
        _require_positive(beam_diameter=self.diameter_m)
        if self.waist_m is not None:
            _require_positive(beam_waist=self.waist_m)


@dataclass(frozen=True)
class Geometry:
    """The effective geometry of a defocus bench: the beam's tilt and curvature are folded in.

    The object is first transposed, then flipped, then turned by `rotation_deg` (counter-clockwise as
    displayed, row 0 on top), and its centre lands `shift_px` camera pixels from the sensor's centre.
    A negative distance puts the camera before the focus. No `beam` means an endless plane wave.
    """

    wavelength_m: float
    distance_m: float
    camera_pitch_m: float
    camera_shape: tuple[int, int]
    object_pitch_m: float
    object_shape: tuple[int, int]
    beam: Beam | None = None
    square_pixels: bool = True  # an SLM's pixels; False for samples of a continuous specimen
    shift_px: tuple[float, float] = (0.0, 0.0)
    rotation_deg: float = 0.0
    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False
    medium_index: float = 1.0
    light: MeasuredLight | None = field(default=None, repr=False, metadata={"exclude": True})  # stored apart

    def __post_init__(self) -> None:
        _require_positive(
            wavelength=self.wavelength_m,
            pixel=self.camera_pitch_m,
            object_pixel=self.object_pitch_m,
            medium_index=self.medium_index,
        )
        if not all(map(math.isfinite, (self.distance_m, *self.shift_px))):
            raise LabError("The distance and the shift must be finite numbers.")
        for shape in (self.camera_shape, self.object_shape):
            if not all(1 <= side <= MAX_SIDE_PX for side in shape):
                raise LabError(f"Image sides must be 1 to {MAX_SIDE_PX} pixels, not {shape[0]} x {shape[1]}.")
        if not abs(self.rotation_deg) <= MAX_ROTATION_DEG:
            raise LabError(
                f"The object is turned {self.rotation_deg:.1f} degrees against the camera; "
                f"turn the camera to within {MAX_ROTATION_DEG:.0f} degrees of a right angle."
            )

    @property
    def fresnel_area_m2(self) -> float:
        """lambda z / n, the one combination that diffraction depends on."""
        return self.wavelength_m * self.distance_m / self.medium_index

    @property
    def fresnel_area_px2(self) -> float:
        """The same, in object pixels."""
        return self.fresnel_area_m2 / self.object_pitch_m**2

    @property
    def fresnel_length_m(self) -> float:
        """The width of an edge's first fringe."""
        return math.sqrt(abs(self.fresnel_area_m2))

    @property
    def fresnel_length_px(self) -> float:
        """In the object's pixels."""
        return self.fresnel_length_m / self.object_pitch_m

    @property
    def lit_width_px(self) -> float:
        """Of as much of the beam as the sensor sees, about the object's centre and in its pixels."""
        width_m = 1.2 * max(self.camera_shape) * self.camera_pitch_m
        if self.beam:
            width_m = min(width_m, 1.03 * self.beam.diameter_m + 2 * max(map(abs, self.beam.centre_m)))
        return width_m / self.object_pitch_m

    def shadow(self, binning: int, margin_m: float = 0.0) -> NDArray[np.bool_]:
        """Which bins of the sensor lie behind the object, or within the margin around that."""
        sides = self.object_shape[::-1] if self.transpose else self.object_shape
        inside = []
        for pixels, shift_px, side in zip(self.camera_shape, self.shift_px, sides, strict=True):
            centres_px = (np.arange(pixels // binning) + 0.5) * binning - pixels / 2 - shift_px
            inside.append(abs(centres_px) * self.camera_pitch_m < side * self.object_pitch_m / 2 + margin_m)
        return np.logical_and.outer(*inside)

    @property
    def lossless_binning(self) -> int:
        """2 when 2 x 2 camera pixels still resolve the finest fringe that reaches the sensor, else 1."""
        widest_offset_m = (
            max(self.camera_shape) * self.camera_pitch_m + max(self.object_shape) * self.object_pitch_m
        ) / 2
        finest_period_m = max(2 * self.object_pitch_m, abs(self.fresnel_area_m2) / widest_offset_m)
        return 2 if finest_period_m >= 4 * self.camera_pitch_m else 1


def plane_wave_geometry(
    wavelength_m: float, pixel_m: float, distance_m: float, shape: tuple[int, int], medium_index: float = 1.0
) -> Geometry:
    """A specimen on the camera's own grid, lit by a plane wave."""
    return Geometry(
        wavelength_m,
        distance_m,
        pixel_m,
        shape,
        pixel_m,
        shape,
        square_pixels=False,
        medium_index=medium_index,
    )


_TELESCOPE_REDUCTION = 2.3

STANDARD_GEOMETRY = Geometry(
    wavelength_m=632.8e-9,
    distance_m=0.4,
    camera_pitch_m=8e-6,
    camera_shape=(1002, 1004),
    object_pitch_m=36e-6 / _TELESCOPE_REDUCTION,
    object_shape=(256, 256),
    beam=Beam(diameter_m=18e-3 / _TELESCOPE_REDUCTION),
)
