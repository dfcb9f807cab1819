"""Objects and jobs are known by their content, and no job replaces what is not its own."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import labapp
from labapp import Recipe
from labapp.jobs.examples import open_examples
from labapp.jobs.selftest import photon_checks
from labapp.storage.split import split_by_content
from labapp_drivers.simulated import scene
from tests.support import damage, smooth_objects, stop_at

QUICK = Recipe(loss="mse", steps=4)
OBJECTS = smooth_objects(12, 32)  # those of `small`
NEW_OBJECTS = smooth_objects(2, 32, seed=1)


@pytest.fixture(autouse=True)
def quick_training(monkeypatch):
    monkeypatch.setattr("labapp_recon.defocus.networks.architecture._DEFAULT_WIDTHS", {"plt-phenn": (8,)})
    monkeypatch.setattr("labapp_recon.defocus.learning.assessment._TOLERANCE_OBJECTS", 1)
    monkeypatch.setattr("labapp_recon.ptychography.generators.training._ASSESSING_STEPS", 2)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=80))
def test_copies_share_a_split(fingerprints):
    split = split_by_content(fingerprints, (0.3, 0.3))
    assert len(set(zip(fingerprints, split.tolist(), strict=True))) == len(set(fingerprints))


def test_a_recordings_copies_share_a_split(small, tmp_path):
    twice = np.concatenate([OBJECTS[:4], OBJECTS[:4]])
    for run in (
        labapp.acquire(tmp_path / "a.h5", bench=small.bench, objects=twice),
        labapp.simulate(tmp_path / "b.h5", scan=labapp.ApertureScan(16, 5.0), objects=twice),
    ):
        with labapp.Dataset(run) as dataset:
            assert dataset.split[:4].tolist() == dataset.split[4:].tolist() and set(dataset.split) == {
                0,
                1,
                2,
            }


def test_objects_given_for_testing_are_not_trained_on(small):
    with open_examples(labapp.Simulation(OBJECTS, test_objects=OBJECTS[:5], bench=small.bench)) as examples:
        trained = {each.tobytes() for each in (*examples.training_objects, *examples.validation_objects)}
    assert trained and not trained & {each.tobytes() for each in OBJECTS[:5]}


@pytest.mark.parametrize("trainee", ["network on a dataset", "network on images", "fine-tuned", "generator"])
def test_objects_that_a_model_learned_are_not_scored_when_recorded_again(small, tmp_path, trainee):
    def record(name, objects):
        if trainee == "generator":
            return labapp.simulate(tmp_path / name, scan=scan, objects=objects)
        return labapp.acquire(tmp_path / name, bench=small.bench, objects=objects, photons=10)

    scan = labapp.ApertureScan(16, 5.0, grid=3)
    model = tmp_path / "model"
    options = {"model": model}
    if trainee == "generator":
        labapp.train_generator(model, labapp.GeneratorRecipe("vae", steps=2), objects=OBJECTS, scan=scan)
        options["iterations"] = 2
    elif trainee == "fine-tuned":
        others = labapp.Simulation(smooth_objects(4, 32, seed=2), photons=10, bench=small.bench)
        labapp.train(others, model, QUICK, start_from=labapp.train(small.run, tmp_path / "first", QUICK))
    else:
        images = labapp.Simulation(small.objects, photons=10, bench=small.bench)
        labapp.train(small.run if "dataset" in trainee else images, model, QUICK)
    learned = OBJECTS[split_by_content(range(12)) != 2][::-3]
    mixed = labapp.reconstruct(record("a.h5", [*learned, *NEW_OBJECTS]), tmp_path / "ra.h5", **options)
    with labapp.Result(mixed) as result:
        assert result.seen.tolist() == [True] * 4 + [False] * 2
    assert (labapp.evaluate(mixed).split, labapp.evaluate(mixed).overall.frames) == ("unseen", 2)
    known = labapp.reconstruct(record("b.h5", learned), tmp_path / "rb.h5", **options)
    for split in (None, "test"):
        with pytest.raises(labapp.LabError, match="has learned from every object"):
            labapp.evaluate(known, split=split)
    assert labapp.evaluate(known, split="all").overall.frames == 4


def test_a_resumed_training_notices_each_changed_input(small, tmp_path):
    objects = shutil.copy(small.objects, tmp_path)
    source = labapp.Simulation(objects, bench=small.bench)
    recipe = replace(QUICK, learning_rate=0.001)
    first, second = (
        labapp.train(source, tmp_path / name, replace(QUICK, seed=len(name))) for name in ("a", "bb")
    )
    stop = stop_at("Training", 2, labapp.CancelledError)
    with pytest.raises(labapp.CancelledError):
        labapp.train(source, tmp_path / "cut", recipe, start_from=first, progress=stop)
    for start_from in (second, None):
        with pytest.raises(labapp.LabError, match="the model to start from"):
            labapp.train(source, tmp_path / "cut", recipe, start_from=start_from)
    np.savez(objects, images=255 - OBJECTS)
    with pytest.raises(labapp.LabError, match="the objects"):
        labapp.train(source, tmp_path / "cut", recipe, start_from=first)
    np.savez(objects, images=OBJECTS)
    resumed = labapp.train(source, tmp_path / "cut", recipe, start_from=first.rename(tmp_path / "renamed"))
    assert labapp.info(resumed)["history"]["run 2"]["steps_done"] == 4


@pytest.mark.parametrize("method", ["plt-phenn --loss mse", "vae"])
def test_training_names_a_damaged_measurement_and_goes_on(small, cli, tmp_path, method):
    run = small.run
    if method == "vae":
        run = labapp.simulate("scan.h5", scan=labapp.ApertureScan(16, 5.0, grid=3), objects=OBJECTS)
    index = split_by_content(range(12)).tolist().index(0)
    damaged = damage(Path(run), tmp_path, "entry/data/objects", index)
    trained = cli("train", damaged, "--method", *method.split(), "--steps", 40, "-o", "model")
    assert trained.status == 0 and f" {index} of {damaged} is damaged, and was left out" in trained.err


def test_a_sweep_keeps_neither_old_scores_nor_anothers_files(small, tmp_path):
    objects = shutil.copy(small.objects, tmp_path)
    scores = tmp_path / "sweep/scores.csv"

    def sweep():
        return labapp.sweep(labapp.Simulation(objects, bench=small.bench), tmp_path / "sweep", ["mse"], QUICK)

    def refuses_to_replace(text):
        scores.write_text(text)
        with pytest.raises(labapp.LabError, match=r"scores\.csv is not as a sweep wrote it"):
            sweep()
        assert scores.read_text() == text
        scores.unlink()

    (tmp_path / "sweep/models").mkdir(parents=True)
    refuses_to_replace("mine")
    assert sweep() == sweep()
    refuses_to_replace(scores.read_text() + "my remark")
    np.savez(objects, images=255 - OBJECTS)
    with pytest.raises(labapp.LabError, match="the objects"):
        sweep()


@pytest.mark.parametrize(("photons", "true_gain", "wrong_gains"), [(1.1, 54, (1, 30)), (100, 5, (1, 54))])
def test_an_em_gain_that_the_noise_contradicts_is_refused(small, tmp_path, photons, true_gain, wrong_gains):
    run = labapp.acquire(tmp_path / "run.h5", bench=small.bench, count=2, photons=photons, seed=0)
    frames = tifffile.imread(labapp.export(run, tmp_path / "frames.tif"))
    for gain in wrong_gains:
        with pytest.raises(labapp.LabError, match=f"contradicts an EM gain of {gain}"):
            labapp.import_frames(frames, tmp_path / "in.h5", bench=small.bench, em_gain=gain)
    right = labapp.import_frames(frames, tmp_path / "in.h5", bench=small.bench, em_gain=true_gain)
    with labapp.Dataset(right) as dataset:
        assert dataset.photons == pytest.approx(photons, rel=0.1)


@pytest.mark.parametrize("bias", ["none", "light", "gain", "stated gain"])
def test_the_self_tests_photon_check_can_fail(tmp_path, monkeypatch, bias):
    def biased(photons, camera, *others, read_out=scene.read_out):
        camera = replace(camera, electrons_per_count=1 / 1.03) if bias == "gain" else camera
        return read_out(photons * np.float32(1.03 if bias == "light" else 1), camera, *others)

    monkeypatch.setattr(scene, "read_out", biased)
    if bias == "stated gain":  # which the standard calibration copies
        monkeypatch.setattr(
            "labapp_drivers.simulated.truth.CameraTruth.gain", lambda self, setting: 1.03 * setting
        )
    with labapp.Dataset(labapp.acquire(tmp_path / "run.h5", count=1, seed=0)) as dataset:
        assert all(check.passed for check in photon_checks(dataset)) == (bias == "none")


HOLDER = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"


def test_a_file_in_use_is_not_called_damaged(small, tmp_path):
    run = shutil.copy(small.run, tmp_path / "run.h5")
    jobs = [labapp.info, labapp.verify, labapp.resume, lambda run: labapp.export(run, tmp_path / "run.csv")]
    if sys.platform == "win32":  # elsewhere an open file can be replaced
        jobs.append(lambda run: labapp.acquire(run, overwrite=True, progress=stop_at("", 0, AssertionError)))
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, run], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        for job in jobs:
            with pytest.raises(labapp.LabError, match="is in use"):
                job(run)
