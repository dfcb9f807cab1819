"""The exact angular spectrum, on the camera's own grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from labapp_recon.geometry import Geometry
from labapp_recon.hologram.planes import Planes


@dataclass(frozen=True)
class Optics:
    """A plane wave's optics with every length in pixels, so that frequencies are in cycles per pixel."""

    wavelength_px: float  # in the medium
    distances_px: tuple[float, ...]
    cutoff: float  # the highest frequency that passes

    @classmethod
    def of(cls, geometry: Geometry, planes: Planes) -> "Optics":
        """A point source that magnifies by M is a plane wave with distances and pixels M times smaller."""
        pixel_m = geometry.camera_pitch_m / planes.magnification
        aperture = min(planes.numerical_aperture or math.inf, geometry.medium_index)
        return cls(
            geometry.wavelength_m / geometry.medium_index / pixel_m,
            tuple(distance_m / geometry.camera_pitch_m for distance_m in planes.distances_m),
            aperture * pixel_m / geometry.wavelength_m,
        )

    def binned(self, binning: int) -> "Optics":
        distances_px = tuple(distance / binning for distance in self.distances_px)
        return Optics(self.wavelength_px / binning, distances_px, self.cutoff * binning)

    def at(self, *distances_px: float) -> "Optics":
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
        rows, columns = (
            next_fast_len(side + math.ceil(min(self.reach_px, most * side)) + 4, real=True) for side in shape
        )
        return rows, columns

    def transfer(self, shape: Sequence[int]) -> Tensor:
        """(planes, *shape): exp(2 pi i z (sqrt(1 / wavelength^2 - f^2) - 1 / wavelength)), in FFT order.

        Evanescent waves are cut, and light that would come round the periodic grid fades out.
        """
        down = torch.fft.fftfreq(shape[0], dtype=torch.float64)[:, None]
        across = torch.fft.fftfreq(shape[1], dtype=torch.float64)
        squared = down**2 + across**2
        axial = (self.wavelength_px**-2 - squared).clamp_min_(1e-12).sqrt_()
        lag = squared / (axial + 1 / self.wavelength_px)
        travel = (torch.maximum(down.abs() / shape[0], across.abs() / shape[1]) / axial).float()
        passed = squared < self.cutoff**2
        kernels = []
        for distance in self.distances_px:
            modulus = ((0.7 - abs(distance) * travel) / 0.2).clamp_(0, 1) * passed
            kernels.append(phasor((-distance * lag).frac_().float() * math.tau) * modulus)
        return torch.stack(kernels)

    def propagate(self, field: Tensor) -> Tensor:
        """(rows, columns) to (planes, rows, columns). Beyond its edges, the field is that of its rim."""
        rows, columns = field.shape
        shape = self.padded_shape(field.shape)
        rim = torch.cat([field[0], field[-1], field[:, 0], field[:, -1]]).mean()
        spectrum = torch.fft.fft2(field - rim, s=shape)
        fields: Tensor = torch.fft.ifft2(spectrum * self.transfer(shape).to(field.device))
        return fields[:, :rows, :columns] + rim


def phasor(phase: Tensor) -> Tensor:
    return torch.complex(phase.cos(), phase.sin())


def intensity_of(field: Tensor) -> Tensor:
    return torch.addcmul(field.real.square(), field.imag, field.imag)


def squared_frequency(shape: Sequence[int]) -> Tensor:
    """On the grid of `rfft2`, in cycles per pixel."""
    squared: Tensor = torch.fft.fftfreq(shape[0])[:, None] ** 2 + torch.fft.rfftfreq(shape[1]) ** 2
    return squared


def gaussian_gains(shape: Sequence[int], sigma_px: float) -> Tensor:
    return torch.exp((-2 * (math.pi * sigma_px) ** 2 * squared_frequency(shape)).clamp_min(-30))


def filtered(images: Tensor, gains: Tensor) -> Tensor:
    result: Tensor = torch.fft.irfft2(torch.fft.rfft2(images).mul_(gains), s=images.shape[-2:])
    return result


def blurred(images: Tensor, sigma_px: float) -> Tensor:
    """By a Gaussian, of (planes, rows, columns) mirrored at their edges."""
    rows, columns = images.shape[-2:]
    margin = min(math.ceil(3 * sigma_px), rows - 1, columns - 1)
    wide = functional.pad(images, [margin] * 4, mode="reflect")
    smooth = filtered(wide, gaussian_gains(wide.shape[-2:], sigma_px))
    return smooth[:, margin : margin + rows, margin : margin + columns]


def binned(images: Tensor, binning: int) -> Tensor:
    """Means of blocks of (planes, rows, columns). The last blocks may be smaller."""
    return images if binning == 1 else functional.avg_pool2d(images, binning, ceil_mode=True)


def enlarged(images: Tensor, factor: int) -> Tensor:
    """The smooth inverse of `binned`."""
    return images if factor == 1 else functional.interpolate(images[None], None, factor, "bicubic")[0]


def unwrapped(phase: Tensor) -> Tensor:
    """Whole turns are added to follow the least-squares integral of the wrapped steps."""
    down, across = (wrapped(phase.roll(-1, axis) - phase) for axis in (0, 1))
    divergence = down - down.roll(1, 0) + across - across.roll(1, 1)
    rows = torch.fft.fftfreq(phase.shape[0])[:, None]
    columns = torch.fft.rfftfreq(phase.shape[1])
    gains = -0.25 / (torch.sin(math.pi * rows) ** 2 + torch.sin(math.pi * columns) ** 2)
    gains[0, 0] = 0
    smooth = filtered(divergence, gains)
    smooth += (phase - smooth).median()
    return smooth + wrapped(phase - smooth)


def wrapped(phase: Tensor) -> Tensor:
    return phase - math.tau * (phase / math.tau).round_()
