"""Gerchberg-Saxton, and its first iterate, the approximant."""

import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.hologram.images import extended
from labapp_recon.hologram.measurement import HologramMeasurement
from labapp_recon.measurement import Estimate

_ITERATIONS = 100
_FILLED = 0.1  # where less of the amplitude than this is absorbed, the phase is not trusted in full


def approximant(measurement: HologramMeasurement, absorbing: bool = False) -> Estimate:
    """The measured modulus, with the bare beam's phase, sent back to the specimen."""
    return gerchberg_saxton(measurement, 1, absorbing)


def gerchberg_saxton(
    measurement: HologramMeasurement, iterations: int | None = None, absorbing: bool = False
) -> Estimate:
    """Alternates between the measured moduli and a transmittance of modulus 1, or of at most 1."""
    frames = measurement.cleaned
    rows, columns = measurement.shape
    grid = measurement.propagator.padded_shape(measurement.shape, 0.5)
    transfer = measurement.propagator.transfer(grid)
    modulus = frames.intensity.clamp_min(0).sqrt_()
    beam = extended(frames.beam, grid)
    transmittance = beam.to(torch.complex64)
    for iteration in range(iterations or _ITERATIONS):
        if iteration:
            transmittance = beam * (_absorbing(transmittance) if absorbing else transmittance.sgn())
        field = torch.fft.ifft2(torch.fft.fft2(transmittance) * transfer)[:, :rows, :columns]
        correction = torch.fft.fft2((modulus * field.sgn() - field) * frames.valid, s=grid)
        transmittance += torch.fft.ifft2((correction * transfer.conj()).mean(0))
    transmittance = transmittance[:rows, :columns]
    amplitude = transmittance.abs().clamp_max(1).numpy() if absorbing else None
    return Estimate((transmittance.angle() * frames.lit).numpy(), amplitude)


def _absorbing(transmittance: Tensor) -> Tensor:
    """What hardly absorbs is taken for empty, which wears the twin image away."""
    amplitude = transmittance.abs()
    nearby = functional.avg_pool2d(amplitude[None], 5, 1, 2, count_include_pad=False)[0]
    filled = ((1 - nearby) / _FILLED).clamp(0, 1)
    return 1 + filled * (transmittance / amplitude.clamp_min(1) - 1)
