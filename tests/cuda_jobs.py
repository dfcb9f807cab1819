"""Tests of all that computes on a GPU. `test_cuda.py` runs them in a process of their own."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import labapp
from labapp import GeneratorRecipe, Recipe
from labapp.jobs.live import LiveReconstruction
from labapp.jobs.requests.shared import MethodChoice
from labapp_recon.methods import METHODS
from tests import fake_cuda
from tests.drivers.small_bench import small_bench
from tests.support import smooth_objects, stop_at

OBJECTS = smooth_objects(3, 32)


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if not torch.cuda.is_available():
        fake_cuda.install()


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    widths = {"plt-phenn": (16, 24), "unrolled": (24,)}
    monkeypatch.setattr("labapp_recon.defocus.networks.architecture._DEFAULT_WIDTHS", widths)
    monkeypatch.setattr("labapp_recon.defocus.learning.assessment._TOLERANCE_OBJECTS", 1)
    monkeypatch.setattr("labapp_recon.ptychography.generators.training._ASSESSING_STEPS", 2)
    monkeypatch.setattr("labapp_recon.analysis.vgg_probe._STEPS", 1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "run.h5"
    return labapp.acquire(path, bench=small_bench(), objects=OBJECTS, photons=10, seed=1)


@pytest.fixture
def vgg_weights(tmp_path):
    kernels = {}
    for position, (inputs, outputs) in {0: (3, 64), 2: (64, 64), 5: (64, 128), 7: (128, 128)}.items():
        kernels[f"features.{position}.weight"] = torch.randn(outputs, inputs, 3, 3) / 20
        kernels[f"features.{position}.bias"] = torch.zeros(outputs)
    save_file(kernels, tmp_path / "vgg16.safetensors")
    return tmp_path / "vgg16.safetensors"


def test_the_gpu_refuses_what_a_gpu_refuses():
    image = torch.ones(1, 1, 4, 4, device="cuda")
    with pytest.raises(RuntimeError):
        image + torch.ones(4)
    with pytest.raises((RuntimeError, TypeError)):
        image.numpy()
    with torch.autocast("cuda", torch.bfloat16):
        convolved = torch.conv2d(image, image)
        upsampled = torch.nn.functional.interpolate(convolved, scale_factor=2)
    assert (convolved.dtype, upsampled.dtype) == (torch.bfloat16, torch.float32)


def stopped_and_resumed(train):
    with pytest.raises(labapp.CancelledError):
        train(progress=stop_at("Training", 2, labapp.CancelledError))
    return train()


@pytest.mark.parametrize(
    "method", [each.name for each in METHODS if each.takes == "defocus" and not each.weights]
)
def test_each_method_finds_the_object_and_names_the_gpu(run, tmp_path, method):
    result = labapp.reconstruct(run, tmp_path / "result.h5", method=method)
    assert labapp.evaluate(result).overall.pcc > (0.9 if method == "poisson-tv" else 0.3)
    assert torch.cuda.get_device_name() in labapp.info(result)["settings"]["device"]


def test_a_users_method_has_the_forward_model(run, tmp_path):
    def method(measurement):
        phase = torch.zeros(measurement.shape, requires_grad=True)
        assert measurement.forward(phase).shape == measurement.frames.shape
        return phase

    assert labapp.info(labapp.reconstruct(run, tmp_path / "result.h5", method=method))["frames_flagged"] == 3


def test_the_live_view_with_the_shipped_network(tmp_path):
    pictures, errors = [], []
    with LiveReconstruction(MethodChoice(), pictures.append, errors.append) as live:
        labapp.acquire(tmp_path / "run.h5", count=1, seed=0, on_frame=live.submit)
    assert not errors and pictures[-1].pcc > 0.9


@pytest.mark.parametrize(
    "options", [{"loss": "npcc", "end_to_end": True}, {"warm_up": 0.3}, {"method": "unrolled"}]
)
def test_each_network_trains_resumes_and_serves(run, small, tmp_path, vgg_weights, options):
    source = (
        labapp.Simulation(OBJECTS, photons=10, bench=small.bench, vary_bench=True)
        if "warm_up" in options
        else run
    )
    recipe, seen = Recipe(steps=4, batch_size=2, **options), []
    model = stopped_and_resumed(
        lambda **hooks: labapp.train(
            source, tmp_path / "model", recipe, vgg_weights=vgg_weights, watch=seen.append, **hooks
        )
    )
    with labapp.Result(labapp.reconstruct(run, tmp_path / "result.h5", model=model)) as result:
        assert seen and np.isfinite(result.phase[:]).all() and not result.skipped.any()


def test_a_sweep(run, tmp_path, vgg_weights):
    report = labapp.sweep(
        run, tmp_path / "sweep", ["relu1_2+0.1"], Recipe(steps=2), vgg_weights=[vgg_weights]
    )
    assert (report.parent / "vgg16.png").exists()


@pytest.mark.parametrize("kind", ["vae", "dcgan", "progressive-gan"])
def test_each_generator_trains_resumes_and_serves(tmp_path, kind):
    scan, recipe = labapp.ApertureScan(32, 9.0, grid=3), GeneratorRecipe(kind, steps=12, batch_size=2)
    model = stopped_and_resumed(
        lambda **hooks: labapp.train_generator(
            tmp_path / "model", recipe, objects=OBJECTS, scan=scan, **hooks
        )
    )
    run = labapp.simulate(tmp_path / "run.h5", scan=scan, count=1, seed=0)
    result = labapp.reconstruct(run, tmp_path / "result.h5", model=model, iterations=20)
    assert labapp.evaluate(result).overall.pcc > 0.5
