"""Random variations of objects and benches, so that a network learns neither by heart."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation


def augmented(objects: Sequence[NDArray[np.uint8]], rng: np.random.Generator) -> NDArray[np.float32]:
    """One object's greys, turned and toned; now and then sharpened, framed, or a mosaic of four."""

    def turned() -> NDArray[np.float32]:
        greys = objects[int(rng.integers(len(objects)))]
        greys = greys.T if greys.shape[0] == greys.shape[1] and rng.random() < 0.3 else greys
        return greys[:: rng.choice([1, 1, -1]), :: rng.choice([1, -1])].astype(np.float32) / np.float32(255)

    picture = turned()
    rows, columns = picture.shape
    if rng.random() < 0.18:
        mosaic = np.block([[picture, turned()], [turned(), turned()]])
        picture = mosaic.reshape(rows, 2, columns, 2).mean((1, 3))
    if rng.random() < 0.08:
        picture = 1 - picture
    if rng.random() < 0.25:
        picture = (
            picture + (picture - ndimage.gaussian_filter(picture, 1.2)) * np.float32(rng.uniform(0.2, 1.2))
        ).clip(0, 1)
    picture = picture ** np.float32(math.exp(rng.normal(-0.05, 0.22)))
    picture = picture * np.float32(rng.uniform(0.8, 1.15)) + np.float32(rng.uniform(-0.04, 0.08))
    if rng.random() < 0.08:
        _draw_borders(picture, rng)
    return np.asarray(picture.clip(0, 1) * 255, np.float32)


def _draw_borders(picture: NDArray[np.floating], rng: np.random.Generator) -> None:
    """Frames and bars. A white one is half a wave from its surround, a step whose sign a frame hides."""
    sides = [(picture,), (picture.T,), (picture, picture.T)][int(rng.integers(3))]
    widths = np.exp(rng.uniform(-4.8, -1.7, int(rng.integers(1, 4)))) * min(picture.shape)
    for width in sorted(np.ceil(widths).astype(int), reverse=True):
        grey = rng.choice([1, 1, 0, rng.random()])
        for side in sides:
            side[:width] = side[-width:] = grey


def perturbed(
    geometry: Geometry, modulation: Modulation, rng: np.random.Generator
) -> tuple[Geometry, Modulation]:
    """A bench as far from this one as calibration is likely to find it."""
    beam = geometry.beam
    if beam is not None and rng.random() < 0.8:
        offset_m = rng.uniform(-0.04, 0.04, 2) * beam.diameter_m
        waist_m = beam.diameter_m * rng.uniform(0.6, 2)
        beam = replace(beam, waist_m=waist_m, centre_m=(float(offset_m[0]), float(offset_m[1])))
    shift_px = geometry.shift_px + rng.uniform(-0.03, 0.03, 2) * geometry.camera_shape
    geometry = replace(
        geometry,
        distance_m=geometry.distance_m * rng.uniform(0.88, 1.12),
        object_pitch_m=geometry.object_pitch_m * rng.uniform(0.95, 1.05),
        shift_px=(float(shift_px[0]), float(shift_px[1])),
        beam=beam,
    )
    dimming = rng.uniform(0, 0.25) * np.linspace(0, 1, 9) ** rng.uniform(0.7, 2)
    return geometry, replace(modulation, amplitudes=tuple((1 - dimming).tolist()))
