"""Benches drawn from the whole range that one network is to serve."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_recon.defocus.beam import ideal_amplitude
from labapp_recon.geometry import Beam, Geometry
from labapp_recon.measured_light import MeasuredLight
from labapp_recon.modulation import Modulation
from labapp_recon.pixel_map import PixelMap

_SIDES_PX = (64, 91, 128, 181, 256, 362, 512, 725, 1024)  # few, since a GPU plans anew for each shape
_AREAS_PX2 = (25, 2400)
_MOST_CAMERA_PX = 2048
_PITCH_M, _WAVELENGTH_M = 10e-6, 500e-9  # any would do: only ratios matter


def drawn_bench(rng: np.random.Generator, most_object_px: int) -> tuple[Geometry, Modulation]:
    sides_px = [side for side in _SIDES_PX if side**2 <= most_object_px] or [_SIDES_PX[0]]
    rung = int(rng.integers(len(sides_px)))
    other_rung = int(np.clip(rung + rng.choice([0, 0, 1, -1]), 0, len(sides_px) - 1))
    shape = sides_px[rung], sides_px[other_rung]
    area_px2 = _log_uniform(rng, *_AREAS_PX2)
    sensor_px = max(shape) * _log_uniform(rng, 0.85, 3) + area_px2 * rng.uniform(0, 0.3) * rng.integers(2)
    pixel_px = _log_uniform(rng, 0.35, 1.4)
    camera_px = min(sensor_px / pixel_px, _MOST_CAMERA_PX)
    rows, columns = (2 * round(camera_px * rng.choice([1, 1, rng.uniform(0.7, 1)]) / 2) for _ in range(2))
    diameter_m = max(shape) * _log_uniform(rng, 1.1, 4) * _PITCH_M
    geometry = Geometry(
        _WAVELENGTH_M,
        area_px2 * _PITCH_M**2 / _WAVELENGTH_M * float(rng.choice([1, -1])),
        pixel_px * _PITCH_M,
        (rows, columns),
        _PITCH_M,
        shape,
        Beam(min(diameter_m, 2000 * _PITCH_M)) if rng.random() < 0.85 else None,
        square_pixels=rng.random() < 0.9,
    )
    range_rad = float(rng.choice([math.pi, 2 * math.pi, rng.uniform(0.5, 2 * math.pi)], p=[0.4, 0.15, 0.45]))
    bench = geometry, Modulation(range_rad)
    return perturbed(*bench, rng) if rng.random() < 0.4 else bench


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
    if geometry.light is None and rng.random() < 0.6:
        geometry = replace(geometry, light=_drawn_light(geometry, rng))
    dimming = rng.uniform(0, 0.25) * np.linspace(0, 1, 9) ** rng.uniform(0.7, 2)
    return geometry, replace(modulation, amplitudes=tuple((1 - dimming).tolist()))


def _drawn_light(geometry: Geometry, rng: np.random.Generator) -> MeasuredLight:
    """Ripple, aberration, an uneven sensor, crosstalk and blur."""
    side = 2 * round(0.8 * max(geometry.object_shape))
    shape = side, side
    phase_rad = rng.uniform(0, 0.8) * _smooth_noise(rng, shape, 5) + rng.uniform(0, 0.06) * _smooth_noise(
        rng, shape, 50
    )
    field = (1 + rng.uniform(0, 0.08) * _smooth_noise(rng, shape, 30)) * np.exp(1j * phase_rad)
    fade = np.hanning(side) ** 0.5
    deviation = (field - 1) * np.outer(fade, fade) * ideal_amplitude(geometry, shape).numpy()
    response = 1 + rng.uniform(0, 0.08) * _smooth_noise(rng, geometry.camera_shape, 40)
    crosstalk = rng.uniform(0, 0.16) * rng.uniform(0.8, 1.2, 2)
    return MeasuredLight(
        deviation_real=PixelMap.of(deviation.real, 1e-3),
        deviation_imaginary=PixelMap.of(deviation.imag, 1e-3),
        response=PixelMap.of(response, 1e-3),
        crosstalk=(float(crosstalk[0]), float(crosstalk[1])),
        blur_px2=rng.uniform(0, 0.35),
    )


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, int], knots: int) -> NDArray[np.float64]:
    return np.asarray(ndimage.zoom(rng.standard_normal((knots, knots)), np.divide(shape, knots), order=2))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
