"""What the beam's own light says of a bench, whatever the object and the method: its focus, and new dust."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.beam import ideal_amplitude
from labapp_recon.defocus.fresnel import centred
from labapp_recon.defocus.optics import Optics, squared_modulus
from labapp_recon.defocus.problem import Problem
from labapp_recon.geometry import Geometry

LEAST_PHOTONS = 20.0  # below, a speck is lost in the noise, and does no harm

_RING_BINS = 8  # the broad rings of the beam's edge move in proportion to a small change of distance
_CAMERA_SPECK_BINS = 3
_BEAM_SPECK_PX = 16
_CLEAR_OF_EDGE_PX = 2 * _BEAM_SPECK_PX


class Dust(NamedTuple):
    in_beam: float = 0.0  # the strongest local change of the beam's field, in power over a typical one
    on_camera: float = 0.0  # the deepest small shadow, in sigmas


def change_with_distance(field: Tensor) -> Tensor:
    """dI/dz, less the outermost bins, in units of 2 pi bin^2 / wavelength. By the paraxial wave equation,
    dU/dz is i times the Laplacian of U."""
    neighbours = field[..., 2:, 1:-1] + field[..., :-2, 1:-1] + field[..., 1:-1, 2:] + field[..., 1:-1, :-2]
    centre = field[..., 1:-1, 1:-1]
    return centre.imag * neighbours.real - centre.real * neighbours.imag


def distance_change(problem: Problem, residual: Tensor, root_weight: Tensor) -> tuple[float, float]:
    """By the rings of the beam's edge: the relative change, and its sigma."""
    geometry = problem.geometry
    if geometry.beam is None or min(residual.shape[-2:]) < 2 * _RING_BINS:
        return 0.0, math.inf
    area_bins2 = geometry.fresnel_area_m2 / (geometry.camera_pitch_m * problem.optics.binning) ** 2
    slope = change_with_distance(problem.optics.beam_field) * (area_bins2 / (2 * math.pi))
    slope *= _beside_object(geometry, problem.optics.binning).to(problem.device)[1:-1, 1:-1]
    template, seen = (
        functional.avg_pool2d(each, _RING_BINS) * _RING_BINS
        for each in (slope * root_weight[..., 1:-1, 1:-1], residual[..., 1:-1, 1:-1])
    )
    size = max(float(template.norm()), 1e-20)
    return float((template * seen).sum()) / size**2, 1 / size


def _beside_object(geometry: Geometry, binning: int) -> Tensor:
    """The bins beyond the object's shadow and its first fringes, where a poor picture leaves little."""
    reach_m = max(geometry.object_shape) * geometry.object_pitch_m / 2 + 2 * math.sqrt(
        abs(geometry.fresnel_area_m2)
    )
    rows, columns = (
        torch.from_numpy(
            abs(centred(side // binning) * binning - shift_px) * geometry.camera_pitch_m > reach_m
        )
        for side, shift_px in zip(geometry.camera_shape, geometry.shift_px, strict=True)
    )
    return rows[:, None] | columns


@lru_cache(maxsize=2)
def new_dust(problem: Problem) -> Dust:
    """In the level's frames of the bare beam, against the calibrated light."""
    frames = problem.conditions.beam_frames
    if frames is None or not problem.conditions.photons >= LEAST_PHOTONS:
        return Dust()
    field = problem.optics.beam_field
    model = squared_modulus(field)
    observation = problem.observe(frames)
    root_weight = (observation.pixels / problem.linear_likelihood.variance(model)).sqrt_()
    residuals = (observation.intensity - model) * root_weight
    root_weight = root_weight.expand_as(residuals).mean(0)
    # The beam's level and its pointing drift.
    drifts = torch.stack([model, *torch.gradient(model)]) * root_weight
    design = drifts.flatten(1).T
    amounts = torch.linalg.pinv(design.T @ design) @ (design.T @ residuals.mean(0).flatten())
    residual = residuals.mean(0, keepdim=True) - torch.tensordot(amounts, drifts, 1)

    shadows = _detail(functional.avg_pool2d(residual, _CAMERA_SPECK_BINS, 1), 3 * _CAMERA_SPECK_BINS)
    optics, clear = _whole_beam(problem.geometry, problem.optics.binning, problem.device)
    change = optics.without_rim(optics.adjoint(field * residual * root_weight))
    power = functional.avg_pool2d(squared_modulus(change), _BEAM_SPECK_PX, _BEAM_SPECK_PX // 4)
    usual = functional.avg_pool2d(power, 17, 1, 8, count_include_pad=False)
    in_beam = (power / usual.clamp_min(1e-20))[clear]
    return Dust(float(in_beam.max()) if clear.any() else 0.0, float(-shadows.min() / shadows.std()))


def _detail(images: Tensor, width: int) -> Tensor:
    return images - functional.avg_pool2d(images, width, 1, width // 2, count_include_pad=False)


@lru_cache(maxsize=1)
def _whole_beam(geometry: Geometry, binning: int, device: torch.device) -> tuple[Optics, Tensor]:
    """Optics for as much of the beam as the sensor sees, and which of the specks' places are well lit."""
    width_m = min(geometry.camera_shape) * geometry.camera_pitch_m
    side = max(round(width_m / geometry.object_pitch_m), _BEAM_SPECK_PX)
    whole = replace(geometry, object_shape=(side, side), transpose=False, flip_rows=False, flip_columns=False)
    dark = (ideal_amplitude(whole, (side, side)) < 0.1).float()[None]
    near_dark = functional.max_pool2d(dark, _CLEAR_OF_EDGE_PX + 1, 1, _CLEAR_OF_EDGE_PX // 2)
    clear = functional.avg_pool2d(near_dark, _BEAM_SPECK_PX, _BEAM_SPECK_PX // 4) == 0
    return Optics(whole, binning, device), clear.to(device)
