import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labapp_recon.analysis.spectra import find_grid, mean_spectrum_db
from labapp_recon.errors import LabError
from labapp_recon.geometry import plane_wave_geometry
from labapp_recon.hologram.autofocus import find_distance_m
from labapp_recon.hologram.illumination import broad_illumination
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


@pytest.mark.parametrize("distance_m", [0.004, 0.011])
@pytest.mark.parametrize("kind", [1j, -1], ids=["phase", "absorbing"])
def test_autofocus_finds_the_distance_of_a_frame_made_by_plain_fft(distance_m, kind):
    rng = np.random.default_rng(2)
    specimen = np.exp(kind * 0.5 * (rng.random((384, 384)) < 0.02))
    frequency2 = np.add.outer(*[np.fft.fftfreq(384, 4e-6) ** 2] * 2)
    field = np.fft.ifft2(np.fft.fft2(specimen) * np.exp(-1j * np.pi * 532e-9 * distance_m * frequency2))
    frame = rng.poisson(500 * np.abs(field) ** 2).astype(float)
    assert find_distance_m(frame, 532e-9, 4e-6) == pytest.approx(distance_m, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_autofocus_invents_no_distance_for_noise(seed):
    with pytest.raises(LabError, match="no diffraction rings"):
        find_distance_m(np.random.default_rng(seed).poisson(50, (256, 256)).astype(float), 532e-9, 4e-6)


def test_uneven_illumination_is_found_and_a_specimens_own_contrast_is_left():
    geometry, (down, across) = (
        plane_wave_geometry(532e-9, 4e-6, 0.005, (128, 160)),
        np.indices((128, 160)) / 128,
    )
    shadow = 1 - 0.7 * (np.hypot(down - 0.3, across - 0.8) < 0.08)
    light = 1 + 0.3 * down - 0.4 * (across - 0.5) ** 2
    assert broad_illumination(900 * light * shadow, geometry) == pytest.approx(light / light.mean(), abs=0.01)
    assert broad_illumination(900 * shadow, geometry) is None


def test_a_grid_is_named_by_its_fundamental_even_if_a_harmonic_is_stronger():
    ripple = 20 * np.cos(np.pi * np.arange(64) / 2) + 20 * np.cos(np.pi * np.arange(64))
    assert find_grid(mean_spectrum_db(smooth_objects(20, 64) + ripple), 20).cycles_per_px == 0.25
