"""The EM-CCD's likelihood, in a form cheap enough to evaluate at every solver step.

A statistic s of each pixel has mean mu(I) and variance `variance_slope` x (mu + `variance_floor`), where I
is the intensity relative to the bare beam's mean. That is a scaled, shifted Poisson law, and it survives
binning. In bright light s is the photon estimate itself and mu = I. In faint light s is the expected
number of electrons given the counts, which wins back much of what the register's excess noise costs; its
mean then bends as mu = 2 I / (1 + sqrt(1 + bend x I)).
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, special
from torch import Tensor

from labapp_recon.noise.camera import CameraNoise

_STEPS_PER_PHOTON = 32
_TABLE_PHOTONS = np.arange(-4 * _STEPS_PER_PHOTON, 80 * _STEPS_PER_PHOTON) / _STEPS_PER_PHOTON
_ELECTRONS = np.arange(60)
_COUNTING_MAX_PHOTONS = 0.6  # above this, counting gains under 15 % and mu fits less well
_COUNTING_MAX_READ_NOISE_PHOTONS = 0.6
_COUNTING_MAX_SMEAR = 0.02
_LEAST_VARIANCE_FLOOR = 0.01  # keeps the model's own small errors in dark fringes from dominating


@dataclass(frozen=True, eq=False)
class Likelihood:
    variance_slope: float
    variance_floor: float
    bend: float = 0.0
    table: Tensor | None = None  # the statistic for each of _TABLE_PHOTONS

    def statistic(self, raw_photons: Tensor) -> Tensor:
        """From (counts - offset) / counts per photon."""
        assert self.table is not None
        position = raw_photons * _STEPS_PER_PHOTON + (0.5 - _TABLE_PHOTONS[0] * _STEPS_PER_PHOTON)
        index = position.clamp_(0, len(self.table) - 1).int().flatten()
        return self.table.to(index.device).index_select(0, index).view_as(raw_photons)

    def mean(self, intensity: Tensor) -> tuple[Tensor, Tensor | float]:
        """mu, and the reciprocal of its slope."""
        if not self.bend:
            return intensity, 1.0
        root = (intensity * self.bend).add_(1).sqrt_()
        return (intensity * 2).div_(root + 1), root

    def variance(self, mean: Tensor) -> Tensor:
        return (mean + self.variance_floor).mul_(self.variance_slope)

    def slope(self, intensity: Tensor, statistic: Tensor) -> Tensor:
        """d(-log likelihood) / d(intensity), for one camera pixel."""
        mean, root = self.mean(intensity)
        # Training does not follow the weight, which is steep in dark fringes and adds nothing on average.
        return (mean - statistic).div_(self.variance(mean).mul_(root).detach())

    def cost(self, intensity: Tensor, statistic: Tensor) -> Tensor:
        """-log likelihood for one camera pixel, less a constant that keeps float32 sums accurate."""
        mean, _ = self.mean(intensity)
        shifted = statistic + self.variance_floor
        ratio = (mean + self.variance_floor).div_(shifted.clamp_min(self.variance_floor))
        return (mean - statistic).addcmul_(shifted, ratio.log_(), value=-1).div_(self.variance_slope)

    @property
    def information(self) -> float:
        """Fisher information on the intensity from one camera pixel, at the beam's mean."""
        mean, root = self.mean(torch.ones(()))
        return float(1 / (self.variance(mean) * root**2))


def linear_likelihood(photons: float, noise: CameraNoise) -> Likelihood:
    read_variance = (noise.read_noise_e / noise.em_gain) ** 2
    floor_photons = _stray_photons(photons, noise) + read_variance / noise.excess_noise_squared
    return Likelihood(
        noise.excess_noise_squared / photons, max(floor_photons / photons, _LEAST_VARIANCE_FLOOR)
    )


@lru_cache(maxsize=256)
def best_likelihood(photons: float, noise: CameraNoise) -> Likelihood:
    """Counts electrons where the register lifts single ones above the read noise."""
    read_noise_photons = noise.read_noise_e / noise.em_gain
    if (
        photons > _COUNTING_MAX_PHOTONS
        or not 2 / _STEPS_PER_PHOTON < read_noise_photons < _COUNTING_MAX_READ_NOISE_PHOTONS
        or noise.excess_noise_squared < 1.5
        or noise.smear_fraction > _COUNTING_MAX_SMEAR
    ):
        return linear_likelihood(photons, noise)
    response = _register_response(read_noise_photons, noise.excess_noise_squared)
    stray = _stray_photons(photons, noise)
    joint = _poisson(np.array([photons + stray])).T * response
    electrons = np.maximum.accumulate(_ELECTRONS @ joint / np.maximum(joint.sum(0), 1e-300))

    intensity = np.linspace(0, 2.5, 40) ** 2
    density = _poisson(intensity * photons + stray) @ response
    mean = density @ electrons
    variance = density @ electrons**2 - mean**2
    weight = 1 / (1 + intensity) ** 2  # most pixels lie near the beam's mean

    def fit_mean(bend: float) -> tuple[float, float, float, float]:
        curve = 2 * intensity / (1 + np.sqrt(1 + bend * intensity))
        scale, dark = np.polyfit(curve, mean, 1, w=weight)
        return float(np.sum((weight * (scale * curve + dark - mean)) ** 2)), bend, scale, dark

    _, bend, scale, dark = min(fit_mean(bend) for bend in np.geomspace(0.01, 10, 60).tolist())
    slope, floor = np.polyfit((mean - dark) / scale, variance / scale**2, 1, w=intensity * np.exp(-intensity))
    table = torch.from_numpy((electrons - dark) / scale).float()
    return Likelihood(float(slope), max(float(floor / slope), _LEAST_VARIANCE_FLOOR), bend, table)


def _stray_photons(photons: float, noise: CameraNoise) -> float:
    return noise.background_e + noise.smear_fraction * photons


def _poisson(means: NDArray[np.float64]) -> NDArray[np.float64]:
    """(means, electrons)"""
    means = means[:, None]
    log_probability = special.xlogy(_ELECTRONS, means) - means - special.gammaln(_ELECTRONS + 1)
    return np.asarray(np.exp(log_probability))


@lru_cache(maxsize=8)
def _register_response(read_noise_photons: float, excess_noise_squared: float) -> NDArray[np.float64]:
    """(electrons, table steps): the chance of each reading for each number of electrons."""
    spread = excess_noise_squared - 1
    upper_edges = _TABLE_PHOTONS + 0.5 / _STEPS_PER_PHOTON
    cumulative = special.gammainc(_ELECTRONS[1:, None] / spread, np.maximum(upper_edges, 0) / spread)
    amplified = np.diff(np.vstack([upper_edges > 0, cumulative]), prepend=0)
    blur_steps = read_noise_photons * _STEPS_PER_PHOTON
    return np.asarray(ndimage.gaussian_filter1d(amplified, blur_steps, mode="constant", truncate=8))
