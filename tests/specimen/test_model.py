from dataclasses import replace

import pytest
import torch

import labapp
from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.specimen.exposures import behind
from labapp_recon.specimen.poisson_tv import _variation
from tests.specimen.support import bench_with


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    path = tmp_path_factory.mktemp("specimen") / "run.h5"
    labapp.acquire(path, bench=bench_with("still"), objects="specimen", photons=40, seed=1)
    with labapp.Dataset(path) as dataset:
        return dataset.measurement(0).coded_frames[1]


def transmittance():
    return 1 + 0.3 * torch.randn(32, 32, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))


def test_the_likelihoods_gradient_is_autograds(frame):
    frame, unknown = replace(frame, brightness=0.9), transmittance().requires_grad_()
    mean = 0.9 * squared_modulus(frame.optics.differentiable_field(behind(frame.code, unknown)))
    floor = frame.likelihood.variance_floor
    cost = (mean - (frame.statistic + floor) * (mean + floor).log()) * frame.pixels
    (cost.sum() / frame.likelihood.variance_slope).backward()
    assert (frame.cost(unknown.detach())[1] - unknown.grad).norm() < 1e-3 * unknown.grad.norm()


def test_the_priors_gradient_is_autograds():
    images = torch.view_as_real(transmittance()).permute(2, 0, 1).double().requires_grad_()
    wide = torch.nn.functional.pad(images, [3] * 4)

    def slopes(stack):
        return torch.cat([stack.roll(-1, 1) - stack, stack.roll(-1, 2) - stack])

    sum(
        (each.square().sum(0) + 0.02**2).sqrt().sum() for each in (slopes(wide), slopes(slopes(wide)))
    ).backward()
    torch.testing.assert_close(_variation(images.detach())[1], images.grad)


def test_wider_bins_keep_the_light_of_the_fine_ones(frame):
    coarse = frame.coarsened(2, transmittance())
    fine = (frame.intensity(transmittance()) * frame.pixels)[:, : 2 * coarse.pixels.shape[1]].sum()
    found = ((coarse.intensity(transmittance()) + coarse.correction) * coarse.pixels).sum()
    assert float(found) == pytest.approx(float(fine), rel=1e-4)
