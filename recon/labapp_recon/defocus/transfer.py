"""How strongly a bench records each spatial frequency, and each part, of an object's phase."""

import math
from functools import lru_cache

import torch
from scipy import fft
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.optics import Optics, squared_modulus

_PROBED_PX, _LEAST_PROBES, _MOST_PROBES = 2**18, 4, 16  # a small object needs more probes
_PADDING = 1.2  # keeps a filter from wrapping one edge of the object onto the other
_LOCAL_PATCHES, _SPECTRAL_PATCHES = 8, 32  # each way, over which the probes are averaged
_DARK_FIELD, _NOISE_FLOOR = 0.03, 0.1  # of the beam's mean intensity


class Transfer:
    """The likelihood's curvature over `Problem.phase_information`: envelope + ripple, for a weak object.

    The envelope is measured by sending noise back through the optics, so it knows of the sensor's size, the
    beam and every blur. The twin image multiplies it by 1 - cos(2 pi lambda z nu^2) while it overlaps the
    object. A strong object washes that out, apart from the null at the lowest frequencies.
    """

    def __init__(self, optics: Optics) -> None:
        geometry = optics.geometry
        rows, columns = geometry.object_shape
        self.padded_shape = [
            2 * fft.next_fast_len(math.ceil(side * _PADDING / 2), real=True) for side in (rows, columns)
        ]
        returned = _returned_noise(optics)
        self.local = _smoothed(squared_modulus(returned).mean(0), (rows, columns), _LOCAL_PATCHES)
        power = squared_modulus(torch.fft.fft2(returned, norm="ortho")).mean(0)
        power = torch.fft.ifftshift(
            _smoothed(torch.fft.fftshift(power), self.padded_shape, _SPECTRAL_PATCHES)
        )
        both_sidebands = (power + power.flip(0, 1).roll((1, 1), (0, 1))) / 2
        recorded = both_sidebands[:, : self.padded_shape[1] // 2 + 1]

        down = torch.fft.fftfreq(self.padded_shape[0], device=optics.device).abs()[:, None]
        across = torch.fft.rfftfreq(self.padded_shape[1], device=optics.device)
        self.frequency2 = down**2 + across**2  # in (cycles per pixel)^2
        area_px2 = abs(geometry.fresnel_area_px2)
        overlap = (1 - 2 * area_px2 * down / rows).relu() * (1 - 2 * area_px2 * across / columns).relu()
        overlap *= max(1 - 1.5 * math.sqrt(area_px2 / min(rows, columns) ** 2), 0)  # the edge shows any phase
        twin_rad = 2 * math.pi * area_px2 * self.frequency2
        self.envelope = recorded * (1 - overlap * twin_rad.clamp_max(math.pi / 2).cos())
        self.ripple = -recorded * overlap * twin_rad.clamp_min(math.pi / 2).cos()
        self.recorded_share = float(recorded.mean())

    def spectrum(self, images: Tensor) -> Tensor:
        return torch.fft.rfft2(images, s=self.padded_shape)  # type: ignore[no-any-return]

    def image(self, spectrum: Tensor) -> Tensor:
        rows, columns = self.local.shape
        return torch.fft.irfft2(spectrum, s=self.padded_shape)[..., :rows, :columns]  # type: ignore[no-any-return]


transfer_of = lru_cache(maxsize=16)(Transfer)


def _returned_noise(optics: Optics) -> Tensor:
    """Its variance is 1 where an object's light is all caught, beside a bright reference wave."""
    intensity = squared_modulus(optics.beam_field) + _DARK_FIELD
    seeded = torch.Generator().manual_seed(0)
    probes = min(max(_PROBED_PX // math.prod(optics.geometry.object_shape), _LEAST_PROBES), _MOST_PROBES)
    noise = torch.randn(probes, *intensity.shape, dtype=torch.complex64, generator=seeded).to(optics.device)
    returned = optics.gathered(optics.adjoint(noise * (intensity / (intensity + _NOISE_FLOOR)).sqrt()))
    bin_px = optics.geometry.camera_pitch_m * optics.binning / optics.geometry.object_pitch_m
    return returned * (bin_px / math.sqrt(optics.peak_illumination))


def _smoothed(image: Tensor, shape: tuple[int, int] | list[int], patches: int) -> Tensor:
    means = functional.adaptive_avg_pool2d(image[None, None], patches)
    return functional.interpolate(means, list(shape), mode="bilinear")[0, 0]
