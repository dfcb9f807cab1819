"""Asking a calibrated bench for a photon level."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labapp.benches import true_bench, true_photons
from labapp_calibration.light import LightControl
from labapp_calibration.planning import Planner
from labapp_recon.defocus.optics import Optics, squared_modulus
from labapp_recon.errors import LabError
from tests.calibration.support import altered_truth, assert_levels_hold, bench_config, opened


def test_levels_on_another_day_with_a_weaker_laser(config, record):
    truth = altered_truth(config, laser_photons_per_s=0.7 * true_bench(config).laser_photons_per_s)
    with opened(config, truth, seed=5) as (session, simulator):
        assert_levels_hold(session.bench, record)
        assert simulator.scene.worst_overexposure < 1


def test_the_ends_of_the_stated_range_are_within_reach(config, record):
    least, most = Planner(record).reachable
    with opened(config) as (session, _):
        control = LightControl(session.bench, record)
        for asked in (least, most):
            control.hold(asked)
            session.bench.snap()
            assert true_photons(session.bench) == pytest.approx(asked, rel=0.15 if asked == least else 0.05)
        for asked in (least * 0.99, most * 1.01):
            with pytest.raises(LabError, match=f"out of reach: this bench gives {least:.3g} to {most:.4g}"):
                control.hold(asked)


@given(share=st.floats(0, 1))
def test_any_plan_gives_its_level_and_leaves_room(record, share):
    planner = Planner(record)
    least, most = planner.reachable
    asked = least * (most / least) ** share
    plan = planner.settings(asked)
    assert planner.photons_per_s(plan.density) * plan.exposure_s == pytest.approx(asked, rel=0.01)
    counts = asked * record.noise(plan.em_gain, plan.exposure_s).counts_per_photon
    assert counts < 0.26 * record.camera.linear_limit_counts


def test_an_hour_of_drift_is_followed(config, record):
    """Left alone, this light would move by 6 % and the offset by 8 % of the signal."""
    truth = altered_truth(config, laser_drift=0.06, drift_period_s=3000, camera={"offset_drift_counts": 5.0})
    stored, read, true = [], [], []
    with opened(config, truth) as (session, _):
        bench, control = session.bench, LightControl(session.bench, record)
        while bench.clock.now() < 3600:
            if control.is_due():
                level = control.hold(1.1)
            bench.clock.sleep(10)
            counts = (bench.snap() - level.offset_counts)[~level.bad_pixels].mean()
            photons = counts / level.noise.counts_per_photon - level.noise.background_e
            read.append(photons / (1 + level.noise.smear_fraction))
            stored.append(level.photons)
            true.append(true_photons(bench))
    assert np.abs(np.divide(stored, true) - 1).max() < 0.025
    assert np.abs(np.divide(true, 1.1) - 1).max() < 0.05
    assert np.divide(read, true).mean() == pytest.approx(1, abs=0.01)
    assert np.divide(read, true).std() < 0.015


def test_the_model_predicts_the_bare_beam_to_within_its_noise(config, record):
    with opened(config) as (session, _):
        level = LightControl(session.bench, record).hold(100)
        frame = session.bench.snap()
    noise = level.noise
    electrons = level.photons * squared_modulus(Optics(record.geometry).beam_field).numpy()
    electrons += noise.smear_fraction * electrons.mean(axis=0) + noise.background_e
    variance = noise.excess_noise_squared * electrons + (noise.read_noise_e / noise.em_gain) ** 2
    residual = (frame - level.offset_counts) / noise.counts_per_photon - electrons
    assert (residual**2 / variance)[~level.bad_pixels].mean() == pytest.approx(1, abs=0.05)


def test_each_level_says_how_it_was_found(config, record):
    with opened(config) as (session, _):
        assert (
            "below the meter's floor" in LightControl(session.bench, record).hold(1.1).facts["level_origin"]
        )


def test_no_calibration_states_no_photon_count(config):
    with opened(config) as (session, _):
        control = LightControl(session.bench, None)
        assert math.isnan(control.hold(None).photons)
        with pytest.raises(LabError, match="no calibration"):
            control.hold(1.1)


@pytest.mark.parametrize(
    ("part", "name", "change", "cause"),
    [
        ("geometry", "shift_px", lambda shift: (shift[0] + 1.5, shift[1]), "no longer holds"),
        ("geometry", "shift_px", lambda shift: (shift[0], shift[1] + 12), "no longer holds"),
        ("geometry", "distance_m", lambda distance: distance * 1.03, "defocus has changed"),
        ("geometry", "rotation_deg", lambda angle: angle + 2, "turned"),
        ("geometry", "flip_rows", lambda flip: not flip, "no longer holds"),
        ("slm", "phase_range_rad", lambda depth: depth * 1.2, "polariser"),
    ],
)
def test_a_bench_that_has_moved_is_refused(config, record, part, name, change, cause):
    moved = {name: change(getattr(getattr(true_bench(config), part), name))}
    with (
        opened(config, altered_truth(config, **{part: moved})) as (session, _),
        pytest.raises(LabError, match=cause),
    ):
        LightControl(session.bench, record).check_geometry()


def test_mistakes_during_a_run(config, record):
    with opened(config) as (session, simulator):
        control, scene = LightControl(session.bench, record), simulator.scene
        control.hold(1.1)
        scene.room_photons_per_s = 5
        with pytest.raises(LabError, match="Room light"):
            control.hold(1.1)
        scene.room_photons_per_s = 0
        scene.set_meter_in_beam(True)
        with pytest.raises(LabError, match="meter is still in the beam"):
            control.hold(1.1)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (("seed = 0", "seed = 2"), "camera: Simulated EM-CCD, serial SIMULATED-0, now"),
        (("exposure_ms = 2", "exposure_ms = 2\nbinning = 2"), "read-out mode: Binning=1, now Binning=2"),
        (("exposure_ms = 2", "exposure_ms = 2\ntemperature_c = -30"), "temperature set point"),
        (("0.04, 6.0", "0.04, 4.0"), "filter densities"),
    ],
)
def test_another_set_up_is_refused(record, edit, cause):
    with opened(bench_config(edit)) as (session, _), pytest.raises(LabError, match=cause):
        LightControl(session.bench, record)
