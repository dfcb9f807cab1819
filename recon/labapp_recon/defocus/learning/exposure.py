"""Frames for training and validation, drawn on the solver's binned grid with nothing recorded."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labapp_recon.defocus.problem import Observation, Problem, solver_optics
from labapp_recon.noise.camera import simulate_charge

_LEVEL_ERROR = 0.007  # of a calibration, as one sigma
_BEAM_ERRORS = (1e-4, 1e-3)  # the least and the most, RMS: how the beam has changed since its reference
_BEAM_KNOTS = 6


def light_error(problem: Problem, frames: int, rng: np.random.Generator) -> Tensor:
    """Relative, for each bin. A network that never met any would take it for a broad feature."""
    least, most = map(math.log, _BEAM_ERRORS)
    beam_errors = np.exp(rng.uniform(least, most, (frames, 1, 1, 1)))
    knots = beam_errors * rng.standard_normal((frames, 1, _BEAM_KNOTS, _BEAM_KNOTS))
    knots += rng.normal(0, _LEVEL_ERROR, (frames, 1, 1, 1))
    on_device = torch.from_numpy(knots).float().to(problem.device, non_blocking=True)
    return functional.interpolate(on_device, problem.optics.beam_field.shape, mode="bicubic")[:, 0]


def simulated_observation(
    problem: Problem, phase_rad: Tensor, rng: np.random.Generator, brightness: Tensor | float = 1.0
) -> Observation:
    """Each bin's noise is drawn once, as one large pixel's, which is four times quicker than a frame's."""
    binning = problem.optics.binning
    pixels = binning**2
    photons = problem.conditions.photons
    noise = problem.noise
    # A bin sums intensities, where the solver's optics average the field.
    pixel_intensity = solver_optics(problem.geometry, 1).intensity(problem.transmittance(phase_rad))
    true_intensity = functional.avg_pool2d(pixel_intensity, binning) * brightness

    def measure() -> Tensor:
        binned = replace(
            noise,
            read_noise_e=noise.read_noise_e * binning,
            background_e=noise.background_e * pixels,
            smear_fraction=0.0,
        )
        means = true_intensity.cpu().numpy() * np.float32(photons * pixels)
        counts = torch.from_numpy(simulate_charge(means, binned, rng)).to(problem.device)
        return (counts / (noise.counts_per_photon * pixels) - noise.background_e) / photons

    def count() -> Tensor:
        # The likelihood's own law has the statistic's mean and variance, and nearly its skew.
        likelihood = problem.likelihood
        mean, _ = likelihood.mean(true_intensity)
        quantum = likelihood.variance_slope / pixels
        seeded = torch.Generator(problem.device).manual_seed(int(rng.integers(2**62)))
        quanta = torch.poisson((mean + likelihood.variance_floor) / quantum, seeded)
        return quanta * quantum - likelihood.variance_floor

    return Observation(measure, count, float(pixels))
