"""Damage to one measurement costs only that one, in every modality."""

import csv

import numpy as np
import pytest
import tifffile

import labapp
from tests.modalities.test_contract import frames, images
from tests.support import damage, stop_at


@pytest.mark.parametrize("index", [0, -1])
def test_a_damaged_measurement_is_named_and_skipped(case, tmp_path, index):
    count = len(case.truth)
    index %= count
    damaged = damage(case.dataset, tmp_path, "entry/data/frames", index)
    if count == 1:
        with pytest.raises(labapp.LabError, match="damaged"):
            labapp.reconstruct(damaged, tmp_path / "r.h5", **case.options)
        return
    whole = iter(np.delete(images(case.result), index, 0))
    result = labapp.reconstruct(damaged, tmp_path / "r.h5", method=lambda measurement: next(whole))
    with labapp.Result(result) as stored:
        assert np.flatnonzero(stored.skipped).tolist() == [index] and stored.flagged[index]
        assert f"{index} was skipped" in stored.notes(index)[-1] and "damaged" in stored.notes(index)[-1]
    assert not images(result)[index].any() and labapp.verify(result).damaged == {}
    assert np.array_equal(np.delete(images(result), index, 0), np.delete(images(case.result), index, 0))
    rows = list(csv.DictReader(labapp.export(result, tmp_path / "r.csv").read_text().splitlines()))
    assert [row["skipped"] for row in rows] == [str(int(each == index)) for each in range(count)]
    if case.scored:
        found = labapp.evaluate(result)
        assert found.left_out == (index,) and found.overall.pcc > case.least_pcc


def test_a_method_that_refuses_one_measurement_goes_on(case, tmp_path):
    outcomes = iter([None, *images(case.result)[1:]])

    def method(measurement):
        if (outcome := next(outcomes)) is None:
            raise labapp.LabError("It has no light.")
        return outcome

    if len(case.truth) == 1:
        with pytest.raises(labapp.LabError, match="no light"):
            labapp.reconstruct(case.dataset, tmp_path / "r.h5", method=method)
        assert not list(tmp_path.iterdir())
    else:
        assert (
            labapp.info(labapp.reconstruct(case.dataset, tmp_path / "r.h5", method=method))["frames_skipped"]
            == 1
        )


def test_an_export_leaves_a_damaged_measurement_blank_and_names_it(case, cli, tmp_path):
    exported = cli("export", damage(case.dataset, tmp_path, "entry/data/frames", 0), "-o", "run.tif")
    assert exported.status == 0 and " 0 of " in exported.err and "left blank" in exported.err
    expected = frames(case.dataset)
    expected[0] = 0
    assert np.array_equal(tifffile.imread("run.tif").ravel(), expected.ravel())


def test_a_damaged_true_object_costs_only_its_score(small, tmp_path):
    damaged = damage(small.run, tmp_path, "entry/data/objects", 0)
    result = labapp.reconstruct(damaged, tmp_path / "r.h5", method="approximant")
    assert images(result)[0].any() and labapp.evaluate(result).left_out == (0,)


def test_a_stopped_job_keeps_its_skips_and_the_terminal_names_them(small, cli, tmp_path):
    damaged = damage(small.run, tmp_path, "entry/data/frames", 1)
    stop = stop_at("Reconstructing", 17, labapp.CancelledError)
    with pytest.raises(labapp.CancelledError):
        labapp.reconstruct(damaged, "r.h5", method="approximant", progress=stop)
    printed = cli("reconstruct", damaged, "--method", "approximant", "-o", "r.h5")
    assert printed.status == 0 and "1 SKIPPED, and left blank (number 1)" in printed.err
    unbroken = labapp.reconstruct(damaged, "unbroken.h5", method="approximant")
    assert np.array_equal(images("r.h5"), images(unbroken))
