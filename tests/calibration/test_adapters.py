"""Calibrating and recording with each Micro-Manager adapter's habits, and waiting for a camera to cool."""

import numpy as np
import pytest

import labapp
from labapp.bench.calibrations import calibration_for
from labapp.bench_file import parse_bench
from labapp.benches import open_bench, simulator_of, true_bench, true_photons
from labapp_calibration.light import LightControl
from labapp_calibration.readiness import identify, wait_until_cold
from labapp_recon.errors import CancelledError, LabError
from tests.calibration.support import assert_accurate, assert_levels_hold, bench_config, bench_text
from tests.drivers.support import WHEEL, bench_with


def profile(name):
    return "[camera]\n", f'[camera]\nprofile = "{name}"\n'


@pytest.mark.parametrize("adapter", ["andor", "pvcam", "qcam"])
def test_calibrate_and_acquire_from_the_command_line(adapter, cli, tmp_path):
    (tmp_path / "bench.toml").write_text(bench_text(profile(adapter)), "utf-8")
    assert cli("check", "--bench", "bench.toml").status == 0
    calibrated = cli("calibrate", "--bench", "bench.toml", "-o", "cal.json", "--seed", 1)
    assert calibrated.status == 0, calibrated.err
    run = (
        "acquire",
        "--bench",
        "bench.toml",
        "--calibration",
        "cal.json",
        "--count",
        2,
        "--photons",
        "1.1,30",
    )
    recorded = cli(*run, "-o", "run.h5", "--seed", 1)
    assert recorded.status == 0 and labapp.info("run.h5")["frames"] == 4, recorded.err
    assert (
        ("Cooling the camera" in calibrated.err)
        == ("Cooling the camera" in recorded.err)
        == (adapter == "andor")
    )

    config = bench_config(profile(adapter))
    truth = true_bench(config)
    record = calibration_for(config, "cal.json")
    assert_accurate(record, truth)
    assert "will not use" not in record.verdicts["camera"].reason
    for gain in record.camera.gains:
        assert gain.true_gain.value == pytest.approx(truth.camera.gain(gain.setting), rel=0.02)
    assert record.camera.frame_transfer_s.value == pytest.approx(truth.camera.frame_transfer_s, rel=0.1)
    with open_bench(config, seed=2) as bench:
        wait_until_cold(bench)
        assert_levels_hold(bench, record)
        assert simulator_of(bench).scene.worst_overexposure < 1


@pytest.mark.parametrize(("adapter", "true_ms"), [("andor", 2.47), ("pvcam", 3), ("qcam", 2.41)])
def test_the_exposure_is_the_one_that_the_sensor_takes(adapter, true_ms):
    with open_bench(bench_config(profile(adapter))) as bench:
        reported_s = bench.set_exposure(2.404e-3)
        assert reported_s == pytest.approx(true_ms / 1e3) == simulator_of(bench).scene.exposure_s
        assert bench.describe()["camera"]["settings"]["exposure_s"] == reported_s


@pytest.mark.parametrize("adapter", ["andor", "pvcam"])
def test_a_wheel_cannot_make_up_for_rounding_and_the_level_is_still_true(adapter):
    config = parse_bench(bench_with(filters=[WHEEL]).text.replace(*profile(adapter)))
    with open_bench(config, seed=1) as bench:
        control = LightControl(bench, calibration_for(config))
        for asked in np.geomspace(0.5, 900, 7):  # some want a gain below the lowest that the Andor has
            level = control.hold(asked)
            bench.snap()
            assert level.photons == pytest.approx(true_photons(bench), rel=0.03)


def test_a_fixed_cooler_has_no_set_point():
    config = bench_config(profile("qcam"), ("max_em_gain", "temperature_c = -50\nmax_em_gain"))
    with open_bench(config) as bench:
        settings = bench.describe()["camera"]["settings"]
    assert settings["temperature_set_point_c"] is None and settings["temperature_c"] is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("VerticalSpeed (microseconds)", "0.30"), ("VerticalClockVoltage", "+1"), ("AD_Converter", "2. 16bit")],
)
def test_another_read_out_voids_a_calibration(name, value):
    with open_bench(bench_config(profile("andor"))) as bench:
        before = identify(bench, 633e-9)
        bench._camera.call(lambda camera: camera._properties.set(name, value))
        with pytest.raises(LabError, match="another set-up"):
            before.require_same(identify(bench, 633e-9))


def test_cooling_reports_its_progress_and_can_be_cancelled():
    reports = []

    def impatient(stage, done, total):
        if done > 10:
            raise CancelledError

    with open_bench(bench_config(profile("andor"))) as bench:
        with pytest.raises(CancelledError):
            wait_until_cold(bench, impatient)
        assert 0 < bench.temperature_c() < 10
        with pytest.raises(CancelledError, match="made safe"):
            wait_until_cold(bench, lambda *_: bench.make_safe())
        bench.resume()
        wait_until_cold(bench, lambda *report: reports.append(report))
        assert bench.temperature_c() <= -69
    stages, done, totals = zip(*reports, strict=True)
    assert set(stages) == {"Cooling the camera to -70 °C"}
    assert list(done) == sorted(done) and (done[0], done[-1]) == (0, totals[0])


def test_a_set_point_out_of_reach_ends_the_wait():
    with open_bench(bench_config()) as bench:
        simulator_of(bench).scene.temperature_c = lambda: -41.0
        with pytest.raises(LabError, match=r"at -41 °C and has come no nearer to -50 °C"):
            wait_until_cold(bench)
