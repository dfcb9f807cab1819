"""Deep Ptych, Deep Ptych+ and the fit with no generator, as most probable images.

    Deep Ptych    min over z     sum (y - |A G(z)|)^2 / 2 sigma^2  +  |z|^2 / 2
    Deep Ptych+   min over x, z  sum (y - |A x|)^2 / 2 sigma^2  +  |z|^2 / 2  +  |x - H G(z)|^2 / 2 S

x lies within [0, 1]. H and S are the generator's measured fidelity and residual power at each
frequency, so the paper's lambda is sigma^2 / S.
For a camera's frames, its likelihood takes the first sum's place.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import fft, optimize

from labapp_recon.ptychography.scan.forward import Floats, as_stored
from labapp_recon.ptychography.scan.measurement import ScanMeasurement

if TYPE_CHECKING:  # `masked_fit` runs without torch
    from labapp_recon.ptychography.generators.generator import Generator

# Tuned on validation images.
LATENT_ITERATIONS, IMAGE_ITERATIONS = 40, 60
_SMOOTH_ITERATIONS = 150
_DEEP_ITERATIONS = 60  # z is then the answer, and not only a start
_FIRST_SIGMA, _LAST_SIGMA, _SIGMA_STEP = 0.025, 1e-4, 4.0
_STUCK_CHI_SQUARED = 0.5  # for each clean sample, at the last sigma
_LATENT_STEP = 0.2
_LATENT_MEMORY = 50  # z is short, so L-BFGS can afford to remember its moves
_PROBES = 6
_BOUND_STIFFNESS = 1.0
_VARIATION_WEIGHT, _LOOSENED = 3.0, 2.0
_SMOOTH_POWER, _SMOOTH_SLOPE = 2e-5, 2.1

Vector = NDArray[np.float64]


def _minimised(
    cost: Callable[[Vector], tuple[float, Vector]], start: Vector, iterations: int, memory: int = 10
) -> Vector:
    options = {"maxiter": iterations, "maxcor": memory, "ftol": 1e-7, "gtol": 0}
    return np.asarray(optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x)


def fit_latents(
    measurement: ScanMeasurement, generator: Generator, iterations: int = LATENT_ITERATIONS
) -> Vector:
    # What the generator cannot draw counts as noise.
    undrawn = float((generator.residual_power * measurement.coverage()).mean())
    weights = (1 / (measurement.fit_noise**2 + np.float32(undrawn)))[measurement.model.apertures]

    def cost(latents: Vector) -> tuple[float, Vector]:
        image, adjoint = generator.with_adjoint(latents)
        misfit, gradient = measurement.cost(image, weights)
        return misfit + float(latents @ latents) / 2, adjoint(gradient) + latents

    return _minimised(cost, np.zeros(generator.card.blueprint.latents), iterations, _LATENT_MEMORY)


def fit_in_range(measurement: ScanMeasurement, generator: Generator, iterations: int | None = None) -> Floats:
    return generator.with_adjoint(fit_latents(measurement, generator, iterations or _DEEP_ITERATIONS))[0]


@dataclass(frozen=True, eq=False)
class _Prior:
    """A stationary Gaussian field around G(z), or around a flat image if there is no generator."""

    colours: Floats
    power: Floats
    generator: Generator | None = None
    variation_weight: float = 0.0

    def filtered(self, image: Floats, gains: Floats) -> Floats:
        components = (self.colours @ image.reshape(len(image), -1)).reshape(image.shape)
        components = fft.irfft2(fft.rfft2(components) * gains, image.shape[1:])
        return np.asarray((self.colours.T @ components.reshape(len(image), -1)).reshape(image.shape))

    def latent_steps(self, latents: Vector) -> Vector:
        """1 / sqrt(the cost's curvature in a latent), from its response to typical residuals."""
        if (generator := self.generator) is None:
            return latents
        side = generator.card.blueprint.side_px
        gains = np.asarray(generator.fidelity / np.sqrt(self.power), np.float32)
        probes = np.random.default_rng(0).standard_normal(
            (_PROBES, len(self.colours), side, side), np.float32
        )
        pulls = [generator.with_adjoint(latents)[1](self.filtered(probe, gains)) for probe in probes]
        return np.full(len(latents), _LATENT_STEP / math.sqrt(1 + np.mean(np.square(pulls))))

    def cost(self, image: Floats, latents: Vector) -> tuple[float, Floats, Vector]:
        """Its value, and its gradients in the image and in the latents."""
        residual, latent_gradient = image, latents
        if generator := self.generator:
            drawn, adjoint = generator.with_adjoint(latents)
            residual = image - self.filtered(drawn, generator.fidelity)
        pull = self.filtered(residual, np.reciprocal(self.power))
        value = float((residual * pull).sum(dtype=np.float64) + latents @ latents) / 2
        if generator:
            latent_gradient = latents - adjoint(self.filtered(pull, generator.fidelity))
        if self.variation_weight:
            import torch

            from labapp_recon.defocus.poisson_tv import total_variation

            variation, gradient = total_variation(torch.from_numpy(image))
            value = value + self.variation_weight * variation
            pull = pull + self.variation_weight * gradient.numpy()
        return value, pull, latent_gradient


@dataclass(frozen=True, eq=False)
class _Fit:
    image: Floats
    misfit: float
    prior_cost: float


def fit_near_range(
    measurement: ScanMeasurement,
    generator: Generator,
    iterations: int | None = None,
    smoothing: float = 0.0,
) -> Floats:
    """`smoothing` scales the total variation, to which the residual's prior then cedes some of its work.

    A start that the generator drew badly leads into a local minimum, which leaves clean samples unexplained.
    The fit with no generator is then tried as a start too, and the more probable image wins.
    """
    latents = fit_latents(measurement, generator)
    power = generator.residual_power * np.float32(_LOOSENED if smoothing else 1)
    prior = _Prior(generator.colours, power, generator, smoothing * _VARIATION_WEIGHT)
    start = prior.filtered(generator.with_adjoint(latents)[0], generator.fidelity)
    sigmas = _sigmas(measurement)
    fit = _fit_image(measurement, prior, start, latents, sigmas, iterations)
    is_clean = np.median(measurement.fit_noise) <= _LAST_SIGMA
    if is_clean and 2 * fit.misfit > _STUCK_CHI_SQUARED * len(measurement.values):
        start = _smooth_fit(measurement, iterations)
        # The first sigma would undo that start.
        second = _fit_image(measurement, prior, start, latents, sigmas[1:], iterations)
        fit = min(fit, second, key=lambda each: each.misfit + each.prior_cost)
    return fit.image


def masked_fit(measurement: ScanMeasurement, iterations: int = _SMOOTH_ITERATIONS) -> Floats:
    return as_stored(_smooth_fit(measurement, iterations))


def _smooth_fit(measurement: ScanMeasurement, iterations: int | None) -> Floats:
    """Knows only that images lie within [0, 1] and have less power at finer scales."""
    side, channels = measurement.scan.side_px, measurement.scan.channels
    cycles2 = fft.fftfreq(side)[:, None] ** 2 + fft.rfftfreq(side) ** 2
    power = _SMOOTH_POWER * (cycles2 + 1 / side**2) ** -_SMOOTH_SLOPE
    power[0, 0] = side**2
    prior = _Prior(np.eye(channels, dtype=np.float32), power.astype(np.float32))
    start = measurement.mean_frame()
    steps = iterations or _SMOOTH_ITERATIONS
    return _fit_image(measurement, prior, start, np.zeros(0), _sigmas(measurement), steps).image


def _sigmas(measurement: ScanMeasurement) -> list[float]:
    """Clean data gets a sigma that falls step by step, so that the prior fills its gaps."""
    least = max(float(np.median(measurement.fit_noise)), _LAST_SIGMA)
    stages = max(math.ceil(math.log(_FIRST_SIGMA / least, _SIGMA_STEP)), 0)
    return [*np.geomspace(_FIRST_SIGMA, least, stages, endpoint=False).tolist(), _LAST_SIGMA]


def _fit_image(
    measurement: ScanMeasurement,
    prior: _Prior,
    image: Floats,
    latents: Vector,
    sigmas: Sequence[float],
    iterations: int | None,
) -> _Fit:
    for sigma in sigmas:
        weights = 1 / np.maximum(measurement.fit_noise, np.float32(sigma)) ** 2
        image, latents = _refined(measurement, prior, weights, image, latents, iterations or IMAGE_ITERATIONS)
    misfit, _ = measurement.cost(image, weights[measurement.model.apertures])
    return _Fit(image.clip(0, 1), misfit, prior.cost(image, latents)[0])


def _refined(
    measurement: ScanMeasurement,
    prior: _Prior,
    weights: Floats,
    start: Floats,
    latents: Vector,
    iterations: int,
) -> tuple[Floats, Vector]:
    """L-BFGS on the change of the image, scaled at each frequency by the cost's curvature."""
    curvature = measurement.coverage(weights)
    sample_weights = weights[measurement.model.apertures]
    stiffness = np.float32(_BOUND_STIFFNESS * (np.median(curvature) + np.median(1 / prior.power)))
    gains = np.asarray(1 / np.sqrt(curvature + 1 / prior.power + stiffness / 2), np.float32)
    latent_steps = prior.latent_steps(latents)

    def unpacked(change: Vector) -> tuple[Floats, Vector]:
        image_change = change[: start.size].astype(np.float32).reshape(start.shape)
        return start + prior.filtered(image_change, gains), latents + latent_steps * change[start.size :]

    def cost(change: Vector) -> tuple[float, Vector]:
        image, moved = unpacked(change)
        misfit, gradient = measurement.cost(image, sample_weights)
        prior_cost, pull, latent_gradient = prior.cost(image, moved)
        excess = image - image.clip(0, 1)
        gradient = prior.filtered(gradient + pull + stiffness * excess, gains)
        value = misfit + prior_cost + float(stiffness * np.vdot(excess, excess)) / 2
        return value, np.concatenate([gradient.ravel(), latent_steps * latent_gradient])

    return unpacked(_minimised(cost, np.zeros(start.size + len(latents)), iterations))
