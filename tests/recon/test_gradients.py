"""Each gradient that was derived by hand, against autograd on a plain restatement of its cost."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from labapp_recon.defocus import poisson_tv
from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.defocus.optics import transmittance_of
from labapp_recon.geometry import Beam, Geometry
from labapp_recon.measured_light import MeasuredLight
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import standard_noise
from labapp_recon.noise.conditions import Conditions
from labapp_recon.pixel_map import PixelMap
from labapp_recon.ptychography.generators.generator import load_generator
from labapp_recon.ptychography.scan import fitting
from labapp_recon.ptychography.scan.apertures import ApertureScan
from labapp_recon.ptychography.scan.forward import Lighting, simulate_stack
from labapp_recon.ptychography.scan.measurement import CameraLaw, ScanMeasurement
from labapp_recon.solver import shipped_path
from tests.ptychography.test_forward import scans

GEOMETRY = Geometry(
    633e-9, 2e-3, 8e-6, (24, 28), 16e-6, (8, 10), Beam(3e-4), shift_px=(1.0, -2.0), rotation_deg=2.0
)
DIMMING = Modulation(3.0, (1.0, 0.9, 0.7))


def assert_is_gradient(gradient, cost, variable):
    (expected,) = torch.autograd.grad(cost, variable, retain_graph=True)
    assert float((torch.as_tensor(gradient) - expected).norm()) <= 2e-3 * float(expected.norm()) + 1e-5


def random(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)).requires_grad_()


def measured(photons):
    noise = standard_noise(photons)
    counts = np.random.default_rng(0).poisson(photons, GEOMETRY.camera_shape) * noise.counts_per_photon
    return DefocusMeasurement(GEOMETRY, DIMMING, counts, Conditions(photons, noise))


def field_by_matrix(optics, transmittance):
    """The operator's matrix, column by column, so that autograd needs no adjoint of ours."""
    columns = optics.scatter(
        torch.eye(transmittance.numel(), dtype=torch.complex64).view(-1, *transmittance.shape[-2:])
    )
    return optics.beam_field + torch.einsum("k,kyx->yx", transmittance.flatten() - 1, columns)


def plain_cost(problem, observation, transmittance):
    likelihood, intensity = problem.likelihood, field_by_matrix(problem.optics, transmittance).abs() ** 2
    mean = 2 * intensity / (1 + (1 + likelihood.bend * intensity).sqrt()) + likelihood.variance_floor
    each = mean - (observation.statistic + likelihood.variance_floor) * mean.log()
    return (each * observation.pixels).sum() / likelihood.variance_slope


def plain_variation(images):
    down, across = (images.diff(dim=axis, append=images.narrow(axis, -1, 1)) for axis in (-2, -1))
    return ((down**2 + across**2).sum(0) + 0.02**2).sqrt().sum()


@pytest.mark.parametrize("photons", [0.3, 100])
def test_the_likelihood_in_the_phase(photons):
    problem, observation = measured(photons).prepared()
    phase = random(1, 8, 10)
    cost = plain_cost(problem, observation, transmittance_of(3 * phase, DIMMING)[0])
    assert_is_gradient(3 * problem.gradient(3 * phase.detach(), observation).real, cost, phase)


@pytest.mark.parametrize("absorbing", [False, True])
def test_the_whole_cost_of_poisson_tv(absorbing, monkeypatch):
    """L-BFGS is handed a value and a gradient; one must be the other's."""
    problem, observation = measured(10).prepared()

    def checked_step(optimiser, evaluate):
        (variable,) = optimiser.param_groups[0]["params"]
        variable += 6 * random(*variable.shape).detach() - 3
        evaluate()
        gains = poisson_tv._preconditioner(problem, weight)[: len(variable)]
        free = variable.clone().requires_grad_()
        unknowns = torch.fft.irfft2(torch.fft.rfft2(free) * gains, s=(8, 10)) + (0 if absorbing else 1.5)
        if absorbing:
            transmittance = torch.complex(1 - unknowns[1], unknowns[0])
            prior = plain_variation(unknowns) + 0.5 * (unknowns.square().sum(0) + 0.02**2).sqrt().sum()
            excess = (transmittance.abs() - 1).relu()
        else:
            transmittance, prior = transmittance_of(unknowns, DIMMING)[0], plain_variation(unknowns)
            excess = unknowns - unknowns.clamp(0, 3)
        cost = plain_cost(problem, observation, transmittance) + weight * prior
        assert_is_gradient(
            variable.grad, cost + (problem.phase_information + 10) * excess.square().sum(), free
        )
        checked.append(True)

    checked, weight = [], 0.7 * problem.phase_information**0.38 * (6 if absorbing else 1)
    monkeypatch.setattr(torch.optim.LBFGS, "step", checked_step)
    poisson_tv._PoissonTv(absorbing=absorbing).solve_frame(problem, observation)
    assert checked


def test_the_likelihood_in_measured_light():
    rng = np.random.default_rng(0)
    real, imaginary, response = (
        PixelMap.of(rng.uniform(0.1, 0.5, each), 1e-3) for each in [(20, 20)] * 2 + [(24, 28)]
    )
    light = MeasuredLight(
        deviation_real=real,
        deviation_imaginary=imaginary,
        response=response,
        crosstalk=(0.05, 0.12),
        blur_px2=0.3,
    )
    problem, observation = replace(measured(100), geometry=replace(GEOMETRY, light=light)).prepared()
    phase = random(1, 8, 10)
    taps = torch.outer(torch.tensor([0.05, 0.9, 0.05]), torch.tensor([0.12, 0.76, 0.12]))
    shown = torch.nn.functional.conv2d(3 * phase, taps[None, None], padding=2)
    cost = plain_cost(problem, observation, transmittance_of(shown, DIMMING)[0])
    assert_is_gradient(3 * problem.gradient(3 * phase.detach(), observation).real, cost, phase)
    edged = torch.nn.functional.pad(phase, [1] * 4, mode="replicate")
    variation = plain_variation(torch.nn.functional.conv2d(edged, taps[None, None]))
    assert_is_gradient(poisson_tv._shown_variation(problem, phase.detach())[1], variation, phase)


def test_the_differentiable_forward_model():
    measurement, phase, weights = measured(100), random(8, 10), random(24, 28, seed=1).detach()
    optics = type(measurement.prepared()[0].optics)(GEOMETRY)
    plain = field_by_matrix(optics, transmittance_of(phase, DIMMING)[0]).abs() ** 2 * 500
    (gradient,) = torch.autograd.grad((measurement.forward(phase) * weights).sum(), phase)
    assert_is_gradient(gradient, (plain * weights).sum(), phase)


@given(scans, st.sampled_from([0.01, 0.3]))
def test_a_scans_misfit(scan, fraction):
    rng = np.random.default_rng(2)
    scan = replace(scan, leak=0.07)  # or a dark aperture's modulus would have no slope
    measurement = ScanMeasurement(
        scan, *simulate_stack(rng.random(scan.image_shape, np.float32), scan, fraction, 0.01, rng)
    )
    image, weights = (
        random(scan.channels, scan.side_px, scan.side_px),
        rng.random(len(measurement.values), np.float32),
    )
    moduli = torch.fft.ifft2(torch.tensor(scan.pupils()) * torch.fft.fft2(image)[:, None]).abs()[
        measurement.mask
    ]
    cost = (torch.tensor(weights) * (moduli - torch.tensor(measurement.values)) ** 2).sum() / 2
    value, gradient = measurement.misfit(image.detach().numpy(), weights)
    assert value == pytest.approx(cost.item(), rel=1e-3)
    assert_is_gradient(gradient, cost, image)


def test_a_scans_likelihood_through_a_beam_and_lenses():
    rng = np.random.default_rng(3)
    scan = ApertureScan(20, 7.0, grid=3, edge=1.0, leak=0.07, leak_phase_rad=1.0)
    beam, wavefront_rad = 0.5 + rng.random((2, 20, 20), np.float32)
    slopes, floors, margins, noise = 0.02 + 0.1 * rng.random((4, 9), np.float32)
    amplitudes, mask = simulate_stack(rng.random((20, 20), np.float32), scan, 0.5, 0.3, rng)
    measurement = ScanMeasurement(
        scan, amplitudes, mask, noise, Lighting(beam, wavefront_rad), CameraLaw(slopes, floors, margins)
    )
    image = random(1, 20, 20)
    expected = measurement.forward(torch.zeros(20, 20), image[0]) ** 2 + torch.tensor(floors)[:, None, None]
    measured = torch.tensor(amplitudes * abs(amplitudes) + floors[:, None, None])
    cost = ((expected - measured * expected.log()) / torch.tensor(slopes)[:, None, None])[mask].sum()
    weights = (1 / (noise**2 + margins))[measurement.model.apertures]
    assert_is_gradient(measurement.cost(image.detach().numpy(), weights)[1], cost, image)


def test_deep_ptychs_prior():
    generator = load_generator(shipped_path("digits-vae"))
    image, latents = random(1, 56, 56), random(50)
    power, fidelity = torch.tensor(generator.residual_power), torch.tensor(generator.fidelity)
    residual = image - torch.fft.irfft2(torch.fft.rfft2(generator.network(latents[None])[0]) * fidelity)
    cost = (residual * torch.fft.irfft2(torch.fft.rfft2(residual) / power)).sum() / 2
    cost = cost + latents.square().sum() / 2 + 3000 * plain_variation(image)
    prior = fitting._Prior(generator.colours, generator.residual_power, generator, 3000)
    value, in_image, in_latents = prior.cost(image.detach().numpy(), latents.detach().numpy().astype(float))
    assert value == pytest.approx(cost.item(), rel=1e-3)
    assert_is_gradient(in_image, cost, image)
    assert_is_gradient(in_latents, cost, latents)
