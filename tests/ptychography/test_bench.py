import json

import h5py
import numpy as np
import pytest

import labapp
from labapp.bench.calibrations import load_calibration
from labapp.bench_file import load_bench, parse_bench
from labapp.benches import open_bench, simulator_of, true_bench
from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities.aperture_scan import Scan
from labapp.modalities.aperture_scan_bench import simulated_specimen
from labapp.storage.recorder import Slot
from labapp_calibration.steps.catalogue import run_step, starting_record, step_named
from labapp_calibration.steps.session import Session
from labapp_drivers.operator import Action
from labapp_recon.metrics import pcc
from labapp_recon.patterns import pattern
from labapp_recon.ptychography.scan.relay import Relay
from tests.ptychography.scan_bench import scan_bench_text


def test_an_aperture_passes_the_frequency_that_it_is_drawn_for():
    relay = Relay((90.3, 101.6), ((0.0002, -0.004), (-0.004, -0.0002)), (49.0, 52.0), 64.0, 10.0)
    cycles = relay.spectrum_cycles((100, 100))
    wave = np.exp(2j * np.pi * np.tensordot((5, -3), relay.across_window((100, 100)), 1))
    spectrum = np.fft.fft2(wave * relay.window_share((100, 100)))
    passed = [
        abs(np.fft.ifft2(spectrum * relay.openness(relay.aperture(centre, 6, (200, 200)), cycles)))
        for centre in np.array([(5, -3), (-5, 3), (-3, 5)])
    ]
    assert [relay.on_object(each, 32)[8:-8, 8:-8].mean() for each in passed] == pytest.approx(
        [1, 0, 0], abs=0.06
    )


def test_the_calibration_finds_the_truth(scan_bench):
    found = load_calibration(scan_bench["calibration"]).alignment.relay
    true = true_bench(load_bench(scan_bench["bench"])).relay
    assert found.zero_order_px == pytest.approx(true.zero_order_px, abs=0.3)
    np.testing.assert_allclose(found.cycles_per_slm_px, true.cycles_per_slm_px, atol=0.01 * 0.0023)
    assert found.window_centre_px == pytest.approx(true.window_centre_px, abs=0.1)
    assert found.window_side_px == pytest.approx(true.window_side_px, abs=0.3)
    assert found.window_turn_deg == pytest.approx(true.window_turn_deg, abs=0.1)
    assert abs(found.leak_field - true.leak_field) < 0.15 * true.leak
    assert "Zero order" in labapp.info(scan_bench["calibration"])["geometry"]


def test_a_digit_is_scanned_and_recovered(cli, scan_bench, digits):
    on_bench = ["--bench", scan_bench["bench"], "--calibration", scan_bench["calibration"], "--seed", 1]
    ran = cli("acquire", *on_bench, "--objects", digits, "--count", 1, "--photons", 10, "-o", "run.h5")
    assert ran.status == 0 and "1 stack of 49 frames of 160 x 160, SIMULATED" in ran.err
    with h5py.File("run.h5") as file:
        data, true_photons = file["entry/data"], file["entry/simulator/true_photons"][0]
        assert data["frames"].shape == data["mask"].shape == (1, 49, 160, 160)
        assert data["photons"][0] == pytest.approx(true_photons, rel=0.03) == pytest.approx(10, rel=0.06)
        exposures_s = data["camera_state"][0]["exposure_s"]
    assert exposures_s[0] == pytest.approx(10 * exposures_s[24])
    for method in ("masked-fit", "deep-ptych-plus", "copram"):
        assert cli("reconstruct", "run.h5", "--method", method, "-o", f"{method}.h5").status == 0
        scores = json.loads(cli("evaluate", f"{method}.h5", "--json").out)["overall"]
        assert scores["pcc"] > 0.98 and scores["psnr_db"] > 26 and not scores["flagged"]
    assert cli("verify", "run.h5").status == cli("export", "run.h5", "-o", "run.png").status == 0


def test_the_picture_sharpens_and_the_camera_is_never_overexposed(scan_bench):
    config, truth = load_bench(scan_bench["bench"]), pattern(1, (56, 56), 0) / 255
    with open_bench(config, seed=0) as bench:
        scene = simulator_of(bench).scene
        exposer = Scan.exposer(bench, config, load_calibration(scan_bench["calibration"]))
        exposures = list(exposer.measure(Slot(0, 100.0, True, 0, "", truth), lambda *key: None))
    stacks = exposures[0].measurement(), exposures[-1].measurement()
    first, last = (MethodChoice().solver([stack]).solve_one(stack) for stack in stacks)
    assert pcc(first.amplitude, truth) + 0.02 < pcc(last.amplitude, truth) > 0.95 and last.misfit < 1
    assert max(each.conditions.em_gain_setting for each in exposures) > 1
    assert 0 < scene.worst_overexposure < 1


def test_a_specimens_phase_has_the_right_sign(scan_bench, tmp_path):
    labapp.acquire(tmp_path / "run.h5", objects="specimen", photons=300, seed=0, **scan_bench)
    with labapp.Result(labapp.reconstruct(tmp_path / "run.h5", tmp_path / "r.h5", method="epry")) as result:
        found, true = (
            phase[6:-6, 6:-6].ravel() for phase in (result.phase[0], np.angle(simulated_specimen(56, 0)))
        )
    assert np.corrcoef(found, true)[0, 1] > 0.7


def test_a_scan_that_was_cut_off_is_resumed(scan_bench, digits, tmp_path):
    bench = parse_bench(scan_bench_text(seed=3, grid=3))
    request = {"bench": bench, "calibration": scan_bench["calibration"], "objects": digits, "count": 2}

    def progress(stage, done, total):
        if (stage, done) == ("Recording", 12):
            raise labapp.CancelledError

    with pytest.raises(labapp.CancelledError):
        labapp.acquire(tmp_path / "run.h5", photons=10, progress=progress, **request)
    with labapp.Dataset(tmp_path / "run.h5") as run:
        assert len(run) == 1
        first = run.frame(0)
    with pytest.raises(labapp.LabError, match="other objects"):
        labapp.resume(tmp_path / "run.h5", objects="builtin")
    with labapp.Dataset(labapp.resume(tmp_path / "run.h5", objects=digits)) as run:
        assert run.photons == pytest.approx([10, 10], rel=0.06)
        np.testing.assert_array_equal(run.frame(0), first)


def test_a_forgotten_holder_is_named(scan_bench):
    config = load_bench(scan_bench["bench"])
    with open_bench(config, seed=0) as bench, pytest.raises(labapp.LabError, match="Put the empty holder in"):
        simulator_of(bench).operator.overlooks.add(Action.PLACE_HOLDER)
        session = Session(bench, config.geometry)
        record = starting_record(session, load_calibration(scan_bench["calibration"]))
        run_step(session, record, step_named("geometry", scanning=True))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("grid = 7", "grid = 15", "fall off the SLM"),
        ("side = 56", "side = 128", "too few for images"),
        ("window_mm = 0.9", "window_mm = 2", "dark margin"),
        ("overlap = 0.65", "overlap = 65", "such as 0.65"),
        ("focal_length_mm", "focal_mm", "did you mean focal_length_mm"),
    ],
)
def test_mistakes_in_the_bench_file(old, new, cause):
    with pytest.raises(labapp.LabError, match=cause):
        parse_bench(scan_bench_text().replace(old, new))


def test_runs_that_cannot_work_are_refused_and_leave_nothing(scan_bench, tmp_path):
    np.savez(tmp_path / "black.npz", images=np.zeros((1, 56, 56), np.uint8))
    defocus = (
        scan_bench_text().partition("[scan]")[0] + "[camera]" + scan_bench_text().partition("[camera]")[2]
    )
    for changes, cause in (
        ({"calibration": None}, "needs a calibration"),
        ({"bench": parse_bench(defocus)}, "other layout"),
        ({"objects": tmp_path / "black.npz"}, "Almost no light|too dark"),
        ({"photons": 1e9}, "out of reach"),
    ):
        with pytest.raises(labapp.LabError, match=cause):
            labapp.acquire(tmp_path / "run.h5", **(scan_bench | {"count": 1} | changes))
    assert [path.name for path in tmp_path.iterdir()] == ["black.npz"]
