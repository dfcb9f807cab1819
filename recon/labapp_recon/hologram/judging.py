"""Whether an estimate can be trusted. One frame can be fitted at any distance, and so can noise, so
a small residual is only the first test."""

import math

import torch
from torch import Tensor

from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.hologram.cleaning import MOST_RIM, CleanFrames
from labapp_recon.hologram.focus import better_focus
from labapp_recon.hologram.images import binned, blurred, phasor
from labapp_recon.hologram.planes import Planes
from labapp_recon.hologram.propagation import Propagator
from labapp_recon.measurement import Estimate, Evidence

# The limits lie between sound and wrong pictures of synthetic scenes.
_MOST_UNEXPLAINED = 0.4
_MOST_NOISE = 1.0
_MOST_FOCUS_GAIN = 0.06
_MOST_DRIFT_PX = 32


def gather_evidence(frames: CleanFrames, propagator: Propagator, estimate: Estimate) -> Evidence:
    """`unexplained` and `noise` are shares of the fringes' power. The specimen is simpler by `focus_gain`,
    a logarithm, at `focus_ratio` times the stated distance."""
    phase = torch.zeros(frames.shape) if estimate.phase is None else torch.tensor(estimate.phase).float()
    amplitude = frames.beam if estimate.amplitude is None else torch.tensor(estimate.amplitude).float()
    model = squared_modulus(
        propagator.propagate(phasor(phase) * amplitude.masked_fill(frames.divided_out, 1))
    )
    if len(model) > 1:
        model = torch.stack([_aligned(*pair) for pair in zip(model, frames.intensity, strict=True)])
    if frames.clipped is not None:
        model = torch.where(frames.clipped, model.minimum(frames.intensity), model)
    measured = frames.intensity.clamp_min(0) * frames.valid
    model *= frames.valid
    model *= measured.sum((1, 2), keepdim=True) / model.sum((1, 2), keepdim=True)
    residual = float((model.sqrt() - measured.sqrt()).square_().sum() / measured.sum())

    binning = frames.lossless_binning(propagator)
    unexplained, noise = _shares(frames.binned(binning), propagator.binned(binning), binned(model, binning))
    focus_gain, focus_ratio = better_focus(frames, propagator) if len(model) == 1 else (0.0, 1.0)
    rim = frames.rim_share if len(model) == 1 else 0.0
    tests = (
        unexplained / _MOST_UNEXPLAINED,
        noise / _MOST_NOISE,
        focus_gain / _MOST_FOCUS_GAIN,
        rim / MOST_RIM,
    )
    return {
        "misfit": max(tests) if math.isfinite(sum(tests)) else math.inf,
        "residual": residual,
        "unexplained": unexplained,
        "noise": noise,
        "rim": rim,
        "focus_gain": focus_gain,
        "focus_ratio": focus_ratio,
    }


def doubts(evidence: Evidence, planes: Planes) -> list[str]:
    """A sentence for each test that failed."""
    if evidence["noise"] > _MOST_NOISE:
        return ["The fringes hardly stand above the noise, so the picture is not to be trusted."]
    found = []
    if evidence["rim"] > MOST_RIM:
        found.append("Too little light passes the specimen undisturbed for one frame. Add other distances.")
    if evidence["focus_gain"] > _MOST_FOCUS_GAIN:
        distance_m = planes.distance_of(
            abs(planes.distances_m[0]) * planes.magnification * evidence["focus_ratio"]
        )
        found.append(
            f"The frame is in better focus near {distance_m * 1e3:.3g} mm: check the optics' values."
        )
    if evidence["unexplained"] > _MOST_UNEXPLAINED:
        found.append(f"The picture leaves {min(evidence['unexplained'], 1):.0%} of the fringes unexplained.")
    return found


def _aligned(model: Tensor, measured: Tensor) -> Tensor:
    """Moved by the whole pixels that the stage drifted."""
    spectra = torch.fft.rfft2(torch.stack([model - model.mean(), measured - measured.mean()]))
    match = torch.fft.irfft2(spectra[1] * spectra[0].conj(), s=model.shape)
    reach = min(_MOST_DRIFT_PX, min(model.shape) // 8)
    near = match.roll((reach, reach), (0, 1))[: 2 * reach + 1, : 2 * reach + 1]
    down, across = divmod(int(near.argmax()), 2 * reach + 1)
    return model.roll((down - reach, across - reach), (0, 1))


def _shares(frames: CleanFrames, propagator: Propagator, model: Tensor) -> tuple[float, float]:
    """Of the worst plane, what is unexplained; and of all, what is noise. Both are taken where there are
    fringes, between the pixel's scale and the illumination's."""
    counted = frames.valid * frames.inside
    broad_px = 2 * max(propagator.fresnel_px, 2)

    def fringes(images: Tensor) -> Tensor:
        level = blurred(images * counted, broad_px) / blurred(counted, broad_px).clamp_min(0.01)
        return blurred((images - level) * counted * frames.weight.sqrt(), 1.0)

    measured, modelled = fringes(frames.intensity), fringes(model)
    noise_power = frames.noise**2 / (4 * math.pi)  # what a blur of one pixel leaves
    # Things outside the frame cast fringes on its rim, and no estimate holds them.
    down, across = (
        (torch.arange(0.5, side).minimum(torch.arange(side, 0, -1)) / (2 * propagator.fresnel_px)).clamp_max(
            1
        )
        for side in frames.shape
    )
    weight = (
        blurred(measured**2, propagator.fresnel_px).clamp_min(0).sqrt_() * counted * torch.outer(down, across)
    )

    def mean(images: Tensor) -> Tensor:
        return (images * weight).sum((1, 2)) / weight.sum((1, 2)).clamp_min(1e-20)

    if not frames.offset_known:  # an offset lowers the contrast
        modelled *= (mean(measured * modelled) / mean(modelled**2).clamp_min(1e-20)).clamp(0.6, 1)[
            :, None, None
        ]
    power = mean(measured**2).clamp_min(noise_power)
    unexplained = (mean((measured - modelled) ** 2) - noise_power).clamp_min(0) / power
    return float(unexplained.max()), noise_power / max(float((power - noise_power).sum()), noise_power / 100)
