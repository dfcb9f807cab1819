"""Deep Ptych's optimiser as published: Adam from a random start, with a full FFT for every aperture."""

import numpy as np
import torch
from torch import Tensor

from labapp_recon.ptychography.generators.generator import Generator
from labapp_recon.ptychography.scan.forward import Floats
from labapp_recon.ptychography.scan.measurement import ScanMeasurement

STEPS = 2000
_VAE_RATE, _GAN_RATE, _IMAGE_RATE = 0.05, 0.01, 0.01
_LAMBDA, _VARIATION_WEIGHT = 0.016, 0.0025


def published_fit(
    measurement: ScanMeasurement, generator: Generator, plus: bool, smoothing: float, steps: int | None = None
) -> Floats:
    """With `plus`, x and z both move at each step; the paper gives no rate for x."""
    pupils = torch.from_numpy(measurement.scan.pupils())
    kept = torch.from_numpy(np.flatnonzero(measurement.mask))
    values = torch.from_numpy(measurement.values)
    blueprint = generator.card.blueprint

    def misfit(image: Tensor) -> Tensor:
        fields: Tensor = torch.fft.ifft2(pupils * torch.fft.fft2(image)[:, None])
        return (values - fields.flatten()[kept].abs()).square().sum()

    latents = torch.randn(1, blueprint.latents, generator=torch.Generator().manual_seed(0)).requires_grad_()
    image = generator.network(latents)[0].detach().contiguous().requires_grad_()
    rate = _VAE_RATE if blueprint.kind == "vae" else _GAN_RATE
    optimiser = torch.optim.Adam([{"params": [latents], "lr": rate}, {"params": [image], "lr": _IMAGE_RATE}])
    for _ in range(steps or STEPS):
        drawn = generator.network(latents)[0]
        if plus:
            variation = image.diff(dim=1).abs().sum() + image.diff(dim=2).abs().sum()
            cost = (
                misfit(image)
                + _LAMBDA * (image - drawn).square().sum()
                + smoothing * _VARIATION_WEIGHT * variation
            )
        else:
            cost = misfit(drawn)
        optimiser.zero_grad()
        cost.backward()
        optimiser.step()
        image.detach().clamp_(0, 1)
    return np.asarray((image if plus else generator.network(latents)[0]).detach().numpy())
