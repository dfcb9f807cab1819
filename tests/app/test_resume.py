import shutil
import subprocess
import time

import h5py
import numpy as np
import pytest

import labapp
from labapp_drivers.errors import DeviceError
from tests.support import LABAPP, stop_at


def arrays(path, *names):
    with h5py.File(path) as file:
        return [file[name][()] for name in names]


def cut_off(small, path, frame, error=labapp.CancelledError, bench=None):
    with pytest.raises(error):
        request = {"objects": small.objects, "photons": [10, 1000], "seed": 1}
        labapp.acquire(
            path, bench=bench or small.bench, progress=stop_at("Recording", frame, error), **request
        )
    assert labapp.info(path)["frames"] == frame
    return path


@pytest.mark.parametrize(("frame", "error"), [(1, KeyboardInterrupt), (12, DeviceError), (17, OSError)])
def test_a_run_resumes_to_the_very_frames(small, tmp_path, frame, error):
    run = labapp.resume(cut_off(small, tmp_path / "a.h5", frame, error))
    names = "entry/data/frames", "entry/data/photons", "entry/references/dark_frames"
    for resumed, unbroken in zip(arrays(run, *names), arrays(small.run, *names), strict=True):
        assert np.array_equal(resumed, unbroken)
    assert labapp.verify(run).damaged == {}


@pytest.mark.parametrize("delay_s", [0.0, 0.08])
def test_a_killed_run_keeps_what_it_counted(small, tmp_path, delay_s):
    run, request = (
        tmp_path / "a.h5",
        {"bench": small.bench, "objects": small.objects, "repeats": 10, "seed": 3},
    )
    options = [f"--{name}={value}" for name, value in request.items()]
    with subprocess.Popen([*LABAPP, "acquire", "-o", run, *options], stderr=subprocess.DEVNULL) as process:
        while not run.exists() and process.poll() is None:
            time.sleep(0.005)
        time.sleep(delay_s)
        process.kill()
    (unbroken,) = arrays(labapp.acquire(tmp_path / "b.h5", **request), "entry/data/frames")
    frames, done = arrays(run, "entry/data/frames", "entry/data/frames_done")
    assert np.array_equal(frames[:done], unbroken[:done])
    assert np.array_equal(arrays(labapp.resume(run), "entry/data/frames")[0], unbroken)


def test_the_first_command_with_resume_added_finishes_the_run(small, cli, tmp_path):
    cut_off(small, tmp_path / "a.h5", 20)
    request = ["--bench", small.bench, "--objects", small.objects, "--photons", "10,1000", "--seed", 1]
    for _ in range(2):
        assert cli("acquire", "--resume", "-o", "a.h5", *request).status == 0
        assert labapp.info("a.h5")["complete"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"photons": 10}, "the light was"),
        ({"seed": 2}, "the seed was 1"),
        ({"count": 5}, "count of objects was 12"),
        ({"repeats": 2}, "repeats was 1"),
        ({"objects": "builtin"}, "other objects"),
    ],
)
def test_another_plan_is_refused(small, tmp_path, change, cause):
    run = cut_off(small, tmp_path / "a.h5", 2)
    before = run.read_bytes()
    with pytest.raises(labapp.LabError, match=cause):
        labapp.resume(run, **change)
    assert run.read_bytes() == before


def test_an_edited_bench_is_refused_and_a_lost_one_is_not_needed(small, tmp_path):
    bench = shutil.copy(small.bench, tmp_path / "bench.toml")
    run = cut_off(small, tmp_path / "a.h5", 22, bench=bench)
    bench.write_text(bench.read_text().replace("632.8", "532"))
    with pytest.raises(labapp.LabError, match=r"wavelength_nm was 632\.8, and is now 532"):
        labapp.resume(run)
    bench.unlink()
    assert labapp.info(labapp.resume(run))["complete"]


def test_a_reconstruction_resumes_only_with_the_same_settings(small, tmp_path):
    def reconstruct(name, iterations, progress):
        return labapp.reconstruct(
            small.run, tmp_path / name, method="gerchberg-saxton", iterations=iterations, progress=progress
        )

    names = "entry/reconstruction/phase", "entry/reconstruction/misfit"
    unbroken = arrays(reconstruct("whole.h5", 2, stop_at("nothing", 0, None)), *names)
    for name, iterations, starts_at in (("same.h5", 2, 9), ("other.h5", 3, 0)):
        with pytest.raises(labapp.CancelledError):
            reconstruct(name, iterations, stop_at("Reconstructing", 9, labapp.CancelledError))
        assert not (tmp_path / name).exists()
        seen = []
        resumed = arrays(
            reconstruct(name, 2, lambda stage, done, total, seen=seen: seen.append(done)), *names
        )
        assert seen[0] == starts_at
        assert all(map(np.array_equal, resumed, unbroken, strict=True))
    assert len(list(tmp_path.iterdir())) == 3
