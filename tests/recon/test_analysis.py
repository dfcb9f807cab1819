import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labapp_recon.analysis.spectra import find_grid, mean_spectrum_db
from labapp_recon.metrics import pcc, psnr_db
from labapp_recon.polynomial import fit_polynomial
from tests.support import smooth_objects


def test_scores_rescale_nothing():
    truth = np.linspace(0, 2, 100).reshape(10, 10)
    assert psnr_db(truth + 0.2, truth, 2) == pytest.approx(20)
    assert pcc(5 - 3 * truth, truth) == pytest.approx(-1)
    assert pcc(np.ones((10, 10)), truth) == 0


@given(st.lists(st.floats(-1, 1), min_size=7, max_size=7))
def test_the_polynomial_is_found_and_never_extrapolated(coefficients):
    raw = np.linspace(-1.2, 0.8, 500, dtype=np.float32)
    truth = np.polyval(coefficients, raw)
    polynomial = fit_polynomial(raw, truth, 6)
    assert polynomial.of_array(raw)[1:-1] == pytest.approx(truth[1:-1], abs=0.01)
    assert polynomial.of_array(np.float32([-50, 50])) == pytest.approx(truth[[0, -1]], abs=0.03)


@pytest.mark.parametrize("period_px", [2, 4, 8])
def test_a_printed_grid_is_found_and_a_clean_picture_has_none(period_px):
    pictures = smooth_objects(20, 64) + np.random.default_rng(0).normal(0, 2, (20, 64, 64))
    assert find_grid(mean_spectrum_db(pictures), 20) is None
    grid = find_grid(mean_spectrum_db(pictures + 20 * np.cos(2 * np.pi * np.arange(64) / period_px)), 20)
    assert grid.cycles_per_px == 1 / period_px


def test_a_grid_is_named_by_its_fundamental_even_if_a_harmonic_is_stronger():
    ripple = 20 * np.cos(np.pi * np.arange(64) / 2) + 20 * np.cos(np.pi * np.arange(64))
    assert find_grid(mean_spectrum_db(smooth_objects(20, 64) + ripple), 20).cycles_per_px == 0.25
