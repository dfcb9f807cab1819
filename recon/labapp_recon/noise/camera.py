"""The EM-CCD's noise at one setting: Poisson electrons, a gamma-distributed register, Gaussian read noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NEVER_SATURATES = 1e30  # infinity, as JSON can hold it


@dataclass(frozen=True)
class CameraNoise:
    em_gain: float  # the true gain, not the setting
    read_noise_e: float  # after the register
    electrons_per_count: float = 1.0
    background_e: float = 0.0  # per pixel and frame: clock-induced charge, dark current, room light
    excess_noise_squared: float = 1.0  # F^2: 1 without gain, 2 for the gamma register
    smear_fraction: float = 0.0  # each pixel also holds this much of its column's mean light
    saturation_counts: float = 65535.0

    @property
    def counts_per_photon(self) -> float:
        return self.em_gain / self.electrons_per_count


def standard_noise(photons: float) -> CameraNoise:
    """The standard bench's camera, at the gain that it uses for this light level."""
    gain = min(54.0, max(1.0, float(np.floor(540 / photons))))
    return CameraNoise(
        em_gain=gain,
        read_noise_e=17.5,
        background_e=0.01,
        excess_noise_squared=2.0 if gain > 1 else 1.0,
        saturation_counts=2**14 - 1,
    )


def simulate_charge(
    photons: NDArray[np.float32], noise: CameraNoise, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Counts before offset and digitising, given the mean number of detected photons in each pixel."""
    smear = noise.smear_fraction * photons.mean(axis=-2, keepdims=True)
    electrons = rng.poisson(photons + (smear + noise.background_e)).astype(np.float32)
    spread = noise.excess_noise_squared - 1
    if spread > 0:
        electrons = rng.standard_gamma(electrons / spread, dtype=np.float32) * np.float32(spread)
    counts = rng.standard_normal(photons.shape, dtype=np.float32)
    counts *= noise.read_noise_e / noise.electrons_per_count
    counts += electrons * np.float32(noise.counts_per_photon)
    return counts
