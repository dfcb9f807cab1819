"""The aperture scan on a bench with flaws, and on one that has moved."""

from dataclasses import replace

import numpy as np
import pytest

import labapp
from labapp import benches
from labapp.bench.calibrations import load_calibration
from labapp.bench_file import BenchConfig, parse_bench
from labapp.benches import open_bench, simulator_of
from labapp.jobs.plan import RunPlan, cost_of
from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities.aperture_scan import Scan
from labapp.storage.recorder import Slot
from labapp_recon.ptychography.scan.measurement import ScanMeasurement
from tests.ptychography.conftest import STROKES, drawn_digit
from tests.ptychography.scan_bench import scan_bench_text

DIGIT = np.pad(drawn_digit(STROKES[2]) / 255, 14)


def scanned(config, calibration, truth, photons, check=False):
    """The last exposure, the scene, and the instruments' seconds."""
    with open_bench(config, seed=0) as bench:
        exposer = Scan.exposer(bench, config, load_calibration(calibration))
        if check:
            exposer.check([photons])
        started_s = bench.clock.now()
        *_, last = exposer.measure(Slot(0, photons, True, 0, "", truth), lambda *key: None)
        return last, simulator_of(bench).scene, bench.clock.now() - started_s


def solved(measurement, method="masked-fit"):
    return MethodChoice(method=method).solver([measurement]).solve_one(measurement)


def psnr_db(estimate, truth):
    return -10 * np.log10(np.mean((estimate.amplitude - truth) ** 2))


def brightness(estimate):
    return np.vdot(estimate.amplitude, DIGIT) / np.vdot(DIGIT, DIGIT)


def change_bench(monkeypatch, laser=1.0, **moves):
    with_scan = benches.with_scan

    def changed(*arguments, **keywords):
        truth = with_scan(*arguments, **keywords)
        moved = {name: np.add(getattr(truth.relay, name), by).tolist() for name, by in moves.items()}
        power = laser * truth.laser_photons_per_s
        return replace(truth, relay=replace(truth.relay, **moved), laser_photons_per_s=power)

    monkeypatch.setattr(benches, "with_scan", changed)


def test_a_faint_digit_through_aberrations_in_uneven_light(tmp_path, monkeypatch):
    config = parse_bench(scan_bench_text(seed=3).replace('"misaligned"', '"realistic"'))
    calibration = labapp.calibrate(tmp_path / "cal.json", bench=config, seed=3)
    assert "rad RMS" in labapp.info(calibration)["geometry"]["Aberration"]
    change_bench(monkeypatch, laser=0.7)
    last, scene, seconds = scanned(config, calibration, DIGIT, 1.1, check=True)
    assert min(each.em_gain_setting for each in last.capture.conditions) >= 10, "despite the hot pixels"
    assert scene.worst_overexposure < 0.6

    full = last.measurement()
    estimate = solved(full)
    assert psnr_db(estimate, DIGIT) > 26 and estimate.misfit < 0.5
    assert brightness(estimate) == pytest.approx(1, abs=0.07)
    stack = full.scan, full.frames, full.mask[0], full.noise
    as_if_ideal = solved(ScanMeasurement(*stack, law=full.law))
    by_roots = solved(ScanMeasurement(*stack, full.model.lighting))
    assert psnr_db(as_if_ideal, DIGIT) < psnr_db(estimate, DIGIT) - 1
    assert abs(brightness(estimate) - 1) < abs(brightness(by_roots) - 1)

    monkeypatch.setattr(BenchConfig, "is_simulated", False)
    expected_s = cost_of(RunPlan(count=1), config, load_calibration(calibration), 0).duration_s
    assert expected_s == pytest.approx(seconds, rel=0.35)


@pytest.mark.parametrize(
    ("moves", "cause"),
    [
        ({"window_centre_px": (0, 3)}, "window has moved by 3.0 pixels"),
        ({"window_turn_deg": 2}, "has turned"),
        ({"zero_order_px": (0, -4)}, "beam has moved on the SLM"),
    ],
)
def test_a_bench_that_has_moved_is_refused(scan_bench, tmp_path, monkeypatch, moves, cause):
    change_bench(monkeypatch, **moves)
    with pytest.raises(labapp.LabError, match=f"{cause}.*--step geometry"):
        labapp.acquire(tmp_path / "run.h5", count=1, **scan_bench)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("moves", "truth", "cause"),
    [
        ({"window_centre_px": (10, 0)}, np.full((56, 56), 0.8), "outside the calibrated window"),
        ({"zero_order_px": (12, 0)}, DIGIT, "moved on the SLM"),
    ],
)
def test_a_move_during_a_run_is_flagged(scan_bench, monkeypatch, moves, truth, cause):
    change_bench(monkeypatch, **moves)
    config = parse_bench(scan_bench_text(seed=3, grid=5))
    estimate = solved(scanned(config, scan_bench["calibration"], truth, 1.1)[0].measurement())
    assert estimate.misfit > 1 and cause in estimate.notes[-1]
