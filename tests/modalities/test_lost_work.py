"""Work is neither lost nor misreported, in any modality."""

import csv
import shutil
from contextlib import suppress
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import tifffile

import labapp
from labapp_recon.precision import device_name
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


@pytest.mark.parametrize("name", ["frames", "camera_state", "photons"])
def test_resume_records_a_damaged_measurement_again_and_no_other(case, tmp_path, name):
    damaged = damage(case.dataset, tmp_path, f"entry/data/{name}", 0)
    if not case.recorded:
        with pytest.raises(labapp.LabError, match="cannot be resumed"):
            labapp.resume(damaged)
        return
    assert labapp.verify(labapp.resume(damaged)).damaged == {} and labapp.info(damaged)["complete"]
    with labapp.Dataset(case.dataset) as first, labapp.Dataset(damaged) as mended:
        newer = mended.read("data/time") > first.read("data/time")
        assert np.flatnonzero(newer).tolist() == [0]
        assert np.array_equal(mended.frames[:], first.frames[:])


def test_resume_mends_a_levels_references_and_restores_objects(small, tmp_path):
    run = damage(small.run, tmp_path, "entry/references/offset_counts", 1)
    for index in (2, 3, 15):  # object 3 is lost at both levels
        run = damage(run, tmp_path, "entry/data/objects", index)
    with pytest.raises(labapp.LabError, match=r"frame 3 .* --objects"):
        labapp.resume(run)
    assert labapp.verify(labapp.resume(run, objects=small.objects)).damaged == {}
    with labapp.Dataset(small.run) as first, labapp.Dataset(run) as mended:
        assert np.array_equal(mended.objects[:], first.objects[:])
        assert mended.photons == pytest.approx(first.photons, rel=0.01)


def test_a_specimens_usable_frames_are_never_replaced(small, tmp_path):
    run = labapp.acquire(tmp_path / "run.h5", bench=small.bench, objects="specimen", count=3, photons=10)
    damaged = damage(
        damage(run, tmp_path, "entry/references/dark_frames", 0), tmp_path, "entry/data/frames", 1
    )
    kept = (frames(labapp.resume(damaged)) == frames(run)).reshape(3, -1).all(1)
    assert kept.tolist() == [True, False, True]


def test_a_mended_frame_is_solved_when_the_job_is_repeated(small, tmp_path):
    damaged = damage(small.run, tmp_path, "entry/data/frames", 1)
    with pytest.raises(MemoryError):
        stop = stop_at("Reconstructing", 17, MemoryError)
        labapp.reconstruct(damaged, tmp_path / "r.h5", method="approximant", progress=stop)
    assert len(images(tmp_path / ".r.partial.h5")) == 17
    result = labapp.reconstruct(labapp.resume(damaged), tmp_path / "r.h5", method="approximant")
    assert labapp.info(result)["frames_skipped"] == 0


def test_any_changed_value_is_noticed(case, tmp_path):
    """Only the count of frames and the end time, which a run rewrites, and the simulator's log are free."""
    for original in (case.dataset, case.result):
        with h5py.File(original) as file:
            names = []
            file.visititems(lambda name, item, names=names: names.extend([name] * hasattr(item, "dtype")))
        unnoticed = set()
        for name in names:
            with h5py.File(shutil.copy(original, tmp_path / "changed.h5"), "r+") as file:
                item = file[name]
                if (
                    item.chunks or not item.size
                ):  # HDF5 checks these itself, so only damage behind its back counts
                    continue
                values = np.array(item[()], item.dtype)
                if item.dtype.kind == "O":
                    values.flat[0] += b" "
                else:
                    values.reshape(-1).view(np.uint8)[0] ^= 1
                item[()] = values
            with suppress(labapp.LabError):
                unnoticed |= (
                    set() if labapp.verify(tmp_path / "changed.h5").damaged else {name.split("/")[-1]}
                )
        assert unnoticed <= {"frames_done", "end_time", "true_photons"}


def test_each_result_names_its_compute_device(case):
    assert labapp.info(case.result)["settings"]["device"] in ("CPU", device_name())


def test_a_nearly_full_disk_is_refused_with_true_figures(case, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=2_500_000))
    for job in (
        lambda: case.make(tmp_path / "out.h5"),
        lambda: labapp.reconstruct(
            case.dataset, tmp_path / "out.h5", method=lambda measurement: images(case.result)[0]
        ),
        lambda: labapp.export(case.dataset, tmp_path / "out.tif"),
    ):
        with pytest.raises(
            labapp.LabError, match=r"[/\\]out\.\w+ will need [1-9][\d.]* [kM]B.* has 2\.5 MB free"
        ):
            job()
        assert not list(tmp_path.iterdir())


def test_a_limit_on_file_size_is_an_error_and_no_crash(case, tmp_path):
    resource = pytest.importorskip("resource", reason="Windows has no limit on a process's file sizes")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    picture = images(case.result)[0]
    for name, job in {
        "a.h5": case.make,
        "b.h5": lambda output: labapp.reconstruct(case.dataset, output, method=lambda measurement: picture),
        "c.tif": lambda output: labapp.export(case.dataset, output),
        "d.csv": lambda output: labapp.export(case.result, output),
    }.items():
        size_bytes = job(tmp_path / name).stat().st_size
        (tmp_path / name).unlink()
        for limit_bytes in (0, size_bytes - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, usual[1]))
            try:
                with pytest.raises(labapp.LabError, match=f"{name} .* large"):
                    job(tmp_path / name)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)
            assert not list(tmp_path.iterdir())
