"""The exact angular spectrum, on the camera's own grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from labapp_recon.geometry import Geometry
from labapp_recon.hologram.images import phasor
from labapp_recon.hologram.planes import Planes

_WIDEST_MARGIN_PX = 1024


@dataclass(frozen=True)
class Propagator:
    """A plane wave's optics with every length in pixels, so that frequencies are in cycles per pixel."""

    wavelength_px: float  # in the medium
    distances_px: tuple[float, ...]
    cutoff: float  # the highest frequency that passes

    @classmethod
    def of(cls, geometry: Geometry, planes: Planes) -> Propagator:
        """A point source that magnifies by M is a plane wave with distances and pixels M times smaller."""
        pixel_m = geometry.camera_pitch_m / planes.magnification
        aperture = min(planes.numerical_aperture or math.inf, geometry.medium_index)
        return cls(
            geometry.wavelength_m / geometry.medium_index / pixel_m,
            tuple(distance_m / geometry.camera_pitch_m for distance_m in planes.distances_m),
            aperture * pixel_m / geometry.wavelength_m,
        )

    def binned(self, binning: int) -> Propagator:
        distances_px = tuple(distance / binning for distance in self.distances_px)
        return Propagator(self.wavelength_px / binning, distances_px, self.cutoff * binning)

    def at(self, *distances_px: float) -> Propagator:
        return replace(self, distances_px=distances_px)

    @property
    def fresnel_px(self) -> float:
        """sqrt(wavelength x distance) of the farthest plane: the width of an edge's first fringe."""
        return math.sqrt(self.wavelength_px * max(map(abs, self.distances_px)))

    @property
    def reach_px(self) -> float:
        """How far sideways the finest detail travels."""
        sine = min(self.wavelength_px * min(self.cutoff, 0.5), 0.99)
        return max(map(abs, self.distances_px)) * math.tan(math.asin(sine))

    def padded_shape(self, shape: Sequence[int], most: float = 1.0) -> tuple[int, int]:
        """With room for the light that leaves a frame of `shape`, up to `most` times its side."""
        margins = (min(self.reach_px, most * min(side, _WIDEST_MARGIN_PX)) for side in shape)
        rows, columns = (
            next_fast_len(side + math.ceil(margin) + 4, real=True)
            for side, margin in zip(shape, margins, strict=True)
        )
        return rows, columns

    def transfer(self, shape: Sequence[int]) -> Tensor:
        """(planes, *shape): exp(2 pi i z (sqrt(1 / wavelength^2 - f^2) - 1 / wavelength)), in FFT order.

        Evanescent waves are cut, and light that would come round the periodic grid fades out.
        """
        down = torch.fft.rfftfreq(shape[0], dtype=torch.float64)[:, None]
        across = torch.fft.rfftfreq(shape[1], dtype=torch.float64)
        squared = down**2 + across**2
        axial = (self.wavelength_px**-2 - squared).clamp_min_(1e-12).sqrt_()
        lag = squared / (axial + 1 / self.wavelength_px)
        travel = (torch.maximum(down / shape[0], across / shape[1]) / axial).float()
        passed = squared < self.cutoff**2
        kernels = []
        for distance in self.distances_px:
            modulus = ((0.7 - abs(distance) * travel) / 0.2).clamp_(0, 1) * passed
            kernels.append(phasor((-distance * lag).frac_().float() * math.tau) * modulus)
        # One quadrant holds every value.
        rows, columns = (torch.arange(side).minimum(torch.arange(side, 0, -1)) for side in shape)
        return torch.stack(kernels).index_select(2, columns).index_select(1, rows)

    def propagate(self, field: Tensor) -> Tensor:
        """(rows, columns) to (planes, rows, columns). Beyond its edges, the field is that of its rim."""
        rows, columns = field.shape
        shape = self.padded_shape(field.shape)
        rim = torch.cat([field[0], field[-1], field[:, 0], field[:, -1]]).mean()
        spectrum = torch.fft.fft2(field - rim, s=shape)
        fields: Tensor = torch.fft.ifft2(spectrum * _last_transfer(self, shape).to(field.device))
        return fields[:, :rows, :columns] + rim


_last_transfer = lru_cache(maxsize=1)(Propagator.transfer)
