"""Whole calibrations of simulated benches, scored against the truth that they cannot see."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labapp.benches import true_bench
from labapp_calibration.planning import Planner
from labapp_calibration.steps.catalogue import run_step, starting_record, step_named
from tests.calibration.support import (
    altered_truth,
    assert_accurate,
    assert_levels_hold,
    bench_config,
    geometry_errors,
    measured,
    opened,
)

GRADED = 'driver = "ell14"\nsimulated = true\npositions = [0, 270]\ndensities = [0.04, 6.0]\nbacklash = 1'
WHEEL = (GRADED, 'driver = "fw102c"\nsimulated = true\ndensities = [0, 0.7, 2, 3, 4.5, 6]')
SHUTTER = '[shutter]\ndriver = "ell6"\nsimulated = true\naddress = "1"\nopen_slot = 2'
METER = '[meter]\ndriver = "pm101"\nfloor_nw = 5\nsimulated = true'


def test_the_camera_comes_back(config, record):
    true = true_bench(config).camera
    camera, dark = record.camera, record.dark
    pairs = [
        (camera.electrons_per_count, true.electrons_per_count),
        (camera.frame_transfer_s, true.frame_transfer_s),
        (dark.clock_induced_charge_e, true.clock_induced_charge_e),
        (dark.dark_current_e_per_s, true.dark_current_e_per_s),
        *((gain.true_gain, true.gain(gain.setting)) for gain in camera.gains),
        *((gain.excess_noise_squared, 2 - 1 / true.gain(gain.setting)) for gain in camera.gains),
    ]
    for found, value in pairs:
        assert found.value == pytest.approx(value, abs=4 * found.sigma)
    assert [gain.setting for gain in camera.gains] == [1, 3, 10, 30, 100, 300, 1000]
    assert list(dark.read_noise_e.values()) == pytest.approx([true.read_noise_e] * 7, rel=0.04)
    assert len(dark.hot_pixels) == math.ceil(true.hot_pixel_share * 126 * 128)
    assert 0.85 < camera.linear_limit_counts / (2**14 - true.offset_counts) <= 1


def test_geometry_slm_and_efficiency_come_back(config, record):
    truth = true_bench(config)
    assert_accurate(record, truth)
    beam, true_beam = record.geometry.beam, truth.geometry.beam
    assert (beam.diameter_m, beam.waist_m) == pytest.approx(
        (true_beam.diameter_m, true_beam.waist_m), rel=0.01
    )
    assert math.dist(beam.centre_m, true_beam.centre_m) < 1e-6
    assert record.slm.phase_depth_rad == pytest.approx(truth.slm.phase_range_rad, abs=0.03)
    assert 4.5 < record.slm.settling_s / truth.slm.time_constant_s < 7
    efficiency = record.photons.effective_quantum_efficiency
    assert efficiency.value == pytest.approx(truth.camera.quantum_efficiency, abs=2 * efficiency.sigma)
    assert {verdict.outcome for verdict in record.verdicts.values()} == {"passed"}


@pytest.mark.parametrize(
    "edits",
    [
        pytest.param([WHEEL], id="a wheel"),
        pytest.param([(SHUTTER, ""), ('"ell14"', '"manual"'), ('"pm101"', '"manual"')], id="all by hand"),
        pytest.param([(METER, ""), ("max_em_gain = 1000", "max_em_gain = 220")], id="no meter"),
        pytest.param([("floor_nw = 5", "floor_nw = 5\npick_off = 20")], id="a pick-off"),
        pytest.param(
            [("stale_frames = 0", "stale_frames = 1"), ("seed = 1", "seed = 1\nstale_frames = 1")], id="stale"
        ),
        pytest.param(
            [("beam_diameter_mm = 2.25", ""), ("floor_nw = 5", "aperture_mm = 3")], id="a plane wave"
        ),
        pytest.param([("beam_diameter_mm = 2.25", "beam_diameter_mm = 5")], id="an overfilled sensor"),
        pytest.param(
            [("max_em_gain = 1000", "max_em_gain = 400\nem_gain_step = 60")], id="raw gain settings"
        ),
        pytest.param([('"misaligned"', '"standard"')], id="a perfect bench"),
    ],
)
def test_other_benches(edits):
    config = bench_config(*edits, seed=1)
    with opened(config) as (session, simulator):
        record = measured(session)
        assert_accurate(record, true_bench(config))
        assert_levels_hold(session.bench, record, (1.1, 10, 1000))
        assert simulator.scene.worst_overexposure < 1
    assert (record.verdicts["meter"].outcome == "skipped") == (config.layout.meter is None)


def test_a_camera_with_no_gain_and_no_filter():
    config = bench_config(
        ("max_em_gain = 1000", "max_em_gain = 1"), ("[[filter]]\n" + GRADED, ""), (METER, "")
    )
    truth = altered_truth(config, laser_photons_per_s=3e4)
    with opened(config, truth) as (session, _):
        record = measured(session)
        assert_levels_hold(session.bench, record, (100, 1000))
    assert record.noise(1, 0.1).background_e < 0.5
    assert Planner(record).reachable[0] == pytest.approx(30, rel=0.05)


@settings(max_examples=8)
@given(
    flips=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    rotation_deg=st.floats(-8, 8),
    defocus=st.floats(0.7, 1.5),
    scale=st.floats(0.9, 1.1),
)
def test_any_orientation_is_found_with_no_guess(config, record, flips, rotation_deg, defocus, scale):
    geometry = dict(zip(("transpose", "flip_rows", "flip_columns"), flips, strict=True))
    moved = {
        "rotation_deg": rotation_deg,
        "distance_m": config.geometry.distance_m * defocus,
        "object_pitch_m": config.geometry.object_pitch_m * scale,
    }
    truth = altered_truth(config, geometry=geometry | moved)
    with opened(config, truth) as (session, _):
        found = run_step(session, record, step_named("geometry"))
    assert_accurate(found, truth)
    assert {name: getattr(found.geometry, name) for name in geometry} == geometry
    assert found.slm is record.slm


def test_the_side_of_focus_is_the_operators_word(config, record):
    truth = altered_truth(config, geometry={"distance_m": -record.geometry.distance_m})
    with opened(config, truth, camera_side="before") as (session, _):
        turned = run_step(session, record, step_named("geometry"))
        assert turned.missing_steps == ["slm", "photons"]
        turned = measured(session, turned)
        assert_accurate(turned, truth)
    with opened(config, truth) as (session, _):
        assert geometry_errors(run_step(session, turned, step_named("geometry")), truth)["defocus"] < 0.005
    with opened(config, truth, camera_side="after") as (session, _):
        mistaken = measured(session, run_step(session, turned, step_named("geometry")))
    assert mistaken.verdicts["slm"].outcome == "warning"
    assert "side of focus" in mistaken.verdicts["slm"].reason


@pytest.mark.parametrize(
    ("panel", "range_rad"),
    [
        ({"phase_range_rad": 0.6 * math.pi}, 0.6 * math.pi),
        ({"phase_range_rad": 3.9 * math.pi, "s_shape": 0.1}, math.pi),
        ({"phase_range_rad": -1.2 * math.pi}, math.pi),
        ({"time_constant_s": 0.3}, math.pi),
    ],
)
def test_other_panels(config, record, panel, range_rad):
    truth = altered_truth(config, slm=panel)
    with opened(config, truth) as (session, _):
        found = run_step(session, record, step_named("slm"))
        found = run_step(session, found, step_named("photons"))
        assert_levels_hold(session.bench, found, (10,))
    assert_accurate(found, truth)
    assert found.modulation.phase_range_rad == pytest.approx(range_rad, abs=0.02)
    assert np.exp(-found.slm.settling_s / truth.slm.time_constant_s) < 0.012
    efficiency = found.photons.effective_quantum_efficiency.value
    assert efficiency == pytest.approx(record.photons.effective_quantum_efficiency.value, rel=0.04)


def blemished(scene, rng):
    """What the preset lacks: uneven pixels, dead ones, dust, and a cosmic ray in one frame of three."""
    shape, expose, intensity = scene.truth.geometry.camera_shape, scene.expose, scene._light_path.intensity
    rows, columns = np.indices(shape)
    response = rng.normal(1, 0.02, shape) * (
        1 - 0.4 * np.exp(-((rows - 100) ** 2 + (columns - 90) ** 2) / 60)
    )
    response[120, 130] = response[80, 150] = 0
    response = (response / np.average(response, weights=intensity(0, 1))).astype(np.float32)

    def expose_with_rays():
        frame, level = expose()
        if rng.random() < 0.3:
            frame[rng.integers(shape[0]), rng.integers(shape[1] - 2) + np.arange(2)] = 12000
        return frame, level

    scene._light_path.intensity = lambda *times: intensity(*times) * response
    scene.expose = expose_with_rays


def test_a_blemished_sensor():
    config = bench_config(seed=3, shrink=4)
    with opened(config) as (session, simulator):
        blemished(simulator.scene, np.random.default_rng(0))
        record = measured(session)
        assert_levels_hold(session.bench, record)
    assert_accurate(record, true_bench(config))
    assert record.camera.dead_pixels == (80 * 256 + 150, 120 * 256 + 130)
    assert len(record.dark.hot_pixels) == 7


def test_a_camera_that_is_not_quite_linear_says_how_little_it_knows():
    """3 % low at full scale, which bends the variance four times as much."""
    config = bench_config(("max_em_gain = 1000", "max_em_gain = 1"), shrink=4)
    with opened(config) as (session, simulator):
        expose = simulator.scene.expose

        def compressed():
            frame, level = expose()
            dithered = frame * (1 - 0.03 * frame / 2**14) + np.random.default_rng(frame[0]).random(
                frame.shape
            )
            return dithered.astype(np.uint16), level

        simulator.scene.expose = compressed
        scale = run_step(session, starting_record(session), step_named("camera")).camera.electrons_per_count
    assert scale.value == pytest.approx(true_bench(config).camera.electrons_per_count, abs=2 * scale.sigma)
    assert scale.relative < 0.04
