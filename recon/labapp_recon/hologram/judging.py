"""Whether an estimate explains its frames."""

import math

import torch

from labapp_recon.hologram.cleaning import CleanFrames
from labapp_recon.hologram.propagation import Optics, binned, intensity_of, phasor
from labapp_recon.measurement import Estimate, Evidence


def gather_evidence(frames: CleanFrames, optics: Optics, estimate: Estimate) -> Evidence:
    phase = torch.zeros_like(frames.beam) if estimate.phase is None else torch.tensor(estimate.phase)
    amplitude = frames.beam if estimate.amplitude is None else torch.tensor(estimate.amplitude)
    model = intensity_of(optics.propagate(phasor(phase.float()) * amplitude.float()))
    for plane, shift in enumerate(estimate.details.get("plane_shifts_px", ())):
        model[plane] = model[plane].roll([round(float(each)) for each in shift], (0, 1))
    model *= frames.intensity.mean((1, 2), keepdim=True) / model.mean((1, 2), keepdim=True)
    measured = frames.intensity.clamp_min(0)
    residual = float(((model.sqrt() - measured.sqrt()).square() * frames.valid).sum() / measured.sum())
    error = binned((model - frames.intensity) * frames.valid, 2)
    noise = frames.noise**2 / 4
    unexplained = (float(error.var()) - noise) / max(float(binned(frames.intensity, 2).var()) - noise, noise)
    return {"misfit": unexplained / 0.4 if math.isfinite(unexplained) else math.inf, "residual": residual}
