"""A first geometry from single spots on the SLM, with no guess of where they land.

A small spot makes a ring pattern on the camera. The rings' centre is where it stands, and their spacing
gives the distance.
"""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy import fft

from labapp_calibration.fits.frames import Floats, Image, Mask, binned, binned_positions, mean_of
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry

DISTANCE_SEARCH_FACTOR = 3.0
_CORNERS = ((-0.25, -0.25), (-0.25, 0.25), (0.25, 0.25), (0.25, -0.25))
_LARGEST_SKEW = 0.05


def feature_size_px(geometry: Geometry) -> int:
    """Object pixels across a spot: small enough to diffract into clear rings, large enough to be bright."""
    size = round(0.25 * geometry.fresnel_length_px)
    return max(2, min(size, min(geometry.object_shape) // 6))


def working_binning(geometry: Geometry) -> int:
    """As coarse as keeps the fringes of such features."""
    fringe_px = feature_size_px(geometry) * geometry.object_pitch_m / geometry.camera_pitch_m
    return max(1, min(4, int(fringe_px / 3.5)))


def spot_masks(geometry: Geometry) -> tuple[list[Mask], Floats]:
    """One mask a spot, and the spots' (row, column) from the object's centre."""
    size = feature_size_px(geometry)
    shape = np.array(geometry.object_shape)
    masks, centres = [], []
    for corner in _CORNERS:
        first = np.rint(shape * (0.5 + np.array(corner)) - size / 2).astype(int)
        masks.append(np.zeros(geometry.object_shape, bool))
        masks[-1][first[0] : first[0] + size, first[1] : first[1] + size] = True
        centres.append(first + (size - shape) / 2)
    return masks, np.array(centres)


def change_from(flat: Image, frame: Image) -> Image:
    """What a pattern added to the bare beam, with the laser's flicker taken out."""
    return frame * np.float32(mean_of(flat) / mean_of(frame)) - flat


def ring_centre(rings: Image, binning: int) -> Floats:
    """The point of symmetry, in pixels from the sensor's centre: there the image's self-convolution peaks."""
    small = binned(rings, binning)
    shape = 2 * np.array(small.shape) - 1
    folded = fft.irfft2(fft.rfft2(small, shape) ** 2, shape)
    peak = np.array(np.unravel_index(folded[1:-1, 1:-1].argmax(), np.array(folded.shape) - 2)) + 1
    centre = []
    for axis, step in enumerate(np.eye(2, dtype=int)):
        before, at, after = (float(folded[tuple(peak + side * step)]) for side in (-1, 0, 1))
        vertex = peak[axis] + np.clip(0.5 * (before - after) / min(before - 2 * at + after, -1e-30), -1, 1)
        centre.append(binned_positions(rings.shape[axis], binning)[0] + vertex / 2 * binning)
    return np.array(centre)


def ring_distance_m(rings: list[Image], centres_px: Floats, nominal: Geometry) -> float:
    """The rings go as cos(pi r^2 / (lambda z)): the strongest frequency in r^2 gives |z|."""
    binning = working_binning(nominal)
    area_px2 = abs(nominal.fresnel_area_m2) / nominal.camera_pitch_m**2
    step_px2, steps = area_px2 / 64, 64 * 16
    factors = DISTANCE_SEARCH_FACTOR ** np.linspace(-1, 1, 881)
    waves = np.exp(1j * np.pi * np.outer(1 / (factors * area_px2), (np.arange(steps) + 0.5) * step_px2))
    strength = np.zeros(len(factors))
    for image, centre in zip(rings, centres_px, strict=True):
        rows, columns = (binned_positions(image.shape[axis], binning) - centre[axis] for axis in (0, 1))
        ring = ((rows[:, None] ** 2 + columns**2) / step_px2).astype(int).ravel()
        sums = np.bincount(np.minimum(ring, steps), binned(image, binning).ravel(), steps + 1)[:steps]
        strength += np.abs(waves @ sums)
    return float(nominal.distance_m * factors[strength.argmax()])


def geometry_from_spots(rings: list[Image], nominal: Geometry) -> tuple[Geometry, Floats]:
    """The geometry, with the nominal beam and side of focus, and where the spots were found."""
    placed = spot_masks(nominal)[1]
    found = np.array([ring_centre(image, working_binning(nominal)) for image in rings])
    design = np.column_stack([placed, np.ones(len(placed))])
    solution = np.linalg.lstsq(design, found)[0]
    matrix = solution[:2].T
    shift = solution[2]
    orientations = itertools.product((False, True), repeat=3)
    transpose, flip_rows, flip_columns = max(
        orientations, key=lambda o: float(np.trace(matrix @ _matrix_of(*o).T))
    )
    orientation = _matrix_of(transpose, flip_rows, flip_columns)
    turn = matrix @ orientation.T
    cosine, sine = (turn[0, 0] + turn[1, 1]) / 2, (turn[1, 0] - turn[0, 1]) / 2
    scale = math.hypot(cosine, sine)
    rigid = np.array([[cosine, -sine], [sine, cosine]]) @ orientation
    skew_px = np.abs(found - shift - placed @ rigid.T)
    if not skew_px.max() < _LARGEST_SKEW * scale * np.abs(placed).max():
        raise LabError(
            "The camera does not see the four test spots in the arrangement shown. Check that the SLM is on "
            "and shows labapp's patterns, and that the whole object falls on the sensor."
        )
    geometry = replace(
        nominal,
        distance_m=ring_distance_m(rings, found, nominal),
        object_pitch_m=scale * nominal.camera_pitch_m,
        shift_px=(float(shift[0]), float(shift[1])),
        rotation_deg=math.degrees(math.atan2(sine, cosine)),
        transpose=transpose,
        flip_rows=flip_rows,
        flip_columns=flip_columns,
    )
    return geometry, found


def _matrix_of(transpose: bool, flip_rows: bool, flip_columns: bool) -> Floats:
    flips = np.diag([-1.0 if flip_rows else 1.0, -1.0 if flip_columns else 1.0])
    return flips[:, ::-1] if transpose else flips
