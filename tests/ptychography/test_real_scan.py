"""The aperture scan on a bench with flaws, and on one that has moved."""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import labapp
from labapp import benches
from labapp.bench.calibrations import load_calibration
from labapp.bench_file import BenchConfig, parse_bench
from labapp.benches import open_bench, simulator_of
from labapp.jobs.plan import RunPlan, cost_of
from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities import aperture_scan_bench
from labapp.modalities.aperture_scan import Scan
from labapp.modalities.aperture_scan_bench import simulated_specimen
from labapp.storage.recorder import Slot
from labapp_drivers.simulated.scene import Scene
from labapp_recon.errors import CancelledError
from labapp_recon.ptychography.scan import epry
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


def run_with_a_slip(scan_bench, path, monkeypatch, after_frames, **options):
    """Of a digit, whose dark edges hide the window."""

    frames = itertools.count(1)

    def slip(_exposure):
        if next(frames) == after_frames:
            (scene,) = scenes
            relay = scene.truth.relay
            moved = replace(relay, window_centre_px=tuple(np.add(relay.window_centre_px, (0, 4))))
            scene.become(replace(scene.truth, relay=moved))

    scenes = set()
    expose = Scene.expose
    monkeypatch.setattr(Scene, "expose", lambda scene: scenes.add(scene) or expose(scene))
    bench = parse_bench(scan_bench_text(seed=3, grid=3))
    digits = np.uint8([255 * DIGIT] * options.pop("count"))
    request = {"bench": bench, "calibration": scan_bench["calibration"], "objects": digits, "seed": 0}
    labapp.acquire(path, on_frame=slip, **request, **options)


def verdicts(run):
    with labapp.Dataset(run) as dataset:
        estimates = [solved(dataset.measurement(index)) for index in range(len(dataset))]
    return [" ".join(each.notes) if each.misfit > 1 else "" for each in estimates]


def test_a_slip_within_a_stack_is_flagged(scan_bench, tmp_path, monkeypatch):
    run_with_a_slip(scan_bench, tmp_path / "run.h5", monkeypatch, 12, count=1, photons=[10, 1.1])
    before, during = verdicts(tmp_path / "run.h5")
    assert "holder was 2.0 pixels off" in before and "during the scan" in during


def test_a_slip_between_samples_is_flagged_and_ends_the_run(scan_bench, tmp_path, monkeypatch):
    with pytest.raises(labapp.LabError, match="holder has slipped"):
        run_with_a_slip(scan_bench, tmp_path / "run.h5", monkeypatch, 9, count=3, photons=1.1)
    first, second = verdicts(tmp_path / "run.h5")
    assert not first and "--step geometry" in second


def test_a_stack_is_kept_if_the_look_at_the_holder_is_cancelled(scan_bench, tmp_path, monkeypatch):
    monkeypatch.setattr(aperture_scan_bench, "window_move_px", mock.Mock(side_effect=CancelledError("No.")))
    with pytest.raises(CancelledError):
        run_with_a_slip(scan_bench, tmp_path / "run.h5", monkeypatch, 0, count=1, photons=1.1)
    assert verdicts(tmp_path / "run.h5") == [""]


def test_epry_refines_a_pupil_that_has_changed_since_the_calibration(scan_bench, monkeypatch):
    change_bench(monkeypatch, leak=0.03, leak_phase_rad=0.5)
    config = parse_bench(scan_bench_text(seed=3, grid=5))
    sample = simulated_specimen(56, 0)
    last, scene, _ = scanned(config, scan_bench["calibration"], sample, 300)
    refined = solved(last.measurement(), "epry")
    monkeypatch.setattr(epry, "_SETTLING_SWEEPS", 99)
    as_calibrated = solved(last.measurement(), "epry")
    errors = [
        (
            abs(complex(*each.details["aperture"][1:]) - scene.truth.relay.leak_field),
            np.std((each.field - sample)[6:-6, 6:-6]),
        )
        for each in (refined, as_calibrated)
    ]
    assert errors[0][0] < 0.3 * errors[1][0] and errors[0][1] < errors[1][1]
