"""Files that released versions wrote must open whole, for good."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import labapp
from labapp.bench.calibrations import load_calibration
from labapp.jobs.plan import RunPlan
from labapp_recon.metrics import pcc
from tests.support import damage

SAMPLES = Path(__file__).parents[1] / "formats"


def test_a_dataset_reconstructs_with_nothing_else(tmp_path):
    assert labapp.verify(SAMPLES / "dataset-1.h5").damaged == {}
    facts = labapp.info(SAMPLES / "dataset-1.h5")
    assert (facts["frames"], facts["photons_requested"], facts["sample"]) == (3, [100], "sample")
    result = labapp.reconstruct(SAMPLES / "dataset-1.h5", tmp_path / "result.h5", method="poisson-tv")
    assert labapp.evaluate(result).overall.pcc > 0.8


def test_a_model_gives_the_result_that_it_gave(tmp_path):
    again = labapp.reconstruct(
        SAMPLES / "dataset-1.h5", tmp_path / "result.h5", model=SAMPLES / "model-1.safetensors"
    )
    with labapp.Result(SAMPLES / "result-1.h5") as first, labapp.Result(again) as second:
        assert first.phase[:].std() > 0.1 > 2 * (second.phase[:] - first.phase[:]).std()
    assert labapp.evaluate(SAMPLES / "result-1.h5").overall.psnr_db == pytest.approx(8.81, abs=0.01)


def test_an_unrolled_model_of_version_1_gives_the_scores_that_it_gave(tmp_path):
    model = SAMPLES / "unrolled-1.safetensors"
    result = labapp.reconstruct(SAMPLES / "dataset-1.h5", tmp_path / "result.h5", model=model)
    assert labapp.evaluate(result, split="all").overall.psnr_db == pytest.approx(30.46, abs=0.1)


def test_an_unrolled_checkpoint_of_version_1_resumes_with_its_own_network(tmp_path):
    shutil.copy(SAMPLES / "unrolled-1.checkpoint", tmp_path)
    model = labapp.train(
        SAMPLES / "dataset-1.h5", tmp_path / "unrolled-1", labapp.Recipe("unrolled", steps=8)
    )
    first, second = (labapp.info(each) for each in (SAMPLES / "unrolled-1.safetensors", model))
    assert (second["widths"], second["preconditioned"]) == ([8], False)
    assert second["levels"]["100"]["validation_psnr_db"] == pytest.approx(
        first["levels"]["100"]["validation_psnr_db"], abs=0.3
    )


def test_a_bench_and_its_calibration_still_set_the_light(tmp_path):
    files = {"bench": SAMPLES / "bench-1.toml", "calibration": SAMPLES / "calibration-1.json"}
    with h5py.File(labapp.acquire(tmp_path / "run.h5", count=1, photons=10, seed=0, **files)) as file:
        assert file["entry/simulator/true_photons"][0] == pytest.approx(10, rel=0.05)


def test_a_measured_beam_stays_with_its_calibration_and_its_dataset(tmp_path):
    with labapp.Dataset(SAMPLES / "dataset-2.h5") as dataset:
        assert dataset.modality.geometry.light == load_calibration(SAMPLES / "calibration-2.json").beam.light
    again = labapp.reconstruct(SAMPLES / "dataset-2.h5", tmp_path / "result.h5")
    with labapp.Result(SAMPLES / "result-2.h5") as first, labapp.Result(again) as second:
        assert pcc(first.phase[0], second.phase[0]) > 0.98


def test_a_model_and_its_checkpoint_of_version_2_agree(tmp_path, monkeypatch):
    monkeypatch.setattr("labapp_recon.defocus.networks.architecture._DEFAULT_WIDTHS", {"plt-phenn": (8,)})
    shutil.copy(SAMPLES / "model-2.checkpoint", tmp_path)
    resumed = labapp.train(SAMPLES / "dataset-1.h5", tmp_path / "model-2", labapp.Recipe(loss="mse", steps=8))
    first, second = (
        labapp.info(each)["levels"]["100"] for each in (SAMPLES / "model-2.safetensors", resumed)
    )
    assert second["validation_psnr_db"] == pytest.approx(first["validation_psnr_db"], abs=0.5)


def test_a_plan_opens():
    assert RunPlan.load(SAMPLES / "plan-1.json") == RunPlan(photons="1.1, 10", count=7)
    assert RunPlan.load(SAMPLES / "plan-2.json") == RunPlan(objects="specimen", patterns=8)


def test_ptychography_files_open(tmp_path):
    again = labapp.reconstruct(SAMPLES / "ptychography-dataset-1.h5", tmp_path / "result.h5")
    assert labapp.evaluate(SAMPLES / "ptychography-result-1.h5").overall.psnr_db == pytest.approx(
        20.64, abs=0.01
    )
    assert labapp.evaluate(again).overall.psnr_db > 20


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.h5")), ids=lambda path: path.name)
def test_every_sample_opens_whole_and_stays_as_it_is(path, tmp_path):
    before = path.read_bytes()
    assert labapp.info(path)["frames"] and labapp.verify(path).damaged == {}
    for suffix in (".png", ".csv", ".tif"):
        assert labapp.export(path, tmp_path / f"out{suffix}").stat().st_size
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("dataset", "result", "options"),
    [
        ("bench-scan-1.h5", "bench-scan-result-1.h5", {}),
        ("led-stack-1.h5", "led-result-1.h5", {"fixed_leds": True}),
        ("hologram-1.h5", "hologram-result-1.h5", {"absorbing": True}),
    ],
)
def test_an_old_dataset_gives_the_amplitude_that_it_gave(tmp_path, dataset, result, options):
    again = labapp.reconstruct(SAMPLES / dataset, tmp_path / "result.h5", **options)
    with labapp.Result(SAMPLES / result) as first, labapp.Result(again) as second:
        assert pcc(first.amplitude[0], second.amplitude[0]) > 0.97 and not second.flagged.any()
        assert first.amplitude[0].mean() == pytest.approx(second.amplitude[0].mean(), rel=0.02)
    assert labapp.verify(again).damaged == {}


@pytest.mark.parametrize(("name", "photons"), [("unfinished-run-1.h5", 100), ("unfinished-scan-1.h5", 30)])
def test_an_unfinished_run_resumes(tmp_path, name, photons):
    run = labapp.resume(shutil.copy(SAMPLES / name, tmp_path))
    with labapp.Dataset(SAMPLES / name) as first, labapp.Dataset(run) as finished:
        assert len(first) == 1 < len(finished) == finished.frames_planned
        assert np.array_equal(first.measurement(0).frames, finished.measurement(0).frames)
        assert finished.photons == pytest.approx(photons, rel=0.06)
    assert labapp.verify(run).damaged == {}
    assert labapp.evaluate(labapp.reconstruct(run, tmp_path / "result.h5")).overall.pcc > 0.7


@pytest.mark.parametrize(("name", "part"), [("dataset-1.h5", "photons"), ("bench-scan-1.h5", "camera_state")])
def test_an_old_files_damage_is_still_found(tmp_path, name, part):
    assert list(labapp.verify(damage(SAMPLES / name, tmp_path, f"entry/data/{part}", 0)).damaged) == [0]


@pytest.mark.parametrize("version", [1, 2])
def test_a_generator_serves(tmp_path, version):
    run = labapp.simulate(tmp_path / "run.h5", scan=labapp.ApertureScan(16, 5.0), count=1, seed=0)
    result = labapp.reconstruct(
        run, tmp_path / "result.h5", model=SAMPLES / f"generator-{version}.safetensors"
    )
    assert labapp.evaluate(result, split="all").overall.pcc > 0.95


def test_checkpoints_resume(tmp_path, monkeypatch):
    monkeypatch.setattr("labapp_recon.defocus.networks.architecture._DEFAULT_WIDTHS", {"plt-phenn": (8,)})
    steps = []

    def progress(stage, done, total):
        steps.extend([done] * (stage == "Training"))

    for name in ("model-1.checkpoint", "generator-1.checkpoint"):
        shutil.copy(SAMPLES / name, tmp_path)
    labapp.train(
        SAMPLES / "dataset-1.h5", tmp_path / "model-1", labapp.Recipe(loss="mse", steps=8), progress=progress
    )
    recipe, scan = (
        labapp.GeneratorRecipe("dcgan", latents=4, steps=40, batch_size=8),
        labapp.ApertureScan(16, 5.0),
    )
    labapp.train_generator(tmp_path / "generator-1", recipe, objects="builtin", scan=scan, progress=progress)
    assert steps == [*range(5, 9), *range(30, 41)]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["model-{}.safetensors", "generator-{}.safetensors", "calibration-{}.json"])
def test_info_gives_the_version_of_the_file(name, version):
    assert labapp.info(SAMPLES / name.format(version))["format_version"] == version
