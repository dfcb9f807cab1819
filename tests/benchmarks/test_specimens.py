"""Thick cells at 1.1 photons in all, on realistic benches that the wizard calibrated."""

import time

import numpy as np
import pytest

import labapp
from labapp.bench_file import preset_text
from tests.specimen.support import rms, truth_of, with_specimen

pytestmark = pytest.mark.benchmark


@pytest.mark.parametrize("seed", range(101, 111))  # the solver was developed on seed 0
def test_thick_cells(tmp_path, seed):
    bench = with_specimen(preset_text("realistic", seed), "thick")
    options = {"bench": bench, "seed": seed}
    options["calibration"] = labapp.calibrate(tmp_path / "cal.json", **options)
    phase_rad, amplitude = truth_of(bench)
    errors_rad = {}
    for patterns in (4, 1):
        run = labapp.acquire(tmp_path / f"{patterns}.h5", objects="specimen", patterns=patterns, **options)
        start_s = time.process_time()
        with labapp.Result(labapp.reconstruct(run, tmp_path / f"r{patterns}.h5")) as result:
            errors_rad[patterns] = rms(result.phase[0] - phase_rad)
            figures = errors_rad[patterns], rms(result.amplitude[0] - amplitude), result.misfit[0]
        print(f"\nseed {seed}, {patterns} patterns: rad, amplitude, misfit {np.round(figures, 3)}", end=", ")
        print(f"{time.process_time() - start_s:.1f} s, dose {labapp.info(run)['dose_photons_per_pixel']}")
    assert errors_rad[4] < 0.12
