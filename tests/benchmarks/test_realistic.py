"""Calibrates ten realistic benches, and compares each with the same bench without its flaws."""

import time

import h5py
import numpy as np
import pytest

import labapp
from labapp.bench_file import parse_bench, preset_text

pytestmark = pytest.mark.benchmark

SEEDS = range(101, 111)  # the beam step was developed on seeds 0 and 5
LEVELS = (1.1, 100)
PHOTOGRAPHS = 6


def scored(preset, seed, folder, objects):
    config = parse_bench(preset_text(preset, seed))
    start_s = time.process_time()
    calibration = labapp.calibrate(folder / "cal.json", bench=config, seed=seed, overwrite=True)
    cpu_s = time.process_time() - start_s
    run = labapp.acquire(
        folder / "run.h5",
        bench=config,
        calibration=calibration,
        objects=objects,
        count=PHOTOGRAPHS,
        photons=LEVELS,
        seed=seed + 1000,
        overwrite=True,
    )
    with h5py.File(run) as file:
        error = np.abs(file["entry/data/photons"][()] / file["entry/simulator/true_photons"][()] - 1).max()
    scores = labapp.evaluate(labapp.reconstruct(run, folder / "result.h5", overwrite=True), split="all")
    figures = [*(level.psnr_db for level in scores.levels), scores.overall.flagged, 100 * error, cpu_s]
    print(preset, seed, scores.method, np.round(figures, 2), flush=True)
    return figures


def test_ten_realistic_benches(tmp_path, test_data):
    print("\npreset, seed, method, [dB at each level, frames flagged, worst level in %, calibration's CPU s]")
    objects = test_data / "photos" / "test.zip"
    flawed, clean = np.array(
        [
            [scored(preset, seed, tmp_path, objects) for preset in ("realistic", "misaligned")]
            for seed in SEEDS
        ]
    ).swapaxes(0, 1)
    print("mean:", flawed.mean(0).round(2), "without flaws:", clean.mean(0).round(2))
    assert (clean - flawed)[:, :2].mean(0).max() < 1
    assert flawed[:, 2].mean() <= 0.02 * PHOTOGRAPHS * len(LEVELS)
    assert flawed[:, 3].max() < 2
