"""From the light on the simulated sensor to counts."""

import math

import numpy as np

from labapp_drivers.protocols import Frame
from labapp_drivers.simulated import draws
from labapp_drivers.simulated.light_path import Image
from labapp_drivers.simulated.truth import CameraTruth

_RAY_ELECTRONS = (300, 3000)
_LONGEST_RAY_PX = 12
_BLOCK_PX = 24_000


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
    electrons = photons + (noise.smear_fraction * photons.mean(axis=0) + np.float32(noise.background_e))
    for block in _blocks(electrons):
        block[:] = draws.poisson(block, rng)
    if camera.rays_per_megapixel_s:
        _strike(electrons, camera.rays_per_megapixel_s * (exposure_s + camera.readout_s), rng)
    if excess := math.sqrt(noise.excess_noise_squared - 1):
        for block in _blocks(electrons):
            block += excess * (draws.gamma(block, rng) - block)
    if any(camera.charge_spread):
        _spread(electrons, *camera.charge_spread)
    counts = electrons
    for block in _blocks(counts):
        block *= noise.counts_per_photon
        block += draws.normal(len(block), rng) * np.float32(noise.read_noise_e / noise.electrons_per_count)
    counts += offset_counts + 0.5
    return np.asarray(counts.clip(0, noise.saturation_counts, out=counts), np.uint16)


def _blocks(image: Image) -> list[Image]:
    """Views of it, each small enough for the processor's cache."""
    return np.array_split(image.reshape(-1), math.ceil(image.size / _BLOCK_PX))


def _spread(charge: Image, down: float, across: float) -> None:
    """Each pixel gives these shares to either neighbour. That smooths the shot noise too."""
    line = charge.reshape(-1)
    width = charge.shape[1]
    for step, share in ((1, across), (width, down)):
        flow = line[step:] - line[:-step]
        flow *= share
        if step == 1:
            flow[width - 1 :: width] = 0  # a row's end does not touch the next row's start
        line[:-step] += flow
        line[step:] -= flow


def _strike(electrons: Image, rays_per_megapixel: float, rng: np.random.Generator) -> None:
    for _ in range(rng.poisson(rays_per_megapixel * electrons.size / 1e6)):
        along = np.arange(rng.integers(1, _LONGEST_RAY_PX + 1))
        angle = rng.uniform(0, math.pi)
        rows, columns = (
            np.rint(rng.uniform(0, side) + along * slope).astype(np.intp).clip(0, side - 1)
            for side, slope in zip(electrons.shape, (math.sin(angle), math.cos(angle)), strict=True)
        )
        electrons[rows, columns] += rng.uniform(*_RAY_ELECTRONS) // len(along)
