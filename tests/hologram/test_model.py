"""Propagation against an independent one, and the hand-derived gradient against autograd."""

import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from labapp_recon.hologram import prior as priors
from labapp_recon.hologram.images import gaussian_gains, unwrapped
from labapp_recon.hologram.objective import Objective, Unknowns, legendre
from labapp_recon.hologram.prior import Prior
from labapp_recon.hologram.propagation import Propagator
from tests.hologram import scenes


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0.3, 4), st.floats(-20, 20), st.floats(0.3, 1))
def test_a_spot_spreads_as_by_an_independent_angular_spectrum(wavelength_px, distance_px, sine):
    y, x = np.indices((64, 80)) - 32
    field = np.exp((1j - 0.5) * np.exp(-(x**2 + y**2) / 50))
    wide = np.pad(field, ((96, 96), (88, 88)), constant_values=1)
    expected = scenes.diffracted(wide, 1, wavelength_px, distance_px, sine / wavelength_px)[96:-96, 88:-88]
    propagator = Propagator(wavelength_px, (distance_px,), sine / wavelength_px)
    assert np.abs(propagator.propagate(torch.from_numpy(field))[0].numpy() - expected).max() < 0.02


def test_the_forward_model_gives_the_frames_in_their_own_units():
    scene = scenes.scene(3, scenes.stained_cells, ("dark", "gaussian", "mosaic"), 1, 2e4, 128, 60)
    measurement = pickle.loads(pickle.dumps(scene.measurement))
    phase = torch.tensor(scene.phase, dtype=torch.float32, requires_grad=True)
    frames = measurement.forward(phase, torch.tensor(scene.amplitude, dtype=torch.float32))
    assert np.abs(frames.detach().numpy() - measurement.frames).mean() < 0.05 * measurement.frames.mean()
    assert torch.autograd.grad(frames.square().sum(), phase)[0].abs().max() > 0


def plain_cost(objective, vector):
    frames, prior = objective.frames, objective.prior
    images, shifts, illumination, root_veil = objective.unpack(vector)
    rows, columns = frames.shape
    field = torch.exp(1j * images[0]) * (1 - images[1] if len(images) == 2 else 1)
    down, across = (torch.fft.fftfreq(side) for side in objective.grid)
    cost = 0
    for plane, shift in enumerate(shifts):
        ramp = torch.exp(
            -2j * math.pi * (shift[0] * down[:, None] + shift[1] * across) * (plane != objective.anchor)
        )
        light = torch.fft.ifft2(torch.fft.fft2(field) * objective.transfer[plane] * ramp).abs() ** 2
        level = (legendre(rows) @ illumination[plane] @ legendre(columns).T).exp()
        error = level * (light[:rows, :columns] + root_veil**2) - frames.intensity[plane]
        error = torch.where(frames.clipped[plane], error.clamp_max(0), error) * frames.valid[plane]
        if objective.blur is not None:
            spectrum = torch.fft.rfft2(error, s=objective.grid) * gaussian_gains(objective.grid, 2.0)
            error = torch.fft.irfft2(spectrum, s=objective.grid)[:rows, :columns]
        cost += (objective.weight[plane] * error**2).sum() / 2

    def concave(squares, corners):
        knee = corners * prior.corner
        return knee * torch.log1p(((squares.sum(0) + prior.corner**2).sqrt() - prior.corner) / knee).sum()

    other_sign = (images[0].clamp_min(0) ** 2 + prior.corner**2).sqrt() - prior.corner
    cost += prior.weight * prior.sparsities[0, 0, 0] * priors.OTHER_SIGN * 0.5 * other_sign.sum()
    images = torch.cat([images[:1] - prior.delay * images[1:].sum(0), images[1:]])
    steps = (images.roll(-1, 1) - images) ** 2 + (images.roll(-1, 2) - images) ** 2
    sparsities = prior.sparsities[: len(images)]
    cost += prior.weight * concave(steps, priors.EDGE)
    cost += (
        prior.weight * sparsities[0, 0, 0] * concave((images * sparsities / sparsities[0]) ** 2, priors.BULK)
    )
    return cost + prior.stiffness / 2 * ((images[1:] - images[1:].clamp(0, 1)) ** 2).sum()


@pytest.mark.parametrize(("absorbs", "blur_px"), [(False, 0.0), (True, 0.0), (True, 2.0)])
def test_the_gradient_is_autograds(absorbs, blur_px):
    measurement = scenes.scene(4, scenes.thin_cells, ("clipped", "hot"), 3, 2000, 48, 30).measurement
    frames, propagator = measurement.cleaned, measurement.propagator
    prior = Prior(0.05, 0.02, propagator.fresnel_px, 3, delay=0.7, skew=-0.5)
    objective = Objective(frames, propagator, propagator.transfer((64, 60)), prior, absorbs, blur_px)
    vector = objective.pack(Unknowns.empty(frames, (64, 60)))
    vector += 0.1 * torch.randn(len(vector), generator=torch.Generator().manual_seed(0))
    value, gradient = objective(vector)
    expected = plain_cost(objective, vector.requires_grad_())
    expected.backward()
    assert value == pytest.approx(expected.item(), rel=1e-4)
    for found, right in zip(objective.unpack(gradient), objective.unpack(vector.grad), strict=True):
        assert (found - right).abs().max() < 1e-3 * right.abs().max()


def test_a_dome_of_several_turns_is_unwrapped():
    dome = 20 * torch.tensor(scenes.domes(np.random.default_rng(0), 48, 1, (18, 18), margin=24)).float()
    assert (unwrapped(torch.exp(1j * dome).angle()) - dome).abs().max() < 1e-3
