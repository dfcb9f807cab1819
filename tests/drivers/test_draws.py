"""The simulated sensor's tables against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

from labapp_drivers.simulated import draws

COUNT = 400_000


def assert_follows(values, law):
    assert values.mean(dtype=float) == pytest.approx(law.mean(), abs=4 * law.std() / COUNT**0.5)
    sigma = ((2 + law.stats("k")) / COUNT) ** 0.5
    assert values.var(dtype=float) == pytest.approx(law.var(), rel=4 * sigma)
    for limit in law.ppf([0.001, 0.1, 0.5, 0.9, 0.999]):
        share = law.cdf(limit)
        assert np.mean(values <= limit) == pytest.approx(share, abs=5 * (share * (1 - share) / COUNT) ** 0.5)


def among_others(draw, parameter, other):
    """Small and large parameters take different ways, whichever are the more."""
    parameters = np.tile(np.float32([parameter, other, other]), COUNT)
    return draw(parameters, np.random.default_rng(0))[::3]


@pytest.mark.parametrize("other", [0, 100])
@pytest.mark.parametrize("mean", [0.0004, 0.01, 0.285, 1.1, 15.9, 16.1, 100, 30_000])
def test_poisson(mean, other):
    assert_follows(among_others(draws.poisson, mean, other), stats.poisson(mean))


@pytest.mark.parametrize("other", [0, 100])
@pytest.mark.parametrize("shape", [1, 2, 16, 17, 3000])
def test_gamma(shape, other):
    assert_follows(among_others(draws.gamma, shape, other), stats.gamma(shape))


def test_normal():
    assert_follows(draws.normal(COUNT, np.random.default_rng(0)), stats.norm())


def test_nothing_comes_of_nothing():
    zeros = np.zeros(1000, np.float32)
    assert not any(draw(zeros, np.random.default_rng(0)).any() for draw in (draws.poisson, draws.gamma))
