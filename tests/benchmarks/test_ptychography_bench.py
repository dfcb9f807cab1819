"""Calibrates leaking aperture-scan benches, and scans a test digit on each."""

import math

import numpy as np
import pytest

import labapp
from labapp.bench.calibrations import load_calibration
from labapp.bench_file import parse_bench, preset_text
from labapp.benches import true_bench

pytestmark = pytest.mark.benchmark


@pytest.mark.parametrize("seed", range(101, 104))  # the procedures were developed on seeds below 10
@pytest.mark.parametrize("preset", ["misaligned", "realistic"])
def test_a_digit_on_a_calibrated_bench(test_data, tmp_path, seed, preset):
    config = parse_bench(preset_text("aperture-scan", seed).replace('"misaligned"', f'"{preset}"'))
    calibration = labapp.calibrate(tmp_path / "cal.json", bench=config, seed=seed)
    alignment, true = load_calibration(calibration).alignment, true_bench(config).relay
    found = alignment.relay
    scale = np.linalg.solve(true.cycles_per_slm_px, found.cycles_per_slm_px) - np.eye(2)
    print(
        f"\n{preset} {seed}: zero order {math.dist(found.zero_order_px, true.zero_order_px):.2f} px, "
        f"scale {abs(scale).max():.2%}, leak {abs(found.leak_field / true.leak_field - 1):.1%}, "
        f"unexplained {alignment.unexplained:.1%}"
    )
    with np.load(test_data / "digits" / "test.npz") as digits:
        np.savez(tmp_path / "digit.npz", images=digits["images"][seed : seed + 1])
    request = {"bench": config, "calibration": calibration, "objects": tmp_path / "digit.npz", "seed": seed}
    run = labapp.acquire(tmp_path / "run.h5", photons=[1.1, 10], **request)
    for method in ("masked-fit", "deep-ptych-plus"):
        for level in labapp.evaluate(labapp.reconstruct(run, tmp_path / method, method=method)).levels:
            print(f"{method} at {level.photons:g}: PCC {level.pcc:.4f}, {level.psnr_db:.1f} dB")
            assert level.pcc >= 0.98 and not level.flagged
            assert method == "masked-fit" or level.psnr_db >= 30
