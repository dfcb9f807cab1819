"""Random variations of objects and benches, so that a network learns neither by heart."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from recon.geometry import Geometry
from recon.modulation import Modulation


def augmented(objects: Sequence[NDArray[np.uint8]], rng: np.random.Generator) -> NDArray[np.float32]:
    """One object's greys, turned and toned; now and then a mosaic of four, for finer detail."""

    def turned() -> NDArray[np.float32]:
        greys = objects[int(rng.integers(len(objects)))]
        greys = greys.T if greys.shape[0] == greys.shape[1] and rng.random() < 0.3 else greys
        return greys[:: rng.choice([1, 1, -1]), :: rng.choice([1, -1])].astype(np.float32) / np.float32(255)

    picture = turned()
    rows, columns = picture.shape
    if rng.random() < 0.12:
        mosaic = np.block([[picture, turned()], [turned(), turned()]])
        picture = mosaic.reshape(rows, 2, columns, 2).mean((1, 3))
    if rng.random() < 0.08:
        picture = 1 - picture
    picture = picture ** np.float32(math.exp(rng.normal(-0.05, 0.22)))
    picture = picture * np.float32(rng.uniform(0.8, 1.15)) + np.float32(rng.uniform(-0.04, 0.08))
    return np.asarray(picture.clip(0, 1) * 255, np.float32)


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
