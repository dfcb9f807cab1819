"""Measured on the validation objects once the weights are final: polynomials, error bars, tolerances."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from labapp_recon.defocus.learning.examples import Batch, Examples, central_level
from labapp_recon.defocus.learning.exposure import simulated_observation
from labapp_recon.defocus.learning.losses import INTERVAL_SHARE, INTERVAL_SIGMAS
from labapp_recon.defocus.model import LevelFit
from labapp_recon.defocus.problem import Problem
from labapp_recon.defocus.validity import LIGHT, SETUP_PARAMETERS, Ranges, Setup, measured_range
from labapp_recon.metrics import pcc, psnr_db
from labapp_recon.noise.conditions import Conditions
from labapp_recon.polynomial import Polynomial, fit_polynomial
from labapp_recon.progress import Progress

POLYNOMIAL_OBJECTS = 150
_POLYNOMIAL_SAMPLES = 500_000
_SHARED_CORRECTION = 0.5  # of what one bench's error bars need, taken to hold for other benches too
_TOLERANCE_OBJECTS = 20
_TOLERATED_LOSS_DB = 0.75
_LIGHT_LADDERS = ((0.9, 0.8), (1.1, 1.5, 2.0))

Pictures = NDArray[np.float32]


def raw_and_truth(network: nn.Module, batches: Iterable[Batch]) -> tuple[Pictures, Pictures]:
    raw, truth, *_ = _pictures(network, batches)
    return raw, truth


@torch.no_grad()
def _pictures(network: nn.Module, batches: Iterable[Batch]) -> list[Pictures]:
    """The raw outputs, the truths, and the error bars if the network gives any."""
    rows = []
    for batch in batches:
        output = network.eval()(batch.problem, batch.observation)
        rows.append(
            [
                each.cpu().numpy()
                for each in (output.phase, batch.phase_rad, output.errors)
                if each is not None
            ]
        )
    return [np.concatenate(column) for column in zip(*rows, strict=True)]


def _error_scale(misses: Pictures, errors: Pictures) -> float:
    """Makes the 90 % interval hold 90 % of pixels."""
    return max(float(np.quantile(np.abs(misses) / errors, INTERVAL_SHARE)) / INTERVAL_SIGMAS, 1e-3)


def fit_on_sample(raw: Pictures, truth: Pictures, degree: int) -> Polynomial:
    """Pixels are drawn at random, because a regular stride could lock on to a grid artefact."""
    chosen = np.random.default_rng(0).choice(raw.size, min(raw.size, _POLYNOMIAL_SAMPLES), replace=False)
    return fit_polynomial(raw.ravel()[chosen], truth.ravel()[chosen], degree)


def fit_levels(network: nn.Module, examples: Examples, degree: int, progress: Progress) -> list[LevelFit]:
    fits = []
    for done, photons in enumerate(examples.levels):
        progress("Fitting polynomials", done, len(examples.levels))
        raw, truth, *errors = _pictures(network, examples.validation(photons, POLYNOMIAL_OBJECTS))
        middle_rad = examples.modulation.phase_range_rad / 2
        identity = Polynomial((middle_rad, middle_rad), (0, 2 * middle_rad))
        polynomial = identity if examples.any_bench else fit_on_sample(raw, truth, degree)
        phases = polynomial.of_array(raw)
        error_scale = _error_scale(phases - truth, *errors) if errors else 1.0
        fits.append(
            LevelFit(
                photons=photons,
                polynomial=polynomial,
                validation_pcc=float(np.mean(list(map(pcc, phases, truth, strict=True)))),
                validation_psnr_db=_mean_psnr_db(phases, truth, examples),
                error_scale=error_scale**_SHARED_CORRECTION if examples.any_bench else error_scale,
            )
        )
    progress("Fitting polynomials", len(fits), len(fits))
    return fits


def measure_ranges(
    network: nn.Module, examples: Examples, fits: list[LevelFit], progress: Progress
) -> Ranges:
    """Steps each parameter away from the training bench, in simulation, until the PSNR falls too far."""
    bench = examples.geometry, examples.modulation
    polynomials = {fit.photons: fit.polynomial for fit in fits}
    samples = {
        photons: [
            (batch.problem.noise, batch.phase_rad)
            for batch in examples.validation(photons, _TOLERANCE_OBJECTS)
        ]
        for photons in (central_level(examples), examples.levels[0], examples.levels[-1])
    }

    def score_db(varied: Setup, level: float, light_factor: float = 1.0) -> float:
        rng = np.random.default_rng(0)
        batches = []
        for noise, phase_rad in samples[level]:
            problem = Problem(*varied, Conditions(level * light_factor, noise))
            batches.append(Batch(problem, simulated_observation(problem, phase_rad, rng), phase_rad))
        raw, truth = raw_and_truth(network, batches)
        return _mean_psnr_db(polynomials[level].of_array(raw), truth, examples)

    least_db = {level: score_db(bench, level) - _TOLERATED_LOSS_DB for level in samples}
    ranges = {}
    central = central_level(examples)
    for done, (name, parameter) in enumerate(SETUP_PARAMETERS.items()):
        progress("Measuring tolerances", done, len(SETUP_PARAMETERS) + 1)
        ranges[name] = measured_range(
            parameter, bench, lambda varied: score_db(varied, central) >= least_db[central]
        )
    dimmest, brightest = (
        level
        * next(
            (factor for factor in reversed(ladder) if score_db(bench, level, factor) >= least_db[level]), 1
        )
        for level, ladder in zip((examples.levels[0], examples.levels[-1]), _LIGHT_LADDERS, strict=True)
    )
    progress("Measuring tolerances", len(SETUP_PARAMETERS) + 1, len(SETUP_PARAMETERS) + 1)
    return ranges | {LIGHT: (dimmest, brightest)}


def _mean_psnr_db(phases: Pictures, truth: Pictures, examples: Examples) -> float:
    return float(
        np.mean(
            [psnr_db(*pair, examples.modulation.phase_range_rad) for pair in zip(phases, truth, strict=True)]
        )
    )
