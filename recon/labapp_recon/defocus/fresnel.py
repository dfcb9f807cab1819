"""Fresnel propagation from one grid to another, as a linear operator with its adjoint.

The spectrum, cut at the source grid's Nyquist frequency, is multiplied by exp(-i pi lambda z nu^2). That
is separable, and the operator applies the 1-D impulse response as a linear (not circular) convolution, so
light that leaves the sensor never wraps back in.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage
from torch import Tensor

from labapp_recon.defocus.products import SeparableProduct
from labapp_recon.geometry import Geometry

_OVERSAMPLING = 8
_RINGING_PX = 64  # the cut at Nyquist rings a little past the geometric reach
_RANK_TOLERANCE = 1e-3  # of the largest singular value


def impulse_response(offsets_px: NDArray[np.float64], geometry: Geometry) -> NDArray[np.complex128]:
    """The field, along one axis, at these offsets (in source pixels) from one source pixel of value 1."""
    area_px2 = geometry.fresnel_area_px2
    # Frequencies that travel well past the last offset are faded out: they would only wrap.
    kept_travel_px = float(np.abs(offsets_px).max()) + 6 * math.sqrt(abs(area_px2)) + _RINGING_PX
    period_px = fft.next_fast_len(math.ceil(16 * kept_travel_px))
    frequency = fft.fftfreq(period_px * _OVERSAMPLING, 1 / _OVERSAMPLING)
    passed = np.clip((0.5 - np.abs(frequency)) * period_px + 0.5, 0, 1)
    frequency = frequency[passed > 0]
    band = passed > 0
    fade = np.cos(np.pi / 2 * np.clip(np.abs(area_px2 * frequency) / kept_travel_px - 1, 0, 1)) ** 2
    spectrum = np.zeros(band.shape, np.complex128)
    spectrum[band] = passed[band] * fade * np.exp(-1j * np.pi * area_px2 * frequency**2)
    if geometry.square_pixels:
        spectrum[band] *= np.sinc(frequency)
    samples = fft.fftshift(fft.ifft(spectrum)) * _OVERSAMPLING
    positions = offsets_px.reshape(1, -1) * _OVERSAMPLING + len(samples) // 2
    response: NDArray[np.complex128] = ndimage.map_coordinates(samples, positions, order=3)
    return response.reshape(offsets_px.shape)


def centred(count: int) -> NDArray[np.float64]:
    return np.arange(count, dtype=np.float64) - (count - 1) / 2


def axis_matrix(geometry: Geometry, axis: int, source_count: int, binning: int) -> Tensor:
    """(camera samples, source samples). A binned sample is the mean field of its pixels."""
    camera_px = centred(geometry.camera_shape[axis]) - geometry.shift_px[axis]
    camera_px *= geometry.camera_pitch_m / geometry.object_pitch_m
    matrix = impulse_response(camera_px[:, None] - centred(source_count), geometry)
    if light := geometry.light:
        # Blurring the field blurs its interference with the beam alike, which is most of a frame's detail.
        taps = [light.blur_px2 / 2, 1 - light.blur_px2, light.blur_px2 / 2]
        matrix = ndimage.convolve1d(matrix, taps, axis=0, mode="nearest")
    bins = len(matrix) // binning
    return torch.from_numpy(matrix[: bins * binning].reshape(bins, binning, -1).mean(1)).to(torch.complex64)


def _factorised(matrix: Tensor) -> list[Tensor]:
    """The matrix, or two thin factors when most of the source's detail misses the sensor."""
    rows, columns = matrix.shape
    power, modes = torch.linalg.eigh((matrix.mH @ matrix).to(torch.complex128))
    modes = modes[:, power > _RANK_TOLERANCE**2 * power[-1]].to(matrix.dtype)
    if modes.shape[1] * (rows + columns) > 0.9 * rows * columns:
        return [matrix]
    return [modes.mH, matrix @ modes]


class MatrixPropagator:
    """rows @ source @ columns^T, for any change of pitch and any shift."""

    def __init__(
        self, geometry: Geometry, shape: tuple[int, int], binning: int, device: torch.device
    ) -> None:
        rows, columns = (_factorised(axis_matrix(geometry, axis, shape[axis], binning)) for axis in (0, 1))
        self._forward = SeparableProduct(rows, [factor.T for factor in columns], device)
        self._adjoint = SeparableProduct(
            [factor.mH for factor in reversed(rows)], [factor.conj() for factor in reversed(columns)], device
        )

    def forward(self, source: Tensor) -> Tensor:
        return self._forward(source)

    def adjoint(self, field: Tensor) -> Tensor:
        return self._adjoint(field)
