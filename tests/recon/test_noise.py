import numpy as np
import pytest
import torch

from labapp_recon.noise.camera import CameraNoise, simulate_charge, standard_noise
from labapp_recon.noise.likelihood import best_likelihood, linear_likelihood
from labapp_recon.noise.pixel_noise import pixel_noise_variance
from labapp_recon.noise.rays import struck_pixels


def test_frames_have_the_em_ccd_moments():
    noise = CameraNoise(54, 17.5, 2, background_e=0.01, excess_noise_squared=2)
    frame = 100 + simulate_charge(np.full((600, 600), 1.1, np.float32), noise, np.random.default_rng(0))
    variance = (2 * 54**2 * 1.11 + 17.5**2) / 4
    assert frame.mean() == pytest.approx(100 + 54 * 1.11 / 2, abs=0.25)
    assert frame.var() == pytest.approx(variance, rel=0.02)
    assert pixel_noise_variance(frame.astype(float)) == pytest.approx(variance, rel=0.03)


@pytest.mark.parametrize("intensity", [0.3, 1, 2.5])
def test_the_counting_statistic_follows_its_model(intensity):
    """Against a register drawn electron by electron."""
    photons, rng = 0.15, np.random.default_rng(1)
    electrons = rng.poisson(photons * intensity + 0.01, 400_000)
    readings = sum(rng.exponential(size=electrons.size) * (electrons > n) for n in range(electrons.max()))
    likelihood = best_likelihood(photons, standard_noise(photons))
    statistic = likelihood.statistic(
        torch.from_numpy(readings + rng.normal(0, 17.5 / 54, electrons.size)).float()
    )
    mean, _ = likelihood.mean(torch.tensor(float(intensity)))
    assert float(statistic.mean()) == pytest.approx(float(mean), abs=0.025)
    assert float(statistic.var()) == pytest.approx(float(likelihood.variance(mean)), rel=0.15)
    assert likelihood.information > 1.25 * linear_likelihood(photons, standard_noise(photons)).information


@pytest.mark.parametrize("photons", [0.15, 100])
def test_the_slope_is_the_derivative_of_the_cost(photons):
    likelihood, statistic = (
        best_likelihood(photons, standard_noise(photons)),
        torch.tensor([-0.5, 0.4, 3]).double(),
    )
    intensity = torch.tensor([0.7, 1.0, 2.0]).double()
    rise = likelihood.cost(intensity + 1e-5, statistic) - likelihood.cost(intensity - 1e-5, statistic)
    assert torch.allclose(likelihood.slope(intensity, statistic), rise / 2e-5, rtol=1e-5)


@pytest.mark.parametrize("photons", [0.1, 1.1, 100])
def test_a_cosmic_ray_is_found_and_a_focus_is_not(photons):
    rows, columns = np.indices((300, 300)) - 80
    light = photons * (1 + 30 * np.exp(-(rows**2 + columns**2) / 18))
    rng = np.random.default_rng(0)
    electrons = torch.from_numpy(rng.gamma(rng.poisson(light))).float()[None]
    assert struck_pixels(electrons, photons, np.inf) is None
    electrons[0, 200, 0:6] += 60 + 10 * photons
    assert torch.nonzero(struck_pixels(electrons, photons, np.inf)).tolist() == [
        [0, 200, column] for column in range(6)
    ]
