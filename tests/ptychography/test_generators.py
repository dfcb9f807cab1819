import h5py
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import labapp
from labapp_recon.ptychography.generators.augment import varied
from labapp_recon.ptychography.generators.generator import load_generator
from labapp_recon.ptychography.generators.progressive import ProgressiveGan, ProgressiveLearner
from labapp_recon.ptychography.generators.recipe import Blueprint
from labapp_recon.solver import shipped_path
from tests.support import stop_at

SHIPPED_PATH = shipped_path("digits-vae")
SMALL = labapp.ApertureScan(16, 6.0, grid=3)


@pytest.fixture(autouse=True)
def short_assessment(monkeypatch):
    monkeypatch.setattr("labapp_recon.ptychography.generators.training._ASSESSING_STEPS", 15)


@pytest.fixture
def bars(tmp_path):
    """Dark images with one bright half, on the left or on the right."""
    images = np.full((40, 16, 16), 20, np.uint8)
    images[::2, :, :8] = images[1::2, :, 8:] = 150
    np.savez(tmp_path / "bars.npz", images=images)
    return tmp_path / "bars.npz"


@pytest.mark.parametrize(("kind", "least_db"), [("vae", 24), ("dcgan", 13), ("progressive-gan", 13)])
def test_each_kind_learns(tmp_path, bars, kind, least_db):
    recipe = labapp.GeneratorRecipe(kind, latents=4, steps=80, batch_size=8)
    facts = labapp.info(labapp.train_generator(tmp_path / "g.safetensors", recipe, objects=bars, scan=SMALL))
    assert facts["validation_psnr_db"] > least_db  # a flat grey, where each starts, gives 9.9
    assert [path.name for path in tmp_path.glob("g.*")] == ["g.safetensors"]


@pytest.mark.parametrize("kind", ["vae", "dcgan", "progressive-gan"])
def test_odd_sizes_and_colours(cli, kind):
    shape = ["--size", 21, "--colour"]
    trained = cli(
        "train", "--method", kind, "--objects", "builtin", *shape, "--steps", 4, "--batch-size", 2, "-o", "g"
    )
    assert trained.status == 0, trained.err
    assert cli("simulate", *shape, "--count", 1, "--grid", 5, "--noise", 0.01, "-o", "run.h5").status == 0
    assert cli("reconstruct", "run.h5", "--model", "g", "-o", "result.h5").status == 0
    assert labapp.evaluate("result.h5", split="all").overall.psnr_db > 22


def test_growth_fades_each_size_in_without_a_jump():
    network = ProgressiveGan(Blueprint("progressive-gan", 128, 1, 8)).requires_grad_(False)
    latents, images = torch.randn(1, 8), []
    for growth in (2.0, 2.001, 5.0):
        network.growth.fill_(growth)
        images.append(network(latents))
    assert [image.shape[-1] for image in images] == [16, 32, 128]
    assert (torch.nn.functional.interpolate(images[0], 32, mode="bilinear") - images[1]).abs().max() < 0.1


def test_a_stopped_training_goes_on_and_refuses_other_settings(tmp_path, bars):
    steps = []

    def train(recipe, stop=None):
        def progress(stage, done, total):
            if stage == "Training":
                steps.append(done)
                if done == stop:
                    raise labapp.CancelledError

        labapp.train_generator(tmp_path / "g", recipe, objects=bars, scan=SMALL, progress=progress)

    with pytest.raises(labapp.CancelledError):
        train(labapp.GeneratorRecipe(steps=5, batch_size=2), stop=3)
    with pytest.raises(labapp.LabError, match="other settings"):
        train(labapp.GeneratorRecipe(steps=6, batch_size=2))
    train(labapp.GeneratorRecipe(steps=5, batch_size=2))
    assert steps == [0, 1, 2, 3, 3, 4, 5]


@pytest.mark.parametrize("kind", ["vae", "dcgan", "progressive-gan"])
def test_a_resumed_generator_equals_an_unbroken_one(tmp_path, bars, kind):
    def train(name, **options):
        recipe = labapp.GeneratorRecipe(kind, latents=4, steps=6, batch_size=2)
        return load_file(labapp.train_generator(tmp_path / name, recipe, objects=bars, scan=SMALL, **options))

    with pytest.raises(labapp.CancelledError):
        train("cut", progress=stop_at("Training", 3, labapp.CancelledError))
    resumed = train("cut")
    assert all(torch.equal(resumed[name], value) for name, value in train("whole").items())


def test_the_polynomial_undoes_a_grey_scale_error(cli, digits):
    labapp.simulate("run.h5", objects=digits, fraction=0.03, seed=0)
    with h5py.File("run.h5", "r+") as file:
        file["entry/data/frames"][...] *= 0.8
    assert "holds no polynomial" in cli("reconstruct", "run.h5", "--polynomial", "-o", "no.h5").err
    assert cli("train", "run.h5", "--from", "shipped", "--steps", 0, "-o", "g").status == 0
    scores = []
    for polynomial in (False, True):
        labapp.reconstruct(
            "run.h5",
            "r.h5",
            method="deep-ptych-plus",
            model="g",
            polynomial=polynomial,
            iterations=10,
            overwrite=True,
        )
        scores.append(labapp.evaluate("r.h5"))
    assert scores[1].split == "test"
    assert scores[1].overall.psnr_db > scores[0].overall.psnr_db + 8


@pytest.mark.parametrize("name", ["head.weight", "residual_power"])
@pytest.mark.parametrize(
    "spoil", [lambda tensor: tensor * float("nan"), lambda tensor: tensor[..., :1].contiguous()]
)
def test_damaged_weights_are_refused(tmp_path, name, spoil):
    tensors = load_file(SHIPPED_PATH)
    with safe_open(SHIPPED_PATH, "pt") as file:
        save_file(tensors | {name: spoil(tensors[name])}, tmp_path / "g", file.metadata())
    with pytest.raises(labapp.LabError, match="damaged"):
        load_generator(tmp_path / "g")


def test_varied_images_take_all_eight_orientations_and_keep_black_and_white():
    torch.manual_seed(0)
    image = torch.zeros(4, 4)
    image[0, 1] = 1
    found = {each.numpy().tobytes() for each in varied(image.expand(100, 1, 4, 4))}
    turns = [np.rot90(each, count) for each in (image.numpy(), image.numpy().T) for count in range(4)]
    assert found == {each.tobytes() for each in turns}


def test_a_long_run_grows_as_a_shorter_one_does_and_stays_at_full_size():
    blueprint = Blueprint("progressive-gan", 32, 1, 4, width=2)
    for steps in (4500, 90000):
        learner = ProgressiveLearner(blueprint, 1e-3, steps, torch.device("cpu"))
        for step, growth in ((0, 1), (1874, 1.5), (4499, 3), (steps - 1, 3)):
            learner.learn(torch.rand(2, 1, 32, 32), step)
            assert learner.generator.growth.item() == pytest.approx(growth)
