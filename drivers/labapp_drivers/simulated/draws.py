"""Random numbers for a sensor's noise, looked up in tables of quantiles: five times sooner than NumPy's.

A table has 65,536 equally likely values, so what is rarer than that is not drawn.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

Values = NDArray[np.float32]
Ranks = NDArray[np.uint16]

_RANKS = 2**16
_TABULATED = 16  # means and shapes above this are close enough to normal for a series
_STEPS_PER_ROOT = 32  # Poisson's table has a row for each such step of the mean's square root


def normal(count: int, rng: np.random.Generator) -> Values:
    return _normal_table().take(_ranks(count, rng))


def poisson(means: Values, rng: np.random.Generator) -> Values:
    def tabulated(means: Values, ranks: Ranks) -> Values:
        # Either neighbouring row is taken, as often as keeps the mean exact.
        squares = means * _STEPS_PER_ROOT**2
        rows = np.floor(np.sqrt(squares))
        rows += (squares - rows * rows) * _RANKS > (2 * rows + 1) * _ranks(len(means), rng)
        return _looked_up(_poisson_table(), rows, ranks).astype(np.float32)

    def cornish_fisher(means: Values, z: Values) -> Values:
        root = np.sqrt(means)
        z2 = z * z
        return np.asarray(np.rint(means + z * (root - (z2 + 2) / (72 * root)) + (z2 - 1) / 6).clip(0))

    return _drawn(means, rng, tabulated, cornish_fisher)


def gamma(shapes: Values, rng: np.random.Generator) -> Values:
    """Of whole shapes, at a scale of 1."""

    def wilson_hilferty(shapes: Values, z: Values) -> Values:
        variance = 1 / (9 * shapes)
        root = 1 - variance + z * np.sqrt(variance)
        return np.asarray(shapes * root * root * root)

    return _drawn(shapes, rng, lambda rows, ranks: _looked_up(_gamma_table(), rows, ranks), wilson_hilferty)


def _drawn(
    parameters: Values,
    rng: np.random.Generator,
    tabulated: Callable[[Values, Ranks], Values],
    series: Callable[[Values, Values], Values],
) -> Values:
    ranks = _ranks(len(parameters), rng)
    large = parameters > _TABULATED
    if 2 * np.count_nonzero(large) > len(large):
        values = series(np.maximum(parameters, _TABULATED), _normal_table().take(ranks))
        rest = np.flatnonzero(~large)
        values[rest] = tabulated(parameters[rest], ranks[rest])
    else:
        values = tabulated(np.minimum(parameters, _TABULATED), ranks)
        rest = np.flatnonzero(large)
        values[rest] = series(parameters[rest], _normal_table().take(ranks[rest]))
    return values


def _ranks(count: int, rng: np.random.Generator) -> Ranks:
    return rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]


def _looked_up(table: NDArray[np.uint8] | Values, rows: Values, ranks: Ranks) -> Values:
    return np.asarray(table.take((rows * _RANKS + ranks).astype(np.intp)))


@cache
def _normal_table() -> Values:
    return np.asarray(special.ndtri((np.arange(_RANKS) + 0.5) / _RANKS), np.float32)


@cache
def _poisson_table() -> NDArray[np.uint8]:
    means = (np.arange(round(_TABULATED**0.5 * _STEPS_PER_ROOT) + 1) / _STEPS_PER_ROOT) ** 2
    values = np.arange(4 * _TABULATED, dtype=np.uint8)
    ends = np.rint(_RANKS * special.pdtr(values.astype(float), means[:, None])).astype(np.intp)
    return np.tile(values, len(means)).repeat(np.diff(ends, prepend=0).ravel())


@cache
def _gamma_table() -> Values:
    z = np.linspace(-4.4, 4.4, 1001)
    quantiles = special.gammaincinv(np.arange(1, _TABULATED + 1)[:, None], special.ndtr(z))
    rows = [np.interp(_normal_table(), z, each) for each in quantiles]
    return np.concatenate([np.zeros(_RANKS), *rows], dtype=np.float32)
