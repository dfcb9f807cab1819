"""Files that released versions wrote must open whole, for good."""

from pathlib import Path

import h5py
import pytest

import labapp
from labapp.jobs.plan import RunPlan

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


def test_a_bench_and_its_calibration_still_set_the_light(tmp_path):
    files = {"bench": SAMPLES / "bench-1.toml", "calibration": SAMPLES / "calibration-1.json"}
    with h5py.File(labapp.acquire(tmp_path / "run.h5", count=1, photons=10, seed=0, **files)) as file:
        assert file["entry/simulator/true_photons"][0] == pytest.approx(10, rel=0.05)


def test_a_plan_opens():
    assert RunPlan.load(SAMPLES / "plan-1.json") == RunPlan(photons="1.1, 10", count=7)


def test_ptychography_files_open(tmp_path):
    again = labapp.reconstruct(SAMPLES / "ptychography-dataset-1.h5", tmp_path / "result.h5")
    assert labapp.evaluate(SAMPLES / "ptychography-result-1.h5").overall.psnr_db == pytest.approx(
        20.64, abs=0.01
    )
    assert labapp.evaluate(again).overall.psnr_db > 20
