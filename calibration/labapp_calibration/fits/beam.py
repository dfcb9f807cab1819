"""The beam's centre, diameter and fall-off, from the frame of the bare beam."""

import math
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from labapp_calibration.fits.frames import Floats, Image, binned, binned_positions, regress
from labapp_calibration.fits.spots import working_binning
from labapp_recon.defocus.optics import Optics, squared_modulus
from labapp_recon.geometry import Beam, Geometry

_UNIFORM_FALL_OFF = 0.002  # a beam that is flatter than this at its rim counts as uniform
_DIAMETER_STEP_PX = 0.25


def rough_beam(geometry: Geometry, flat: Image) -> Geometry:
    """Fit a Gaussian disc whose rim diffracts like a straight edge. That needs no close first guess."""
    if geometry.beam is None:
        return geometry
    binning = max(1, min(flat.shape) // 120)
    measured = binned(flat, binning) / flat.mean()
    rows, columns = (binned_positions(side, binning) for side in flat.shape)
    fresnel_px = geometry.fresnel_length_m / geometry.camera_pitch_m
    reach_px = math.hypot(*flat.shape) / 2

    def residual(values: Floats, fringes: float) -> Floats:
        row, column, radius_px, fall_off, height = values
        distance_px = np.hypot(rows[:, None] - row, columns - column)
        inside = (radius_px - distance_px) * math.sqrt(2) / fresnel_px
        sine, cosine = special.fresnel(inside)
        edge = ((cosine + 0.5) ** 2 + (sine + 0.5) ** 2) / 2
        edge = np.where(inside > 1, 1 + (edge - 1) * np.exp(-(((inside - 1) / fringes) ** 2)), edge)
        model = height * edge * np.exp(-2 * fall_off * (distance_px / reach_px) ** 2)
        return np.asarray(model - measured).ravel()

    lit = measured > 0.2 * np.quantile(measured, 0.95)
    centre = [np.average(rows, weights=lit.sum(axis=1)), np.average(columns, weights=lit.sum(axis=0))]
    nominal_px = geometry.beam.diameter_m / 2 / geometry.camera_pitch_m
    # A rim that lies off the sensor cannot be measured, and keeps its nominal place.
    if lit.all():
        radius_px = max(nominal_px, reach_px + 2 * fresnel_px)
        freedom = 1.001
    else:
        radius_px = math.sqrt(lit.sum() / math.pi) * binning
        freedom = 2.0
    values = np.array([*centre, radius_px, 0.1, 1.0])
    bounds = (
        [-reach_px, -reach_px, radius_px / freedom, 0, 0],
        [reach_px, reach_px, radius_px * freedom, 100, np.inf],
    )
    for fringes in (0.5, 3.0):  # the inner fringes would trap a fit that starts far off
        values = optimize.least_squares(
            residual, values, bounds=bounds, x_scale="jac", args=(fringes,), xtol=1e-4
        ).x
    return _with_beam(geometry, values[:2], 2 * values[2], values[3] / reach_px**2)


def refine_beam(geometry: Geometry, flat: Image, rounds: int = 4) -> Geometry:
    """Gauss-Newton steps on the forward model's own beam, for as long as they help."""
    binning = working_binning(geometry)
    pitch_m = geometry.camera_pitch_m
    measured = binned(flat, binning)
    best = geometry
    best_residual = math.inf
    for _ in range(rounds):
        if (beam := geometry.beam) is None:
            break
        image = beam_image(geometry)
        model = binned(image, binning)
        residual = regress(measured, [model])[2]
        if residual < best_residual:
            best = geometry
        if residual > 0.98 * best_residual:
            break
        best_residual = residual
        centre_px = np.array(beam.centre_m) / pitch_m + geometry.shift_px
        rows, columns = (binned_positions(flat.shape[axis], binning) - centre_px[axis] for axis in (0, 1))
        wider = replace(
            geometry, beam=replace(beam, diameter_m=beam.diameter_m + _DIAMETER_STEP_PX * pitch_m)
        )
        slopes = [
            *(binned(-np.asarray(slope), binning) for slope in np.gradient(image)),
            (binned(beam_image(wider), binning) - model) / _DIAMETER_STEP_PX,
            -2 * (rows[:, None] ** 2 + columns**2) * model,
        ]
        weights = regress(measured, [model, *slopes])[0]
        steps = weights[1:] / weights[0]
        fall_off = 0.0 if beam.waist_m is None else (pitch_m / beam.waist_m) ** 2
        diameter_px = beam.diameter_m / pitch_m + np.clip(steps[2], -5, 5)
        geometry = _with_beam(geometry, centre_px + steps[:2].clip(-5, 5), diameter_px, fall_off + steps[3])
    return best


def beam_image(geometry: Geometry) -> Image:
    # The bare beam does not depend on the object, and a tiny one makes the model quick to build.
    rows, columns = geometry.object_shape[::-1] if geometry.transpose else geometry.object_shape
    bare = replace(geometry, object_shape=(2 + rows % 2, 2 + columns % 2), rotation_deg=0.0, transpose=False)
    return squared_modulus(Optics(bare).beam_field).numpy()


def share_on_sensor(geometry: Geometry) -> float:
    """The part of the beam's power that falls on the sensor."""
    if geometry.beam is None:
        return 1.0
    rows, columns = geometry.camera_shape
    beam_px = (geometry.beam.diameter_m + 10 * geometry.fresnel_length_m) / geometry.camera_pitch_m
    centre_px = np.abs(np.array(geometry.beam.centre_m) / geometry.camera_pitch_m + geometry.shift_px).max()
    side_px = max(beam_px + 2 * centre_px, rows, columns)
    samples = 512
    coarse_px = side_px / samples
    wide = replace(
        geometry,
        camera_shape=(samples, samples),
        camera_pitch_m=geometry.camera_pitch_m * coarse_px,
        shift_px=(geometry.shift_px[0] / coarse_px, geometry.shift_px[1] / coarse_px),
    )
    offsets_px = np.abs(binned_positions(samples, 1))
    down, across = (np.clip(side / 2 / coarse_px + 0.5 - offsets_px, 0, 1) for side in (rows, columns))
    return float(down @ beam_image(wide) @ across) / samples**2


def _with_beam(
    geometry: Geometry, centre_px: Floats, diameter_px: float, fall_off_per_px2: float
) -> Geometry:
    pitch_m = geometry.camera_pitch_m
    row_m, column_m = (centre_px - geometry.shift_px) * pitch_m
    uniform = fall_off_per_px2 * diameter_px**2 / 2 < _UNIFORM_FALL_OFF
    waist_m = None if uniform else pitch_m / math.sqrt(fall_off_per_px2)
    return replace(
        geometry, beam=Beam(float(diameter_px * pitch_m), (float(row_m), float(column_m)), waist_m)
    )
