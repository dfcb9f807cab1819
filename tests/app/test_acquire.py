import errno
import json
import os
import shutil
import threading

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labapp
from labapp.files import sole_writer
from labapp.storage.split import split_objects
from tests.support import stop_at


def test_the_layout_reads_in_plain_h5py(small):
    with h5py.File(small.run) as file:
        data = file["entry/data"]
        assert (data["frames"].shape, data["frames"].dtype, data["frames_done"][()]) == (
            (24, 126, 128),
            np.uint16,
            24,
        )
        assert np.array_equal(data["objects"], np.tile(np.load(small.objects)["images"], (2, 1, 1)))
        assert data["photons"][()] == pytest.approx(file["entry/simulator/true_photons"][()], rel=0.005)
        assert data["photons"][()] == pytest.approx([10] * 12 + [1000] * 12, rel=0.015)
        dark, beam = (
            file[f"entry/references/{name}_frames"][()].mean((1, 2, 3)) for name in ("dark", "beam")
        )
        assert beam - dark == pytest.approx([540, 1000], rel=0.02)
        assert "SIMULATED" in file["entry/title"].asstr()[()]
        assert np.array_equal(data["split"][:12], data["split"][12:])


def test_a_nexus_reader_finds_the_frames(small):
    from nexusformat.nexus import nxload

    signal = nxload(small.run).plottable_data.nxsignal
    assert (signal.nxname, signal.shape, signal.attrs["units"]) == ("frames", (24, 126, 128), "counts")


@pytest.mark.parametrize(("seed", "same"), [(1, True), (2, False)])
def test_a_seed_repeats_a_run(small, tmp_path, seed, same):
    again = labapp.acquire(
        tmp_path / "a.h5", bench=small.bench, objects=small.objects, photons=10, count=2, seed=seed
    )
    with labapp.Dataset(small.run) as first, labapp.Dataset(again) as second:
        assert np.array_equal(first.frame(1), second.frame(1)) == same


def test_repeats_stay_in_their_objects_split(small, tmp_path):
    request = {"objects": small.objects, "count": 4, "repeats": 2, "held_back": (0.25, 0.5), "sample": "=µ"}
    with labapp.Dataset(labapp.acquire(tmp_path / "a.h5", bench=small.bench, **request)) as dataset:
        assert np.bincount(dataset.split).tolist() == [2, 2, 4]
        assert np.array_equal(dataset.split[::2], dataset.split[1::2])
        assert np.array_equal(dataset.object(3), np.load(small.objects)["images"][1])
        assert not np.array_equal(dataset.frame(2), dataset.frame(3))
    assert labapp.info(tmp_path / "a.h5")["sample"] == "=µ"


def test_a_specimen_has_no_truth(small, cli):
    done = cli("acquire", "--bench", small.bench, "--objects=specimen", "--count=2", "--seed=0", "-o", "a.h5")
    assert done.status == 0, done.err
    facts = json.loads(cli("info", "a.h5", "--json").out)
    assert (facts["frames"], facts["has_objects"]) == (2, False)


def test_a_pattern_that_focuses_lowers_the_gain_for_itself_alone(small, tmp_path):
    radius2 = np.add.outer(*[(np.arange(32) - 15.5) ** 2] * 2)
    zone_plate = 255 * (np.cos(np.pi * radius2 * (36e-6 / 2.3) ** 2 / (632.8e-9 * 0.4 / 64)) > 0)
    np.savez(tmp_path / "o.npz", images=np.uint8([radius2 * 0, zone_plate, radius2 * 0]))
    run = labapp.acquire(tmp_path / "a.h5", bench=small.bench, objects=tmp_path / "o.npz", photons=10, seed=0)
    with labapp.Dataset(run) as dataset:
        gains = [dataset.conditions(index)[0].noise.em_gain for index in range(3)]
        assert gains[0] == gains[2] == 54 > gains[1]
        assert dataset.frame(1).max() < 2**14 - 1


@given(st.integers(3, 3000))
def test_every_split_gets_an_object(count):
    sizes = np.bincount(split_objects(count), minlength=3)
    assert sizes.min() >= 1 and sizes.sum() == count and sizes[0] >= 0.95 * count - 2


def test_overwriting_never_leaves_less(small, tmp_path):
    old = shutil.copy(small.run, tmp_path / "run.h5")
    request = {"bench": small.bench, "objects": small.objects, "overwrite": True}
    with pytest.raises(labapp.CancelledError):
        labapp.acquire(old, progress=stop_at("Recording", 0, labapp.CancelledError), **request)
    assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == small.run.read_bytes()
    with pytest.raises(labapp.CancelledError) as stopped:
        labapp.acquire(old, progress=stop_at("Recording", 2, labapp.CancelledError), **request)
    assert (tmp_path / "run.replaced.h5").read_bytes() == small.run.read_bytes()
    assert "run.replaced.h5" in stopped.value.__notes__[1]


def test_a_second_writer_is_refused(small, tmp_path):
    held, release = threading.Event(), threading.Event()

    def hold():
        with sole_writer(tmp_path / "run.h5"):
            held.set()
            release.wait()

    shutil.copy(small.run, tmp_path / "run.h5")
    (holder := threading.Thread(target=hold)).start()
    held.wait()
    try:
        with pytest.raises(labapp.LabError, match="being written by another job"):
            labapp.acquire(tmp_path / "run.h5", bench=small.bench, overwrite=True)
        with pytest.raises(labapp.LabError, match="being written by another job"):
            labapp.resume(tmp_path / "run.h5")
    finally:
        release.set()
        holder.join()
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]


def test_a_run_too_large_for_the_disk_is_refused_before_it_starts(small, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: shutil._ntuple_diskusage(10**9, 0, 10**8))
    done = cli("acquire", "--bench", small.bench, "--count", 5000, "-o", "a.h5")
    assert done.status == 1 and "100.0 MB free" in done.err and not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="blocks are claimed otherwise here")
def test_disk_space_is_claimed_before_the_first_frame(small, cli, tmp_path, monkeypatch):
    with pytest.raises(labapp.CancelledError):
        labapp.acquire(
            "a.h5",
            bench=small.bench,
            objects=small.objects,
            repeats=9,
            progress=stop_at("Rec", 1, labapp.CancelledError),
        )
    before = (tmp_path / "a.h5").stat()
    assert before.st_blocks * 512 >= before.st_size
    assert labapp.resume("a.h5").stat().st_size == before.st_size

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.posix_fallocate", full)
    done = cli("acquire", "--bench", small.bench, "--count", 1, "-o", "a.h5", "--overwrite")
    assert "No space left" in done.err and [path.name for path in tmp_path.iterdir()] == ["a.h5"]
    assert labapp.info("a.h5")["frames"] == 108
