"""Every kind of job as installed, with thread variables set, and beside one busy process."""

import os
from pathlib import Path

import numpy as np
import pytest

import labapp
from tests.benchmarks.timing import command_seconds, one_busy_process
from tests.calibration.support import bench_text
from tests.drivers.small_bench import small_bench_text
from tests.modalities.cases import cells, hologram_frames
from tests.ptychography import led_stacks
from tests.specimen.support import bench_with
from tests.support import smooth_objects

pytestmark = pytest.mark.benchmark

CORES = str(os.cpu_count())
SETTINGS = {
    "OMP_NUM_THREADS=1": {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    f"OPENBLAS_NUM_THREADS={CORES}": {"OPENBLAS_NUM_THREADS": CORES},
    "long spins": {"OMP_WAIT_POLICY": "ACTIVE", "GOMP_SPINCOUNT": "300000"},  # GNU OpenMP's own count
}


def reconstruct(run, *options):
    return ["reconstruct", run, *options, "-o", "result.h5"]


def network():
    return reconstruct(labapp.acquire("run.h5", count=1, repeats=16, seed=0))


def poisson_tv():
    return reconstruct(labapp.acquire("run.h5", count=1, seed=0), "--method", "poisson-tv")


def specimen():
    bench = bench_with("still")
    return reconstruct(labapp.acquire("run.h5", bench=bench, objects="specimen", count=1, seed=0))


def hologram():
    frames = hologram_frames(cells(1, 256), [80e-6])
    optics = {"wavelength_m": 532e-9, "pixel_m": 1e-6, "distance_m": 80e-6}
    return reconstruct(labapp.import_frames(frames, "run.h5", **optics))


def masked_fit():
    return reconstruct(labapp.simulate("run.h5", count=2, fraction=0.01, seed=0))


def deep_ptych_plus():
    return reconstruct(
        labapp.simulate("run.h5", count=1, fraction=0.01, seed=0), "--method", "deep-ptych-plus"
    )


def led_array():
    sines = led_stacks.sines_of(led_stacks.led_offsets_m(7))
    frames = led_stacks.stack_of(led_stacks.specimen((256, 256), grain_px=4), (64, 64), sines)
    optics = {"wavelength_m": led_stacks.WAVELENGTH_M, "pixel_m": led_stacks.PIXEL_M}
    optics |= {"numerical_aperture": led_stacks.NA, "leds": sines, "units": "amplitudes"}
    return reconstruct(labapp.import_frames(frames, "run.h5", **optics))


def calibrate():
    Path("bench.toml").write_text(bench_text(), "utf-8")
    return ["calibrate", "--bench", "bench.toml", "--seed", 0, "-o", "calibration.json"]


def train():
    Path("bench.toml").write_text(small_bench_text(shrink=4), "utf-8")
    run = labapp.acquire("run.h5", bench="bench.toml", count=12, seed=0)
    return ["train", run, "--loss", "npcc", "--steps", 20, "-o", "model.safetensors"]


def train_generator():
    np.savez("images.npz", images=smooth_objects(40, 56))
    return ["train", "--method", "vae", "--objects", "images.npz", "--steps", 12, "-o", "vae.safetensors"]


def acquire():
    return ["acquire", "--count", 4, "--seed", 0, "-o", "run.h5"]


def import_frames():
    labapp.export(labapp.acquire("run.h5", count=1, repeats=8, seed=0), "frames.tif")
    return ["import", "frames.tif", "-o", "imported.h5"]


RECONSTRUCTIONS = [network, poisson_tv, specimen, hologram, masked_fit, deep_ptych_plus, led_array]


@pytest.mark.parametrize("job", [*RECONSTRUCTIONS, calibrate, train, train_generator, acquire, import_frames])
def test_no_setting_is_quicker_and_a_busy_process_does_not_stall_it(job, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp(job.__name__))
    arguments = job()
    installed_s = command_seconds(*arguments)
    with one_busy_process():
        busy_s = command_seconds(*arguments)
    set_s = {name: command_seconds(*arguments, **variables) for name, variables in SETTINGS.items()}
    print(
        f"\n{job.__name__}: as installed {installed_s:.2f} s",
        f"beside a busy process {busy_s / installed_s:.2f} x",
        *(f"{name} {time_s / installed_s:.2f} x" for name, time_s in set_s.items()),
        sep=", ",
        end=" ",
    )
    assert installed_s <= 1.2 * min(set_s.values())
    assert busy_s <= 2.5 * installed_s
