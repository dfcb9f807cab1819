"""The physics inside the unrolled network, against finite differences and direct sums."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from labapp_recon.defocus.coarse import coarse_observation, coarse_problem
from labapp_recon.defocus.learning.augment import fitted
from labapp_recon.defocus.learning.benches import drawn_bench, perturbed
from labapp_recon.defocus.learning.exposure import simulated_observation
from labapp_recon.defocus.learning.losses import interval_loss
from labapp_recon.defocus.networks.broad_step import BroadStep
from labapp_recon.defocus.networks.unet import folded, unfolded
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.defocus.transfer import transfer_of
from labapp_recon.geometry import Beam, Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import standard_noise
from labapp_recon.noise.conditions import Conditions
from tests.support import smooth_objects


def problem_of(area_px2=200, sensor_px=200, photons=10, shape=(64, 80), flaws=None):
    geometry = Geometry(500e-9, area_px2 * 2e-4, 7e-6, (sensor_px,) * 2, 10e-6, shape, Beam(3e-3))
    bench = (
        (geometry, Modulation())
        if flaws is None
        else perturbed(geometry, Modulation(), np.random.default_rng(flaws))
    )
    return Problem(*bench, Conditions(photons, standard_noise(photons)))


def noiseless(problem, phase):
    intensity = problem.optics.intensity(problem.transmittance(phase))
    return Observation(lambda: intensity, lambda: intensity, float(problem.optics.binning**2))


@settings(max_examples=8)
@given(
    st.sampled_from([-600, -60, 30, 200, 1000]), st.sampled_from([120, 260]), st.sampled_from([None, 1, 2])
)
def test_the_transfer_function_is_the_likelihoods_curvature(area_px2, sensor_px, flaws):
    problem = problem_of(area_px2, sensor_px, flaws=flaws)
    transfer = transfer_of(problem.optics)
    flat = torch.full((8, 64, 80), np.pi / 2)
    nudge = 0.01 * torch.randn(flat.shape, generator=torch.Generator().manual_seed(0))
    response = problem.gradient(flat + nudge, noiseless(problem, flat)).real / problem.phase_information
    cross = (transfer.spectrum(response) * transfer.spectrum(nudge).conj()).real.mean(0)
    power = transfer.spectrum(nudge).abs().square().mean(0)
    for low, high in [(0.02, 0.08), (0.08, 0.2), (0.2, 0.4), (0.4, 0.7)]:
        ring = (transfer.frequency2 > low**2) & (transfer.frequency2 <= high**2)
        expected = float(cross[ring].sum() / power[ring].sum())
        assert float((transfer.envelope + transfer.ripple)[ring].mean()) == pytest.approx(
            expected, rel=0.3, abs=0.15
        )


@pytest.mark.parametrize("flaws", [None, 1, 2])
def test_the_coarse_problem_predicts_the_binned_frame_of_a_smooth_object(flaws):
    problem = problem_of(flaws=flaws)
    rough = coarse_problem(problem)
    phase = functional.interpolate(
        torch.tensor(smooth_objects(1, 20) / 255 * np.pi).float()[None], (64, 80), mode="bicubic"
    )[0]
    phase *= torch.outer(torch.hann_window(64), torch.hann_window(80))
    binned = coarse_observation(noiseless(problem, phase)).statistic
    predicted = noiseless(rough, functional.avg_pool2d(phase, 2)).statistic
    bare = noiseless(rough, torch.zeros(1, 32, 40)).statistic
    assert (predicted - binned).norm() < 0.2 * (bare - binned).norm()


@pytest.mark.parametrize("area_px2", [-40, 25])
def test_misplaced_light_gives_a_broad_error_whatever_the_frames_level(area_px2):
    problem = problem_of(area_px2, photons=1000)
    down, across = (torch.sin(2 * np.pi * (torch.arange(side) + 0.5) / side) for side in (64, 80))
    error = 0.1 * torch.outer(down, across)[None]
    flat = torch.zeros_like(error)
    step = BroadStep(condition_width=1)
    step.gains.bias.data[0] = 9  # all of the first term, and none of the others
    for level in (1, 1.02):
        frame = noiseless(problem, error).intensity * level
        observation = Observation(lambda frame=frame: frame, lambda frame=frame: frame, 1.0)
        misplaced = problem.gradient(flat, observation).imag / -problem.phase_information
        found = step(problem, torch.zeros(1, 1), misplaced, flat, flat, flat, flat).detach()
        assert (found - error).norm() < 0.3 * error.norm()


@given(st.integers(0, 999), st.integers(64**2, 2**21))
@settings(max_examples=10)
def test_no_drawn_object_outgrows_the_batch(seed, most_px):
    geometry, _ = drawn_bench(np.random.default_rng(seed), most_px)
    assert 64**2 <= np.prod(geometry.object_shape) <= most_px


def test_binning_weighs_each_bin_by_its_usable_pixels():
    values = torch.tensor([[[1.0, 9.0], [3.0, 100.0]]])
    binned = coarse_observation(
        Observation(lambda: values, lambda: values, torch.tensor([[4.0, 1.0], [3.0, 0.0]]))
    )
    assert (binned.statistic.item(), binned.pixels.item()) == (pytest.approx(22 / 8), 8)


def test_autograd_follows_the_gradient_near_a_solution():
    problem = problem_of(photons=100)
    seeded = torch.Generator().manual_seed(0)
    phase, nudge, weights = torch.rand(3, 1, 64, 80, generator=seeded)
    observation = noiseless(problem, phase)
    free = phase.clone().requires_grad_()
    (problem.gradient(free, observation).real * weights).sum().backward()
    ahead, behind = (
        problem.gradient(phase + step * (nudge - 0.5), observation).real for step in (0.01, -0.01)
    )
    expected = float(((ahead - behind) * weights).sum() / 0.02)
    assert float((free.grad * (nudge - 0.5)).sum()) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("photons", [0.1, 10])
def test_simulated_statistics_have_the_likelihoods_mean_and_variance(photons):
    problem = problem_of(photons=photons)
    phase = torch.zeros(20, 64, 80)
    observation = simulated_observation(problem, phase, np.random.default_rng(0))
    mean, _ = problem.likelihood.mean(noiseless(problem, phase).intensity)
    sigmas = (observation.statistic - mean) / (problem.likelihood.variance(mean) / observation.pixels).sqrt()
    assert (float(sigmas.mean()), float(sigmas.std())) == pytest.approx((0, 1), abs=0.02)


def test_the_interval_loss_draws_error_bars_to_the_true_deviation():
    misses = 0.2 * torch.randn(1, 300, 300, generator=torch.Generator().manual_seed(0))
    narrow, wide = (torch.full((1, 1, 1), error, requires_grad=True) for error in (0.195, 0.205))
    (interval_loss(narrow, misses) + interval_loss(wide, misses)).backward()
    assert narrow.grad < 0 < wide.grad


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([2, 4]))
def test_cells_are_torchs_own_shuffle_and_unfold_again(rows, columns, cell_px):
    images = torch.rand(2, 1, rows, columns)
    cells = folded(images, cell_px, 2)
    assert torch.equal(functional.pixel_shuffle(cells, cell_px)[..., :rows, :columns], images)
    assert torch.equal(unfolded(cells, cell_px, (rows, columns)), images[:, 0])


@given(st.integers(8, 300), st.integers(8, 300), st.integers(0, 99))
def test_a_picture_is_fitted_to_any_shape_with_no_gap(rows, columns, seed):
    picture = fitted(lambda: np.full((64, 48), 200, np.float32), (rows, columns), np.random.default_rng(seed))
    assert picture.shape == (rows, columns) and np.allclose(picture, 200)
