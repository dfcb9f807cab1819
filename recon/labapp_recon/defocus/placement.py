"""Lays the object onto the camera's axes: transposition, flips and a small rotation. All are unitary."""

import math

import torch
from scipy import fft
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.fresnel import centred
from labapp_recon.geometry import Geometry


class Placement:
    """A rotation is three Fourier shears on a padded grid, so that propagation stays separable."""

    def __init__(self, geometry: Geometry, device: torch.device) -> None:
        self._transpose = geometry.transpose
        self._flips = [axis for axis, flip in ((-2, geometry.flip_rows), (-1, geometry.flip_columns)) if flip]
        rows, columns = geometry.object_shape[::-1] if geometry.transpose else geometry.object_shape
        angle = math.radians(geometry.rotation_deg)
        self._margins = [_margin(side, max(rows, columns), angle) for side in (rows, columns)]
        self.shape = (rows + 2 * self._margins[0], columns + 2 * self._margins[1])
        self._shears: list[tuple[int, Tensor]] = []
        if angle:
            along_columns = (-1, _shear(*self.shape, math.tan(angle / 2)).to(device))
            along_rows = (-2, _shear(*self.shape[::-1], -math.sin(angle)).T.contiguous().to(device))
            self._shears = [along_columns, along_rows, along_columns]

    def forward(self, array: Tensor) -> Tensor:
        array = array.mT if self._transpose else array
        array = array.flip(self._flips) if self._flips else array
        if self._shears:
            array = functional.pad(array, [self._margins[1]] * 2 + [self._margins[0]] * 2)
        for axis, ramp in self._shears:
            array = torch.fft.ifft(torch.fft.fft(array, dim=axis) * ramp, dim=axis)
        return array

    def adjoint(self, array: Tensor) -> Tensor:
        for axis, ramp in self._shears:
            array = torch.fft.ifft(torch.fft.fft(array, dim=axis) * ramp.conj(), dim=axis)
        rows, columns = self._margins
        array = array[..., rows : self.shape[0] - rows, columns : self.shape[1] - columns]
        array = array.flip(self._flips) if self._flips else array
        return array.mT if self._transpose else array


def _margin(side: int, longest_side: int, angle_rad: float) -> int:
    if not angle_rad:
        return 0
    needed = math.ceil(longest_side * abs(angle_rad) * 0.6) + 6
    return min(
        range(needed, needed + 16),
        key=lambda margin: fft.next_fast_len(side + 2 * margin) - side - 2 * margin,
    )


def _shear(lines: int, length: int, slope: float) -> Tensor:
    """The spectral ramp that slides each line by slope x its distance from the centre."""
    cycles = torch.outer(torch.from_numpy(centred(lines) * slope), torch.fft.fftfreq(length).double())
    return torch.exp(-2j * torch.pi * cycles).to(torch.complex64)
