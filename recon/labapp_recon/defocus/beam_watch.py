"""Holds frames of the bare beam against the calibrated light, to find its drift and any new dust."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from labapp_recon.beam_change import BeamChange
from labapp_recon.defocus.optics import Optics, squared_modulus, three_tap_blur
from labapp_recon.defocus.problem import Problem
from labapp_recon.geometry import Geometry

LEAST_PHOTONS = 20.0  # below, a speck is lost in the noise, and does no harm

_MOST_FRAMES = 8
_MODEL_ERROR = 0.03  # of each bin's light: brighter frames find no fainter specks than this allows
_STEPS = (0.05, 0.05, 0.001)  # of the moves: frames that are shifted alike share their optics
_CLEAR_SIGMAS = 4.0
_FINEST_CYCLES_PER_BIN = (0.05, 0.1, 0.15, 0.2)  # in each round: fine detail would hold the fit at its start
_EDGE_BINS = 8
_PATCH_BINS = 8
_PLANES = (-1.5, 0.8)  # where dust is sought: from the object, in distances of the camera
_MOST_PLANES = 200
_BLOCK_PX = 32  # over which the noise in such a plane is even


def beam_change(problem: Problem, frames: NDArray[np.uint16], follow: bool) -> BeamChange:
    """Without `follow`, the calibration does not know the beam well enough to tell its drift."""
    frames = frames[:_MOST_FRAMES]
    observation = problem.observe(frames)
    pixels = observation.pixels * torch.ones_like(observation.intensity)
    measured = (observation.intensity * pixels).sum(0) / pixels.sum(0).clamp_min(1)
    calibrated = squared_modulus(problem.optics.beam_field)
    if min(calibrated.shape) < 4 * _PATCH_BINS:
        return BeamChange()
    noise_weight = pixels.sum(0) / problem.linear_likelihood.variance(calibrated)
    weight = noise_weight / (1 + noise_weight * (_MODEL_ERROR * calibrated) ** 2)
    inside = functional.pad(
        torch.ones_like(weight)[_EDGE_BINS:-_EDGE_BINS, _EDGE_BINS:-_EDGE_BINS], [_EDGE_BINS] * 4
    )
    moves, model = _fitted_moves(problem, measured, weight * inside)
    change = BeamChange(*(moves if follow else ()))._replace(
        unexplained=_unexplained(measured - model, noise_weight * inside)
    )
    if not problem.conditions.photons >= LEAST_PHOTONS:
        return change
    root_weight = weight.sqrt() * inside
    residual = (measured - model) * root_weight
    # Both searches take their noise from the residual, which is smaller than allowed for in bright light.
    scale = min(float(residual.std()), 1)
    return change._replace(
        dust_in_beam=scale * _speck_in_beam(problem, residual * root_weight),
        dust_on_camera=scale * _speck_on_camera(residual),
    )


def _fitted_moves(problem: Problem, measured: Tensor, weight: Tensor) -> tuple[list[float], Tensor]:
    """The shift in camera pixels and the relative change of distance, each 0 where it is within the noise.

    And the beam so moved, at the frames' level.
    """
    optics = problem.optics
    geometry = problem.geometry
    response = torch.ones_like(measured)
    if geometry.light:  # it stays where it is
        unbinned = torch.from_numpy(geometry.light.response.array()).to(measured.device)
        response = functional.avg_pool2d(unbinned[None], optics.binning)[0]
    spectrum = torch.fft.fft2(optics.beam_field * response.rsqrt())
    frequencies = (torch.fft.fftfreq(side, optics.binning, device=measured.device) for side in measured.shape)
    cycles = torch.stack(torch.meshgrid(*frequencies, indexing="ij"))
    cycles2 = cycles.square().sum(0)
    area_px2 = geometry.fresnel_area_m2 / geometry.camera_pitch_m**2
    turns_rad = -math.pi * torch.cat([2 * cycles, area_px2 * cycles2[None]])  # for one unit of each move
    moves = measured.new_zeros(3)
    for finest in _FINEST_CYCLES_PER_BIN:
        turned_rad = torch.tensordot(moves, turns_rad, 1)
        moved = spectrum * torch.complex(turned_rad.cos(), turned_rad.sin())
        field = torch.fft.ifft2(moved)
        broad = moved * (cycles2 < (finest / optics.binning) ** 2)
        slopes = 2 * (field.conj() * torch.fft.ifft2(1j * turns_rad * broad)).real
        terms = torch.cat([squared_modulus(field)[None], slopes]) * response
        weighted = (terms * weight).flatten(1)
        covariance = torch.linalg.pinv((weighted @ terms.flatten(1).T).double()).float()
        amounts = covariance @ (weighted @ measured.flatten())
        moves += (amounts[1:] / amounts[0]).nan_to_num(0, 0, 0)
    clear = moves.abs() > _CLEAR_SIGMAS * covariance.diagonal()[1:].sqrt()
    found = [round(move / step) * step for move, step in zip((moves * clear).tolist(), _STEPS, strict=True)]
    return found, torch.tensordot(amounts, terms, 1)


def _unexplained(difference: Tensor, weight: Tensor) -> float:
    """Beyond what the noise accounts for, with room to spare."""
    total, weights = functional.avg_pool2d(
        torch.stack([difference * weight, weight]), _PATCH_BINS, divisor_override=1
    )
    used = weights > 0
    variances = 1 / weights[used]
    excess = ((total[used] * variances) ** 2 - 1.2 * variances).mean()
    return math.sqrt(max(float(excess - 5 * variances.norm() * math.sqrt(2) / len(variances)), 0))


def _speck_on_camera(residual: Tensor) -> float:
    shadows = three_tap_blur(three_tap_blur(residual, (0.3, 0.3)), (0.3, 0.3))[None]
    shadows = shadows - functional.avg_pool2d(shadows, 15, 1, 7, count_include_pad=False)
    return float(-shadows.min() / shadows.std().clamp_min(1e-20))


def _speck_in_beam(problem: Problem, weighted_residual: Tensor) -> float:
    """A matched filter: the change of the light is focused into plane after plane, where a speck is dark."""
    geometry = problem.geometry
    optics = _whole_beam(geometry, problem.optics.binning, problem.device)
    change = optics.adjoint((problem.optics.beam_field * weighted_residual)[None])[0]
    area_px2 = geometry.fresnel_area_px2
    radius_px = max(abs(area_px2) / len(change), 1)  # the smallest speck that the sensor resolves
    blocks = max(round(len(change) / max(0.8 * radius_px, 1) / _BLOCK_PX), 1)
    side = min(blocks * _BLOCK_PX, len(change))
    band = torch.fft.fftfreq(side, 1 / side, device=change.device).round().long()
    spectrum = torch.fft.fft2(change)[band[:, None], band]
    cycles2 = (band / len(change)) ** 2
    planes = min(math.ceil(abs(area_px2) * np.ptp(_PLANES) / (4 * radius_px**2)) + 1, _MOST_PLANES)
    used = side - side % blocks
    deepest = 0.0
    for place in np.linspace(*_PLANES, planes).tolist():
        focus = torch.exp(-math.pi * cycles2 * (math.pi * radius_px**2 + 1j * area_px2 * place))
        plane = torch.fft.ifft2(spectrum * torch.outer(focus, focus))
        tiles = plane[:used, :used].reshape(blocks, used // blocks, blocks, -1)
        # A speck in focus lies in the real part alone, so the other tells the noise.
        sigmas = functional.max_pool2d(tiles.imag.abs().mean((1, 3))[None], 3, 1, 1) * math.sqrt(math.pi / 2)
        deepest = max(deepest, float((-tiles.real.amin((1, 3)) / sigmas.clamp_min(1e-20)).max()))
    return deepest


@lru_cache(maxsize=1)
def _whole_beam(geometry: Geometry, binning: int, device: torch.device) -> Optics:
    """For as much of the beam as the sensor sees."""
    side = max(round(min(geometry.camera_shape) * geometry.camera_pitch_m / geometry.object_pitch_m), 2)
    whole = replace(geometry, object_shape=(side, side), transpose=False, flip_rows=False, flip_columns=False)
    return Optics(replace(whole, rotation_deg=0.0), binning, device)
