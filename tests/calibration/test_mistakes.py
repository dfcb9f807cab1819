"""The everyday mistakes: each is named, harms nothing, and can be put right."""

import pytest

from labapp_calibration.steps.catalogue import run_step, step_named
from labapp_drivers.operator import Action
from labapp_recon.errors import LabError
from tests.calibration.support import altered_truth, bench_config, measured, opened

LIT_STEPS = ("camera", "geometry", "slm", "photons")


def refused(session, simulator, record, step, cause):
    with pytest.raises(LabError, match=cause):
        run_step(session, record, step_named(step))
    assert session.bench.em_gain == 1
    assert session.bench.beam_blocked
    assert simulator.scene.worst_overexposure < 1


@pytest.mark.parametrize("step", LIT_STEPS)
def test_a_blocked_beam_and_a_meter_left_in_it(config, record, step):
    with opened(config) as (session, simulator):
        simulator.scene.set_camera_covered(True)
        refused(session, simulator, record, step, "the beam is blocked")
        simulator.scene.set_camera_covered(False)
        simulator.scene.set_meter_in_beam(True)
        refused(session, simulator, record, step, "meter is still in the beam")


@pytest.mark.parametrize(
    ("step", "photons_per_s"),
    [("camera", 50), ("camera", 1e8), ("dark", 0.6), ("dark", 50), ("photons", 50), ("geometry", 1e8)],
)
def test_room_light(config, record, step, photons_per_s):
    with opened(config) as (session, simulator):
        simulator.scene.room_photons_per_s = photons_per_s
        refused(session, simulator, record, step, "Room light")
        assert not simulator.scene.camera_covered


def test_dark_current_is_not_taken_for_room_light(config, record):
    with opened(config, altered_truth(config, camera={"dark_current_e_per_s": 8.0})) as (session, _):
        found = run_step(session, record, step_named("dark"))
    assert found.dark.dark_current_e_per_s.value == pytest.approx(8, rel=0.03)
    assert found.verdicts["dark"].outcome == "warning"
    assert len(found.dark.hot_pixels) < 10


@pytest.mark.parametrize("step", LIT_STEPS)
def test_a_laser_too_bright_for_the_filters(config, record, step):
    with opened(config, altered_truth(config, laser_photons_per_s=1e14)) as (session, simulator):
        refused(session, simulator, record, step, "saturates")


def test_an_offset_that_clips_the_noise(config, record):
    with opened(config, altered_truth(config, camera={"offset_counts": 0.0})) as (session, simulator):
        refused(session, simulator, record, "camera", "Raise its offset")


def test_a_meter_that_was_never_put_in(config, record):
    with opened(config) as (session, simulator):
        simulator.operator.overlooks.add(Action.INSERT_METER)
        refused(session, simulator, record, "meter", "not in the beam")


def test_room_light_that_comes_on_during_the_meters_sweep(config, record):
    with opened(config) as (session, simulator):
        session.show_plots = lambda plots: setattr(simulator.scene, "room_photons_per_s", 1e6)
        refused(session, simulator, record, "meter", "zero moved")


def test_a_meter_that_disagrees_with_the_camera(config, record):
    with opened(config, altered_truth(config, meter={"scale": 0.6})) as (session, simulator):
        stale = run_step(session, record, step_named("meter"))
        assert stale.missing_steps == ["photons"]
        refused(session, simulator, stale, "photons", r"meter gives 0\.\d\d times")


@pytest.mark.parametrize("step", ["geometry", "slm"])
def test_an_slm_that_is_off(config, record, step):
    truth = altered_truth(config, slm={"phase_range_rad": 0.0, "amplitude_loss": 0.0})
    with opened(config, truth) as (session, simulator):
        refused(session, simulator, record, step, "SLM is on")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (("632.8", "532"), "wavelength: 632.8 nm, now 532"),
        (("seed = 0", "seed = 1"), "camera: .*SIMULATED-1"),
    ],
)
def test_another_benchs_calibration_is_not_continued(record, edit, cause):
    with opened(bench_config(edit)) as (session, _), pytest.raises(LabError, match=cause):
        measured(session, record)
