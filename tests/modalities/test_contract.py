"""What every kind of measurement must do, a toy one included."""

import csv
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import labapp
from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities import all_modalities
from labapp.views.review import review
from labapp_recon.metrics import pcc
from tests.modalities.cases import CASES
from tests.support import damage, stop_at


def images(result):
    with labapp.Result(result) as stored:
        return stored.images[stored.modality.quantity][:]


def frames(dataset):
    with labapp.Dataset(dataset) as stored:
        return stored.frames[:]


def test_it_is_described_and_whole(case):
    facts = labapp.info(case.dataset)
    assert facts["complete"] and facts["ended"] >= facts["started"] and facts["frames"] == len(case.truth)
    assert bool(facts["devices"]) == case.recorded and facts["has_objects"] == case.scored
    assert labapp.verify(case.dataset).damaged == labapp.verify(case.result).damaged == {}


def test_the_default_method_finds_the_object_and_judges_it(case):
    assert min(map(pcc, images(case.result), case.truth, strict=True)) > case.least_pcc
    with h5py.File(case.result) as file:
        group = file["entry/reconstruction"]
        assert group["misfit"].shape == (len(case.truth),) and (group["misfit"][()] < 1).all()
        assert not group["flagged"][()].any()


def test_a_wrong_picture_is_flagged(case, tmp_path):
    wrong = iter(case.truth[:, ::-1, ::-1] * 2)
    result = labapp.reconstruct(case.dataset, tmp_path / "r.h5", method=lambda measurement: next(wrong))
    with labapp.Result(result) as stored:
        assert stored.flagged.all() and (stored.misfit > 1).all()


def test_it_is_scored_only_against_a_known_truth(case):
    if case.scored:
        found = labapp.evaluate(case.result).overall
        assert found.pcc == pytest.approx(
            np.mean(list(map(pcc, images(case.result), case.truth, strict=True))), abs=1e-4
        )
    else:
        with pytest.raises(labapp.LabError, match="no true objects"):
            labapp.evaluate(case.result)


def test_a_job_that_is_cut_off_loses_nothing_and_leaves_nothing_false(case, tmp_path):
    output, exposures = tmp_path / "run.h5", labapp.info(case.dataset)["exposures_each"]
    stop = (
        stop_at("Recording", exposures + exposures // 2, KeyboardInterrupt)
        if case.recorded
        else stop_at("Storing", 1, KeyboardInterrupt)
    )
    with pytest.raises(KeyboardInterrupt):
        case.make(output, progress=stop)
    if not case.recorded:
        assert not list(tmp_path.iterdir())
        return
    assert np.array_equal(frames(output), frames(case.dataset)[:1]) and not labapp.info(output)["ended"]
    assert labapp.verify(labapp.resume(output)).damaged == {}
    assert np.array_equal(frames(output)[0], frames(case.dataset)[0]) and labapp.info(output)["ended"]
    assert (
        min(
            map(
                pcc,
                images(labapp.reconstruct(output, tmp_path / "r.h5", **case.options)),
                case.truth,
                strict=True,
            )
        )
        > case.least_pcc
    )


KILLED = """
import os, sys
from pathlib import Path
from tests.modalities.cases import CASES

def progress(stage, done, total):
    if stage.startswith(("Recording", "Storing")) and done >= max(total - 1, 1):
        os._exit(9)

CASES[sys.argv[1]](Path(sys.argv[2])).make(sys.argv[3], progress=progress)
"""


def test_a_killed_job_keeps_what_it_counted_and_is_finished(case, tmp_path):
    output = tmp_path / "run.h5"
    command = [sys.executable, "-c", KILLED, case.name, case.dataset.parent, output]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 9
    assert output.exists() == case.recorded
    if case.recorded:
        assert np.array_equal(frames(output), frames(case.dataset)[:-1])
    finished = labapp.resume(output) if case.recorded else case.make(output)
    assert labapp.verify(finished).damaged == {} and labapp.info(finished)["complete"]


def test_a_stopped_reconstruction_ends_like_an_unbroken_one(case, tmp_path):
    with pytest.raises(labapp.CancelledError):
        labapp.reconstruct(
            case.dataset,
            tmp_path / "r.h5",
            progress=stop_at("Reconstructing by", 1, labapp.CancelledError),
            **case.options,
        )
    assert not (tmp_path / "r.h5").exists()
    np.testing.assert_allclose(
        images(labapp.reconstruct(case.dataset, tmp_path / "r.h5", **case.options)),
        images(case.result),
        atol=0.05,
    )


@pytest.mark.parametrize("name", ["frames", "camera_state", "photons", "time"])
def test_damage_to_a_measurement_is_named(case, tmp_path, name):
    last = len(case.truth) - 1
    assert list(labapp.verify(damage(case.dataset, tmp_path, f"entry/data/{name}", last)).damaged) == [last]


@pytest.mark.parametrize("name", ["misfit", "flagged", "evidence", "signal"])
def test_damage_to_an_estimate_is_named(case, tmp_path, name):
    with labapp.Result(case.result) as stored:
        name = stored.modality.quantity if name == "signal" else name
    assert list(labapp.verify(damage(case.result, tmp_path, f"entry/reconstruction/{name}", 0)).damaged) == [
        0
    ]


def test_all_that_is_written_once_is_checked(case, tmp_path):
    with h5py.File(case.dataset) as file:
        names = [f"instrument/{name}" for name in file["entry/instrument"]]
    for name in (*names, "origin", "notes", "data/split", "data/photons_requested", "data/level_index"):
        with h5py.File(shutil.copy(case.dataset, tmp_path / "changed.h5"), "r+") as file:
            item = file["entry"][name]
            item[()] = item[()] + b" " if item.dtype.kind == "O" else np.nan_to_num(item[()]) + 1
        with pytest.raises(labapp.LabError, match=f"{name} does not match its checksum"):
            labapp.verify(tmp_path / "changed.h5")


def test_it_exports(case, tmp_path):
    for name, file in (("run", case.dataset), ("result", case.result)):
        with Image.open(labapp.export(file, tmp_path / f"{name}.png")) as figure:
            assert figure.width > 600
        rows = list(csv.DictReader(labapp.export(file, tmp_path / f"{name}.csv").read_text().splitlines()))
        assert len(rows) == len(case.truth)
    stack = tifffile.imread(labapp.export(case.dataset, tmp_path / "run.tif"))
    assert np.array_equal(stack.ravel(), frames(case.dataset).ravel())
    stack = tifffile.imread(labapp.export(case.result, tmp_path / "result.tif"), squeeze=False)
    assert np.array_equal(
        stack.reshape(len(case.truth), -1, *case.truth.shape[1:])[:, 0], images(case.result)
    )


def test_the_window_reviews_it(case):
    shown = review(case.result, 0)
    assert np.array_equal(shown.compared[0].panels[0].image, images(case.result)[0])
    shown = review(case.dataset, 0, [MethodChoice(**case.options)])
    assert shown.frame and bool(shown.truth) == case.scored and (shown.compared or shown.notes)
    assert all(pcc(each.panels[0].image, case.truth[0]) > case.least_pcc for each in shown.compared)


def test_the_forward_model_gives_the_frames_and_has_a_gradient(case):
    with labapp.Dataset(case.dataset) as dataset, labapp.Result(case.result) as result:
        measurement, found = dataset.measurement(0), result.estimate(0)
    amplitude = None if found.amplitude is None else torch.tensor(found.amplitude)
    phase = torch.zeros(measurement.shape) if found.phase is None else torch.tensor(found.phase)
    expected = measurement.forward(phase.requires_grad_(), amplitude)
    kept = measurement.frames != 0
    assert expected.shape == measurement.frames.shape
    assert pcc(expected.detach().numpy()[kept], measurement.frames[kept].astype(float)) > 0.9
    assert float(expected.detach().mean()) == pytest.approx(measurement.frames.mean(), rel=0.1)
    assert torch.autograd.grad(expected.square().sum(), phase)[0].isfinite().all()


def test_a_data_loader_takes_it(case):
    with labapp.Dataset(case.dataset) as dataset, pickle.loads(pickle.dumps(dataset)) as copy:
        (batch,) = torch.utils.data.DataLoader(copy, batch_size=8)
    assert np.array_equal(batch["frame"].numpy(), frames(case.dataset))
    assert ("object" in batch, "photons" in batch) == (case.scored, case.recorded)


def test_every_modality_has_a_case():
    assert {each.name for each in all_modalities()} == {
        "defocus",
        "specimen",
        "aperture-scan",
        "hologram",
        "led-array",
        "phase-steps",
    }
    assert len(CASES) >= len(all_modalities())


def test_nothing_else_asks_which_kind_it_has():
    package = Path(labapp.__file__).parent
    names = "Defocus|Specimen|Scan|Hologram|LedArray|Microscope|ApertureScan|\\w+Measurement"
    asking = re.compile(rf"isinstance\(.*\b({names})\b|modality\.name (==|!=|in )|if .*config\.scan\b")
    exempt = ("modalities", "migrations.py", "bench_file.py")
    paths = [path for path in package.rglob("*.py") if not set(exempt) & set(path.relative_to(package).parts)]
    assert [path.name for path in paths if asking.search(path.read_text("utf-8"))] == []
