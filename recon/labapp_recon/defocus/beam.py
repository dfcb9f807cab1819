"""The beam with nothing in it, in the object's plane and in the camera's."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.fresnel import axis_matrix, centred
from labapp_recon.geometry import Geometry
from labapp_recon.pixel_map import MAX_SIDE_PX


def ideal_amplitude(geometry: Geometry, shape: tuple[int, int]) -> Tensor:
    """On the object's grid, with a peak of 1."""
    beam = geometry.beam
    if beam is None:
        return torch.ones(shape)
    pitch_m = geometry.object_pitch_m
    rows, columns = (
        torch.from_numpy(centred(shape[axis]) - beam.centre_m[axis] / pitch_m) for axis in (0, 1)
    )
    radius_px = torch.hypot(rows[:, None], columns).float()
    amplitude = (beam.diameter_m / pitch_m / 2 + 0.5 - radius_px).clamp(0, 1)
    if beam.waist_m is not None:
        amplitude *= torch.exp(-((radius_px * pitch_m / beam.waist_m) ** 2))
    return amplitude


def illumination(geometry: Geometry, shape: tuple[int, int]) -> Tensor:
    """The field on the object's grid: real, unless the light has been measured."""
    ideal = ideal_amplitude(geometry, shape)
    if geometry.light is None:
        return ideal
    return ideal + about_centre(torch.from_numpy(geometry.light.deviation()), shape)


def about_centre(image: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Cut to this shape, or filled up with zeros."""
    rows, columns = (wanted - side for wanted, side in zip(shape, image.shape[-2:], strict=True))
    if not (rows or columns):
        return image
    return functional.pad(image, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])


def bare_field(geometry: Geometry, object_shape: tuple[int, int], binning: int) -> Tensor:
    """The whole beam, sampled on the object's grid carried on outwards, and propagated like the object."""
    beam = geometry.beam
    light = geometry.light
    if beam is None and light is None:
        return torch.ones([side // binning for side in geometry.camera_shape], dtype=torch.complex64)
    sides = []
    for axis, side in enumerate(object_shape):
        reach_px = light.deviation_real.shape[axis] / 2 if light else 0
        if beam:
            reach_px = max(
                reach_px, (beam.diameter_m / 2 + abs(beam.centre_m[axis])) / geometry.object_pitch_m
            )
        sides.append(min(2 * math.ceil(reach_px + 1), MAX_SIDE_PX) + side % 2)
    rows, columns = sides
    endless = float(beam is None)  # a plane wave goes on unchanged
    source = (illumination(geometry, (rows, columns)) - endless).to(torch.complex64)
    return (
        endless
        + axis_matrix(geometry, 0, rows, binning) @ source @ axis_matrix(geometry, 1, columns, binning).T
    )
