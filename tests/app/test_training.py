import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import labapp
from labapp import Recipe
from labapp_recon.defocus import validity
from labapp_recon.defocus.learning import reach
from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.defocus.model import load_model
from labapp_recon.defocus.networks.vgg import layer_positions, vgg_features
from labapp_recon.geometry import STANDARD_GEOMETRY
from labapp_recon.modulation import Modulation
from labapp_recon.noise.conditions import Conditions
from labapp_recon.solver import shipped_path
from tests.support import stop_at


@pytest.fixture(autouse=True)
def narrow_networks(monkeypatch):
    monkeypatch.setattr(
        "labapp_recon.defocus.networks.architecture._DEFAULT_WIDTHS",
        {"plt-phenn": (16, 24), "unrolled": (24,)},
    )
    monkeypatch.setattr("labapp_recon.defocus.learning.assessment._TOLERANCE_OBJECTS", 1)


@pytest.fixture
def vgg_file(tmp_path):
    """Random kernels in the published file's form: enough to run the code, and never used by the product."""
    generator, tensors = torch.Generator().manual_seed(0), {}
    for position, (inputs, outputs) in {0: (3, 64), 2: (64, 64), 5: (64, 128), 7: (128, 128)}.items():
        tensors[f"features.{position}.weight"] = torch.randn(outputs, inputs, 3, 3, generator=generator) / 20
        tensors[f"features.{position}.bias"] = torch.zeros(outputs)
    save_file(tensors, tmp_path / "vgg19.safetensors")
    return tmp_path / "vgg19.safetensors"


def test_vgg_layers_stand_where_the_published_weights_have_them(vgg_file):
    assert [layer_positions("vgg16")[name] for name in ("relu1_2", "relu2_2", "relu3_3", "pool5")] == [
        3,
        8,
        15,
        30,
    ]
    assert layer_positions("vgg19")["relu5_4"] == 35
    grey = torch.rand(1, 1, 8, 8)
    as_colour = torch.conv2d(
        grey.expand(1, 3, 8, 8), load_file(vgg_file)["features.0.weight"], padding=1
    ).relu()
    assert torch.allclose(vgg_features("vgg19", "relu1_1", vgg_file)(grey), as_colour, atol=1e-6)


@pytest.mark.parametrize(
    ("recipe", "least_pcc"),
    [
        (Recipe(loss="npcc", steps=80, learning_rate=0.01), 0.6),
        (Recipe(loss="mse", end_to_end=True, steps=80, learning_rate=0.01), 0.2),
        (Recipe(method="unrolled", steps=20), 0.7),
    ],
    ids=["npcc", "end-to-end", "unrolled"],
)
def test_a_model_learns_from_a_dataset_and_is_scored_on_unseen_objects(small, tmp_path, recipe, least_pcc):
    model = labapp.train(small.run, tmp_path / "model.safetensors", recipe)
    scores = labapp.evaluate(labapp.reconstruct(small.run, tmp_path / "result.h5", model=model))
    assert (scores.method, scores.split, scores.overall.frames) == (recipe.method, "test", 2)
    assert scores.overall.pcc > least_pcc


def test_an_interrupted_run_ends_with_the_same_weights(small, tmp_path, vgg_file):
    source = labapp.Simulation(small.objects, photons=[10], bench=small.bench, vary_bench=True)
    recipe = Recipe(vgg="vgg19", loss="pool1", feature_weight=0.1, warm_up=0.3, steps=8)
    whole = labapp.train(source, tmp_path / "whole", recipe, vgg_weights=vgg_file)
    with pytest.raises(labapp.CancelledError):
        labapp.train(
            source,
            tmp_path / "cut",
            recipe,
            vgg_weights=vgg_file,
            progress=stop_at("Training", 5, labapp.CancelledError),
        )
    with pytest.raises(labapp.LabError, match="other settings"):
        labapp.train(source, tmp_path / "cut", Recipe(loss="mse", steps=8))
    resumed = load_file(labapp.train(source, tmp_path / "cut", recipe, vgg_weights=vgg_file))
    assert all(torch.equal(resumed[name], value) for name, value in load_file(whole).items())
    assert not (tmp_path / "cut.checkpoint").exists()


def test_a_model_for_any_bench_holds_where_it_was_measured_to(small, tmp_path, monkeypatch):
    source = labapp.Simulation(small.objects, photons=10, bench=small.bench, any_bench=True)
    with pytest.raises(labapp.LabError, match="Only unrolled"):
        labapp.train(source, tmp_path / "model", Recipe(loss="mse", steps=1))
    # A rival that is always wrong, and one short step for each range, keep this quick.
    monkeypatch.setattr(reach, "solved_phase", lambda problem, _: torch.zeros(problem.geometry.object_shape))
    monkeypatch.setattr(reach, "_OBJECTS", 1)
    for name, parameter in validity.ANY_BENCH_PARAMETERS.items():
        ladders = tuple(ladder[:1] for ladder in parameter.ladders)
        monkeypatch.setitem(validity.ANY_BENCH_PARAMETERS, name, replace(parameter, ladders=ladders))
    model = labapp.train(source, tmp_path / "model", Recipe("unrolled", steps=3, batch_size=1))
    assert labapp.info(model)["valid_ranges"]["the object's shorter side in pixels"] == [90, 256]
    with pytest.raises(labapp.LabError, match="shorter side in pixels is 32, outside its 90 to 256"):
        labapp.reconstruct(small.run, tmp_path / "result.h5", model=model)


def test_dim_light_has_ranges_of_its_own():
    shipped = load_model(shipped_path("unrolled"))
    side = "the object's shorter side in pixels"
    changes = {"valid_ranges": shipped.card.valid_ranges | {side: (48, 128)}, "dim_ranges": {side: (48, 256)}}
    model = replace(shipped, card=shipped.card.model_copy(update=changes))
    dim, bright = (
        model.refusal(
            DefocusMeasurement(STANDARD_GEOMETRY, Modulation(), np.zeros(0), Conditions(photons, None))
        )
        for photons in (3, 3.1)
    )
    assert (dim, bright) == ("", f"{side} is 256, outside its 48 to 128")


def test_refitting_changes_the_polynomial_alone_and_never_sees_test_objects(small, tmp_path):
    import h5py

    first = labapp.train(
        labapp.Simulation(small.objects, bench=small.bench), tmp_path / "a", Recipe(loss="mse", steps=9)
    )
    with pytest.raises(labapp.LabError, match=r"light level in photons per pixel is .* poisson-tv will work"):
        labapp.reconstruct(small.run, tmp_path / "result.h5", model=first)
    run = shutil.copy(small.run, tmp_path / "run.h5")
    with h5py.File(run, "r+") as file:  # reading any but a validation frame would now be an error
        for index in np.flatnonzero(file["entry/data/split"][()] != 1):
            file["entry/data/frames"][index] = 0
    refitted = labapp.train(run, tmp_path / "b", Recipe(steps=0), start_from=first)
    assert all(torch.equal(load_file(refitted)[name], value) for name, value in load_file(first).items())
    levels = labapp.info(refitted)["levels"]
    assert list(levels) == ["10", "1000"] and len(levels["10"]["polynomial"]["coefficients"]) == 7
    assert labapp.export(refitted, tmp_path / "curves.png").stat().st_size > 10_000


def test_a_sweep_reports_and_resumes(small, tmp_path, vgg_file, monkeypatch):
    monkeypatch.setattr("labapp_recon.analysis.vgg_probe._STEPS", 1)
    source, stages = labapp.Simulation(small.objects, photons=[10], bench=small.bench), set()
    labapp.sweep(source, tmp_path / "sweep", ["mse"], Recipe(steps=3))
    losses, options = (
        ["MSE", "vgg19:relu1_2+0.5"],
        {"vgg_weights": [vgg_file], "progress": lambda stage, *_: stages.add(stage)},
    )
    report = labapp.sweep(source, tmp_path / "sweep", losses, Recipe(steps=3), **options)
    assert [stage for stage in stages if "Training" in stage] == ["Training: vgg19:relu1_2+0.5 at 10"]
    rows = list(csv.DictReader((report.parent / "scores.csv").read_text().splitlines()))
    assert [row["loss"] for row in rows] == ["mse", "vgg19:relu1_2+0.5"]
    assert report.read_text("utf-8").count("<img") == len(list(report.parent.glob("*.png"))) == 4
    with pytest.raises(labapp.LabError, match="other settings"):
        labapp.sweep(source, tmp_path / "sweep", ["mse"], Recipe(steps=4))


def test_mixed_light_levels_are_learned_with_the_statistics_that_a_lone_frame_gets(
    small, tmp_path, monkeypatch
):
    monkeypatch.setattr("labapp_recon.defocus.learning.descent._BATCHES_BEFORE_FREEZING", 3)
    weights = load_file(labapp.train(small.run, tmp_path / "model", Recipe(loss="mse", steps=6)))
    assert {int(value) for name, value in weights.items() if name.endswith("num_batches_tracked")} == {3}
