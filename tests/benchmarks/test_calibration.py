"""Calibrates ten full-size misaligned benches, records on each, and scores it all against the truth."""

import time

import h5py
import numpy as np
import pytest

from labapp import acquire, calibrate
from labapp.bench.calibrations import load_calibration
from labapp.bench_file import parse_bench, preset_text
from labapp.benches import true_bench
from tests.calibration.support import LEVELS, geometry_errors, slm_errors

pytestmark = pytest.mark.benchmark

SEEDS = range(101, 111)  # the procedures were developed on seeds below 10
FRAMES_A_LEVEL = 6


def scored(seed, folder):
    config = parse_bench(preset_text("misaligned", seed))
    start_s = time.process_time()
    path = calibrate(folder / f"{seed}.json", bench=config, seed=seed)
    scores = {"cpu_s": time.process_time() - start_s}
    record, truth = load_calibration(path), true_bench(config)
    scores |= geometry_errors(record, truth) | slm_errors(record, truth)
    scores["electrons_per_count"] = abs(
        record.photons.electrons_per_count.value / truth.camera.electrons_per_count - 1
    )
    scores["gain"] = max(
        abs(g.true_gain.value / truth.camera.gain(g.setting) - 1) for g in record.camera.gains
    )
    # Another seed, so that the run meets another stretch of the laser's and the offset's drift.
    run = acquire(
        folder / f"{seed}.h5",
        bench=config,
        calibration=path,
        photons=LEVELS,
        count=FRAMES_A_LEVEL,
        seed=seed + 1000,
    )
    with h5py.File(run) as file:
        names = ("data/photons", "data/photons_errors", "simulator/true_photons")
        levels = [file["entry"][name][()].reshape(len(LEVELS), FRAMES_A_LEVEL) for name in names]
    run.unlink()
    return scores, levels


def test_ten_misaligned_benches(tmp_path):
    scores, levels = zip(*(scored(seed, tmp_path) for seed in SEEDS), strict=True)
    worst = {name: max(each[name] for each in scores) for name in scores[0]}
    print("\nworst of the seeds:", {name: float(f"{value:.3g}") for name, value in worst.items()})
    stored, sigma, true = np.moveaxis(levels, 0, 2)  # each (level, seed, frame)
    error, miss = stored / true - 1, true / np.reshape(LEVELS, (-1, 1, 1)) - 1
    covered = np.abs(stored - true) <= 1.96 * sigma
    for row, level in enumerate(LEVELS):
        print(
            f"p = {level:g}: stored against true {np.sqrt(np.mean(error[row] ** 2)):.2%} RMS, "
            f"{np.abs(error[row]).max():.2%} worst; true against asked {np.abs(miss[row]).max():.2%} worst; "
            f"stated sigma {np.mean(sigma[row] / stored[row]):.2%}; "
            f"in the 95 % interval {covered[row].mean():.1%}"
        )
    print(f"in the 95 % interval: {covered.sum()} of {covered.size}")
    assert np.abs(error).max() < 0.02
    assert np.abs(miss).max() < 0.05
    assert 0.9 <= covered.mean() <= 0.995
    assert worst["shift_px"] < 0.25
    assert worst["defocus"] < 0.005
    assert worst["phase_rad"] < 0.03
    assert worst["amplitude"] < 0.02
