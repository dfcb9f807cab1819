"""From frames as measured to intensities in units of the bare beam, with the camera's defects marked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import signal
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.errors import LabError
from labapp_recon.hologram.defects import Mask, clipped_pixels, mosaic_gains, pixel_sigma, stuck_pixels
from labapp_recon.hologram.illumination import Outline, beam_outline, smooth_illumination
from labapp_recon.hologram.images import binned, blurred, squared_frequency
from labapp_recon.hologram.propagation import Propagator
from labapp_recon.measurement import Image
from labapp_recon.noise.conditions import Conditions

_DIMMEST = 0.02  # of a background's mean; dividing by less would only magnify noise
MOST_RIM = 0.7  # beyond it, the frame shows openings in a dark ground, and not a specimen in a beam
_SMALL_PX = 200
_NEGLIGIBLE = 0.003  # of the fringes' power


@dataclass(frozen=True, eq=False)
class CleanFrames:
    """frames = offset + bare x intensity"""

    intensity: Tensor  # (planes, rows, columns); 1 in the bare beam
    valid: Tensor  # 0 where a pixel tells nothing, otherwise 1
    clipped: Tensor | None  # where the true intensity is at least the measured one
    weight: Tensor  # the light that each pixel gets, against a typical one
    beam: Tensor  # (rows, columns): the beam's amplitude, 1 where there is light and 0 where there is none
    inside: Tensor  # 1 well within the beam, otherwise 0
    lit: Tensor  # False where no light falls
    noise: float  # one sigma of a pixel's intensity
    offset_known: bool
    offset: Tensor
    bare: Tensor

    def counted(self, plane: int, excess: Tensor) -> Tensor:
        """1 for the pixels that count against a model that is brighter than this plane by `excess`."""
        if self.clipped is None:
            return self.valid[plane]
        return self.valid[plane].masked_fill(self.clipped[plane] & (excess > 0), 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.beam.shape)

    @property
    def seen(self) -> Tensor:
        """The pixels that show the specimen in full light."""
        return self.inside * self.valid.amax(0) > 0

    @property
    def rim_share(self) -> float:
        """How much of the lit area lies on the beam's edge."""
        return 1 - float(self.inside.sum() / self.beam.sum())

    @property
    def divided_out(self) -> Tensor:
        """Where the background frame had no light."""
        return ~self.lit & (self.beam > 0)

    @cached_property
    def contrast(self) -> float:
        """The fringes' RMS where there are fringes, without the noise."""
        lit = binned(self.inside[None], 8)[0] > 0.5
        swing = (self.intensity - 1).clamp_max_(1 + 3 * self.noise)  # a focus must not count for everything
        power = binned(swing.square_().mul_(self.weight), 8).mean(0)[lit] - self.noise**2
        typical = float(power.square().mean() / power.abs().mean().clamp_min(1e-12)) if lit.any() else 0.0
        return min(max(math.sqrt(typical), 0.01), 0.6)

    def lossless_binning(self, propagator: Propagator, spared: float = _NEGLIGIBLE) -> int:
        """The largest power of 2 that loses no fringes that stand above the noise. Small frames keep 1."""
        frequency, power = self._spectrum
        nearest_px = min(abs(distance) for distance in propagator.distances_px) or 1e-9
        highest = min(propagator.cutoff, max(self.shape) / (propagator.wavelength_px * nearest_px))
        binning = 1
        while min(self.shape) >= _SMALL_PX * binning and propagator.fresnel_px >= 8 * binning:
            lost = power[(frequency > 0.25 / binning) & (frequency < min(0.35 / binning, highest))]
            if lost.numel() and lost.mean() > self.noise**2 / 2 and lost.sum() > spared * power.sum():
                break
            binning *= 2
        return binning

    @cached_property
    def _spectrum(self) -> tuple[Tensor, Tensor]:
        """Frequencies, and the power above the noise at each."""
        down, across = (torch.from_numpy(signal.windows.tukey(side, 0.2)).float() for side in self.shape)
        window = torch.outer(down, across)
        if not self.inside.all():
            window *= (2 * blurred(self.inside[None], min(self.shape) / 60)[0] - 1).clamp_(0, 1)
        spectrum = torch.fft.rfft2((self.intensity - 1) * self.weight.sqrt() * window, norm="ortho")
        power = squared_modulus(spectrum).mean(0) / window.square().mean().clamp_min(1e-9)
        return squared_frequency(self.shape).sqrt_(), power - self.noise**2

    def busiest(self, side: int) -> CleanFrames:
        """The part with the most fringes, of at most `side` pixels each way."""
        if max(self.shape) <= side:
            return self
        size = [min(side, each) for each in self.shape]
        activity = binned((self.intensity[:1] - 1).abs() * self.inside, 8)
        sums = functional.avg_pool2d(activity, [each // 8 for each in size], stride=1)[0]
        top, left = divmod(int(sums.argmax()), sums.shape[1])
        window = (..., slice(8 * top, 8 * top + size[0]), slice(8 * left, 8 * left + size[1]))
        return replace(
            self,
            intensity=self.intensity[window],
            valid=self.valid[window],
            clipped=None if self.clipped is None else self.clipped[window],
            weight=self.weight[window],
            beam=self.beam[window],
            inside=self.inside[window],
        )

    def binned(self, binning: int) -> CleanFrames:
        if binning == 1:
            return self
        weight = binned(self.weight * self.valid, binning)
        return replace(
            self,
            intensity=1 + binned((self.intensity - 1) * self.weight * self.valid, binning) / (weight + 1e-9),
            valid=(binned(self.valid, binning) > 0.5).float(),
            clipped=None if self.clipped is None else binned(self.clipped.float(), binning) > 0.2,
            weight=weight,
            beam=binned(self.beam[None], binning)[0],
            inside=binned(self.inside[None], binning)[0].floor(),
            noise=self.noise / binning,
        )


def clean(frames: NDArray[Any], conditions: Sequence[Conditions], propagator: Propagator) -> CleanFrames:
    """Of (planes, rows, columns). Each plane gets its own level and illumination, so the lamp may drift."""
    planes = [_Plane(frame, each) for frame, each in zip(frames, conditions, strict=True)]
    # A background frame has divided its own aperture out; any other is part of the specimen.
    aperture = None if conditions[0].flat is None else beam_outline(conditions[0].flat, propagator.fresnel_px)
    offset_known = all(each.noise is not None or np.any(each.offset_counts) for each in conditions)
    for plane in planes:
        if aperture:
            plane.confine_to(aperture, offset_known)
        plane.flatten()
    outline = beam_outline(np.mean([plane.image for plane in planes], 0, np.float32), propagator.fresnel_px)
    everywhere = np.ones(frames.shape[1:], bool)
    lit, inside = (outline.lit, outline.inside) if outline else (everywhere, everywhere)
    for plane in planes:
        if outline and not offset_known:
            plane.subtract(outline.floor(plane.image))
        plane.normalise(inside & aperture.inside if aperture else inside)

    def stacked(name: str) -> Tensor:
        return torch.from_numpy(np.stack([getattr(plane, name) for plane in planes]))

    clipped = stacked("clipped")
    return CleanFrames(
        intensity=stacked("image"),
        valid=stacked("valid").float(),
        clipped=clipped if clipped.any() else None,
        weight=stacked("weight"),
        beam=torch.from_numpy(lit).float(),
        inside=torch.from_numpy(inside).float(),
        lit=torch.from_numpy(lit & aperture.lit if aperture else lit),
        noise=max(float(np.mean([plane.noise for plane in planes])), 1e-3),
        offset_known=offset_known or bool(outline or aperture),
        offset=stacked("offset"),
        bare=stacked("bare"),
    )


class _Plane:
    """One frame on its way to being clean. After each step, frame = offset + bare x image."""

    def __init__(self, frame: NDArray[Any], conditions: Conditions) -> None:
        self.frame = frame
        self.conditions = conditions
        self.offset = np.full(frame.shape, conditions.offset_counts, np.float32)
        self.bare = np.full(frame.shape, 1 if conditions.flat is None else conditions.flat, np.float32)
        self.valid = np.isfinite(frame) & np.isfinite(self.offset) & (self.bare > _DIMMEST)
        if conditions.bad_pixels is not None:
            self.valid &= ~conditions.bad_pixels

    def confine_to(self, aperture: Outline, offset_known: bool) -> None:
        if not offset_known:
            self.offset += aperture.floor(self.frame)
            self.bare -= aperture.floor(self.bare)
        self.valid &= aperture.lit

    def flatten(self) -> None:
        self.valid &= self.bare > _DIMMEST
        self.bare[~self.valid] = np.nan_to_num(self.bare[~self.valid]).clip(_DIMMEST)
        self.image = np.asarray((self.frame - self.offset) / self.bare, np.float32)
        if not (self.valid.mean() > _DIMMEST and self.image[self.valid].mean() > 0):
            raise LabError("The frame holds no light: it is no brighter than the dark level.")
        self.image[~self.valid] = self.image[self.valid].mean()
        self._divide(mosaic_gains(self.image))
        self.valid &= ~stuck_pixels(self.image, pixel_sigma(self.image, self.valid))
        self.image[~self.valid] = np.median(self.image[self.valid])
        self.clipped = clipped_pixels(self.frame, self.conditions, self.valid)

    def subtract(self, floor: float) -> None:
        self.image -= floor
        self.offset += floor * self.bare

    def normalise(self, inside: Mask) -> None:
        self._divide(smooth_illumination(self.image, inside))
        self.image[~self.valid] = 1
        self.weight = np.minimum(self.bare / self.bare[inside].mean(), 2)
        self.noise = pixel_sigma((self.image - 1) * np.sqrt(self.weight), inside & self.valid)

    def _divide(self, gains: Image) -> None:
        self.image /= gains
        self.bare *= gains
