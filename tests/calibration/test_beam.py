"""A bench with dust, aberrations and crosstalk, whose light takes a path that the solvers know nothing of."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import ndimage

import labapp
from labapp import benches
from labapp.bench_file import parse_bench
from labapp.benches import true_bench
from labapp.modalities.defocus_bench import DefocusExposer
from labapp_calibration.light import LightControl
from labapp_calibration.plots import plots_of
from labapp_calibration.record import Calibration
from labapp_calibration.report import report_html
from labapp_calibration.steps.catalogue import STEPS, run_step, starting_record, step_named
from labapp_drivers.simulated.flawed_path import FlawedOptics
from labapp_drivers.simulated.flaws import Flaws, Speck, pixel_response
from labapp_recon.defocus.optics import Optics
from labapp_recon.geometry import Beam, Geometry
from labapp_recon.modulation import Modulation
from tests.calibration.support import (
    assert_levels_hold,
    bench_text,
    opened,
    slm_errors,
    with_defocus,
    with_speck,
)
from tests.support import with_distance_error

BENCH = bench_text(("defocus_mm = 25.0", "defocus_mm = 50"), preset="realistic", seed=5, shrink=4)


@pytest.fixture(scope="module")
def records():
    """Without the beam step and with it, and the truth."""
    with opened(parse_bench(BENCH)) as (session, simulator):
        record = starting_record(session)
        for step in STEPS:
            record = record if step.name == "beam" else run_step(session, record, step)
        return record, run_step(session, record, step_named("beam")), simulator.scene.truth


@pytest.fixture
def flawed(records):
    return records[1:]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"rotation_deg": -4.0, "shift_px": (7.5, -3.25), "transpose": True, "flip_rows": True},
        {"distance_m": -0.15, "flip_columns": True, "beam": None},
    ],
)
def test_without_flaws_the_witness_and_the_solvers_agree(changes):
    beam = Beam(1.9e-3, (4e-5, -9e-5), 1.8e-3)
    geometry = replace(Geometry(633e-9, 0.15, 8e-6, (230, 251), 15.6e-6, (48, 61), beam), **changes)
    phase_rad = np.random.default_rng(0).uniform(0, 3, (8, 11)).repeat(6, 0).repeat(6, 1)[:, :61]
    transmittance = np.exp(1j * phase_rad).astype(np.complex64)
    witnessed = FlawedOptics(geometry, Flaws()).intensity(transmittance, np.zeros(2))
    modelled = Optics(geometry).intensity(torch.from_numpy(transmittance)).numpy()
    assert np.std(witnessed - modelled) < 0.02 * np.std(modelled)


def test_the_beam_step_finds_the_flaws(flawed):
    record, truth = flawed
    light = record.beam.light
    assert record.beam.unexplained < 0.01 < 0.05 < record.beam.unexplained_by_ideal
    neighbours = np.exp(-0.5 / np.square(truth.flaws.crosstalk_px))
    assert light.crosstalk == pytest.approx(neighbours / (1 + 2 * neighbours), abs=0.02)
    middle = np.s_[60:-60, 60:-60]
    response = pixel_response(truth.flaws, truth.geometry.camera_shape)
    assert np.corrcoef(light.response.array()[middle].ravel(), response[middle].ravel())[0, 1] > 0.9
    assert slm_errors(record, truth)["amplitude"] < 0.005 and slm_errors(record, truth)["phase_rad"] < 0.01


def test_photon_levels_survive_charge_spreading(flawed):
    record, truth = flawed
    assert sum(truth.camera.charge_spread) > 0.02  # which takes 8 % off the variance
    assert record.camera.electrons_per_count.value == pytest.approx(
        truth.camera.electrons_per_count, rel=0.02
    )
    with opened(parse_bench(BENCH)) as (session, _):
        assert_levels_hold(session.bench, record, (1.1, 100))


def test_two_hot_pixels_that_touch_stop_neither_the_dark_step_nor_a_long_exposure(flawed):
    record, truth = flawed
    with opened(parse_bench(BENCH)) as (session, simulator):
        pair = np.ravel_multi_index(([40, 41], [50, 51]), truth.geometry.camera_shape)
        simulator.scene._blemishes = pair, np.float32([30_000, 30_000]), simulator.scene._blemishes[2]
        record = run_step(session, record, step_named("dark"))
        assert set(pair.tolist()) < set(record.dark.hot_pixels)
        level = LightControl(session.bench, record, unhurried_s=1.0).hold(0.3)
        assert level.exposure_s > 0.5 and level.em_gain_setting >= 100


def test_runs_and_their_files_use_the_measured_light(records, tmp_path):
    bench = tmp_path / "bench.toml"
    bench.write_text(BENCH, "utf-8")
    psnr_db = {}
    for name, each in {"ideal": records[0], "measured": records[1]}.items():
        calibration = tmp_path / f"{name}.json"
        calibration.write_text(each.to_json(), "utf-8")
        run = labapp.acquire(
            tmp_path / f"{name}.h5", bench=bench, calibration=calibration, count=2, photons=100, seed=0
        )
        assert labapp.info(run)["beam"] == name
        psnr_db[name] = labapp.evaluate(
            labapp.reconstruct(run, tmp_path / f"{name}-result.h5")
        ).overall.psnr_db
    assert psnr_db["measured"] > max(psnr_db["ideal"] + 3, 25)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("none", ""),
        ("dust", "dust in the beam"),
        ("window_specks", "dust on the camera"),
        ("focus", "is shorter"),
    ],
)
def test_the_flag_names_its_cause(flawed, tmp_path, fault, cause):
    record, truth = flawed
    calibration = tmp_path / "cal.json"
    calibration.write_text(record.to_json(), "utf-8")
    if hasattr(truth.flaws, fault):
        truth = with_speck(truth, fault, Speck((0.3, -0.2), 0.03, 0.8))
    with mock.patch.object(benches, "true_bench", return_value=truth):
        run = labapp.acquire(
            tmp_path / "run.h5",
            bench=parse_bench(BENCH),
            calibration=calibration,
            count=2,
            photons=100,
            seed=0,
        )
    run = with_distance_error(run, 1.05) if fault == "focus" else run
    with labapp.Result(labapp.reconstruct(run, tmp_path / "result.h5")) as result:
        assert result.flagged.tolist() == [bool(cause)] * 2
        assert all(cause in " ".join(result.notes(index)) for index in (0, 1))


def test_a_wrong_picture_of_a_sound_bench_is_blamed_on_the_method(small, tmp_path):
    run = labapp.acquire(tmp_path / "run.h5", bench=small.bench, count=1, photons=100, seed=0)
    flat = labapp.reconstruct(run, tmp_path / "flat.h5", method=lambda each: np.full(each.shape, 1.5))
    with labapp.Result(flat) as result:
        assert result.flagged[0] and "method" in result.notes(0)[0]


def test_the_interlock_foresees_the_flawed_light(flawed):
    record, truth = flawed
    rows, columns = np.indices(record.geometry.object_shape) - 32
    lens_rad = np.pi * ((rows**2 + columns**2) // 64 % 2).astype(np.float32)
    optics = Optics(record.geometry)
    foreseen = optics.intensity(optics.transmittance(torch.from_numpy(lens_rad), Modulation())).max()
    shown_rad = ndimage.gaussian_filter(np.pad(lens_rad, 2), truth.flaws.crosstalk_px)
    true = FlawedOptics(truth.geometry, truth.flaws).intensity(np.exp(1j * shown_rad), np.zeros(2)).max()
    assert float(foreseen) == pytest.approx(true, rel=0.1)


def test_the_report_shows_the_light_and_the_record_keeps_it(flawed):
    record, _ = flawed
    assert [plot.picture.ndim for plot in plots_of("beam", record)] == [2, 2, 2]
    assert report_html(record).count("<image") == 3
    assert Calibration.from_json(record.to_json()).geometry == record.geometry


def test_a_clean_bench_keeps_the_ideal_beam(config, record):
    assert true_bench(config).flaws is None
    assert record.verdicts["beam"].outcome == "passed" and record.geometry.light is None


def test_a_new_geometry_spoils_the_measured_light(flawed):
    with opened(parse_bench(BENCH)) as (session, _):
        record = run_step(session, flawed[0], step_named("geometry"))
    assert record.beam is None and "beam" not in record.verdicts and record.slm is not None


def run_that_meets(change, record, truth, folder, monkeypatch, photons=100):
    """Four frames, a minute apart. After the second, the bench becomes `change(truth)`."""
    (calibration := folder / "cal.json").write_text(record.to_json(), "utf-8")
    measure = DefocusExposer.measure

    def later(exposer, slot, restart_noise):
        scene = benches.simulator_of(exposer.bench).scene
        scene.clock.sleep(60)
        if slot.index == 2:
            scene.become(change(truth))
        return measure(exposer, slot, restart_noise)

    monkeypatch.setattr(DefocusExposer, "measure", later)
    options = {"bench": parse_bench(BENCH), "calibration": calibration, "photons": photons, "seed": 0}
    return labapp.acquire(folder / "run.h5", count=1, repeats=4, **options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda truth: with_speck(truth, "dust", Speck((-0.4, 0.3), 0.02, 0.4)), "dust in the beam"),
        (lambda truth: with_defocus(truth, 1.05), "defocus is longer"),
    ],
)
def test_a_change_in_mid_run_is_told_and_flagged_from_then_on(
    flawed, tmp_path, monkeypatch, caplog, change, cause
):
    run = run_that_meets(change, *flawed, tmp_path, monkeypatch)
    advice = labapp.info(run)["measure_again"]
    assert advice.startswith("From frame 2 on") and cause in advice and caplog.text.count(cause) == 1
    with labapp.Result(labapp.reconstruct(run, tmp_path / "result.h5")) as result:
        assert result.flagged.tolist() == [False, False, True, True] and cause in " ".join(result.notes(3))


def test_a_beam_that_drifts_is_followed(flawed, tmp_path, monkeypatch):
    def tilted(truth):
        down, across = truth.geometry.shift_px
        return replace(truth, geometry=replace(truth.geometry, shift_px=(down + 1.5, across - 0.7)))

    run = run_that_meets(tilted, *flawed, tmp_path, monkeypatch)
    assert "moved by more than a pixel" in labapp.info(run)["measure_again"]
    with labapp.Dataset(run) as dataset:
        moves = dataset.read("data/beam_change")[:, :2]
        truth_rad = dataset.objects[0] * np.pi / 255
    assert moves[2] - moves[1] == pytest.approx([1.5, -0.7], abs=0.15)
    with labapp.Result(labapp.reconstruct(run, tmp_path / "result.h5")) as result:
        errors_rad = [np.std(phase - truth_rad) for phase in result.phase]
        assert errors_rad[2] < 1.1 * errors_rad[1] and not result.flagged.any()
