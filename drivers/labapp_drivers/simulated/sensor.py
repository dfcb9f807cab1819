"""From the light on the simulated sensor to counts."""

import math

import numpy as np

from labapp_drivers.protocols import Frame
from labapp_drivers.simulated.light_path import Image
from labapp_drivers.simulated.truth import CameraTruth

_RAY_ELECTRONS = (300, 3000)
_LONGEST_RAY_PX = 12


def read_out(
    photons: Image,
    camera: CameraTruth,
    setting: float,
    exposure_s: float,
    offset_counts: Image,
    rng: np.random.Generator,
) -> Frame:
    """`photons` is the mean number that each pixel detects."""
    noise = camera.noise(setting, exposure_s)
    smear = noise.smear_fraction * photons.mean(axis=0)
    electrons = rng.poisson(photons + (smear + noise.background_e)).astype(np.float32)
    if camera.rays_per_megapixel_s:
        _strike(electrons, camera.rays_per_megapixel_s * (exposure_s + camera.readout_s), rng)
    if spread := noise.excess_noise_squared - 1:
        electrons = rng.standard_gamma(electrons / spread, dtype=np.float32) * np.float32(spread)
    if any(camera.charge_spread):
        electrons = _spread(_spread(electrons.T, camera.charge_spread[1]).T, camera.charge_spread[0])
    counts = rng.standard_normal(photons.shape, dtype=np.float32)
    counts *= noise.read_noise_e / noise.electrons_per_count
    counts += electrons * np.float32(noise.counts_per_photon)
    return np.asarray(np.rint(counts + offset_counts).clip(0, noise.saturation_counts), np.uint16)


def _spread(charge: Image, share: float) -> Image:
    """Each row gives this share to either neighbour. That smooths the shot noise too."""
    flow = np.diff(charge, axis=0) * np.float32(share)
    charge[:-1] += flow
    charge[1:] -= flow
    return charge


def _strike(electrons: Image, rays_per_megapixel: float, rng: np.random.Generator) -> None:
    for _ in range(rng.poisson(rays_per_megapixel * electrons.size / 1e6)):
        along = np.arange(rng.integers(1, _LONGEST_RAY_PX + 1))
        angle = rng.uniform(0, math.pi)
        rows, columns = (
            np.rint(rng.uniform(0, side) + along * slope).astype(np.intp).clip(0, side - 1)
            for side, slope in zip(electrons.shape, (math.sin(angle), math.cos(angle)), strict=True)
        )
        electrons[rows, columns] += rng.uniform(*_RAY_ELECTRONS) / len(along)
