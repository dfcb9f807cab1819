"""Kills, full disks and long runs. POSIX only."""

import contextlib
import multiprocessing
import re
import shutil
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import labapp
from tests.drivers.small_bench import small_bench_text
from tests.support import stop_at

pytestmark = [
    pytest.mark.benchmark,
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and tmpfs"),
]


def record(path, request, counted):
    def progress(stage, done, total):
        counted.value = done if stage == "Recording" else counted.value

    (labapp.resume if path.exists() else labapp.acquire)(path, progress=progress, **request)


def frames_of(path):
    with h5py.File(path) as file:
        return file["entry/data/frames"][: file["entry/data/frames_done"][()]]


@pytest.mark.parametrize(
    ("kills", "standard"), [(180, False), (20, True)], ids=["small sensor", "standard bench"]
)
def test_kills_at_random_moments(small, tmp_path, kills, standard):
    """Each run is killed and resumed until it is complete. The small sensor spends more time writing."""
    request = {
        "bench": None if standard else small.bench,
        "objects": small.objects,
        "photons": [1.1, 100],
        "seed": 5,
    }
    request["repeats"] = 1 if standard else 8
    unbroken = frames_of(labapp.acquire(tmp_path / "unbroken.h5", **request))
    context, rng, run, runs = (
        multiprocessing.get_context("forkserver"),
        np.random.default_rng(0),
        tmp_path / "run.h5",
        0,
    )
    context.set_forkserver_preload(
        [__name__, "labapp.jobs.resume", "torch", "pymmcore_plus", "slmsuite.hardware.slms.slm"]
    )
    frames = ()
    while kills > 0 or run.exists():
        counted = context.Value("i", -1, lock=False)
        process = context.Process(target=record, args=(run, request, counted))
        process.start()
        # Most kills wait until frames are flowing; the rest fall while the light is being set.
        awaited = len(frames) + (rng.random() < 0.85)
        while counted.value < awaited and process.is_alive():
            time.sleep(0.001)
        process.join(rng.uniform(0, 0.6 if standard else 0.06) if kills > 0 else None)
        kills -= process.is_alive()
        process.kill()
        process.join()
        frames = frames_of(run)
        assert len(frames) >= counted.value and np.array_equal(frames, unbroken[: len(frames)])
        assert not labapp.verify(run).damaged
        if len(frames) == len(unbroken):
            run.unlink()
            frames, runs = (), runs + 1
    print(f"\n{runs} runs resumed to the very frames", end="")


def test_a_disk_that_fills(small, tmp_path):
    disk, request = (
        tmp_path / "disk",
        {"objects": small.objects, "count": 4, "photons": [1.1, 100], "seed": 5},
    )
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=130m", "tmpfs", disk], check=False).returncode:
        pytest.skip("mounting a small disk needs root")

    def fill():
        with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(2**16)):
                pass
        assert shutil.disk_usage(disk).free == 0

    def fill_then_stop(stage, done, total):
        if (stage, done) == ("Recording", 1):
            fill()
        stop_at("Recording", 6, labapp.CancelledError)(stage, done, total)

    try:
        with pytest.raises(labapp.CancelledError):
            labapp.acquire(disk / "run.h5", progress=fill_then_stop, **request)
        fill()
        resumed = frames_of(labapp.resume(disk / "run.h5"))
        assert np.array_equal(resumed, frames_of(labapp.acquire(tmp_path / "unbroken.h5", **request)))
        with pytest.raises(labapp.LabError, match=r"0\.00 GB free"):
            labapp.acquire(disk / "run.h5", overwrite=True, **request)
    finally:
        subprocess.run(["umount", disk], check=True)


def measured(*arguments):
    """Seconds and peak megabytes of one command."""
    started_s = time.perf_counter()
    script = "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read())); "
    command = [
        sys.executable,
        "-c",
        script + "runpy.run_module('labapp')",
        *map(str, arguments),
        "--overwrite",
    ]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - started_s, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1e3


def test_memory_is_flat_and_time_is_level(small, tmp_path):
    """On a 252 x 256 sensor, where 5,000 frames are 650 MB."""
    bench, run, found = tmp_path / "bench.toml", tmp_path / "run.h5", {}
    bench.write_text(small_bench_text(shrink=4), "utf-8")
    for frames in (500, 5000):
        for name, *arguments in (
            (
                "acquire",
                "--bench",
                bench,
                "--objects",
                small.objects,
                "--count",
                10,
                "--repeats",
                frames // 10,
                "-o",
                run,
            ),
            ("train", run, "--loss", "npcc", "--steps", frames // 50, "-o", tmp_path / "model"),
            ("reconstruct", run, "--model", tmp_path / "model", "-o", tmp_path / "result.h5"),
            ("export", run, "-o", tmp_path / "frames.tif"),
        ):
            time_s, peak_mb = measured(name, *arguments)
            found[name, frames] = time_s / frames, peak_mb
            print(f"\n{name} of {frames}: {time_s / frames * 1e3:.2f} ms a frame, {peak_mb:.0f} MB", end="")
    for name in ("acquire", "train", "reconstruct", "export"):
        assert np.all(np.divide(found[name, 5000], found[name, 500]) < 1.2)
