from unittest import mock

import numpy as np
import pytest

import labapp
from labapp.bench.calibrations import calibration_for
from labapp.benches import open_bench
from labapp.modalities.specimen import Specimen
from labapp.storage.recorder import Slot
from labapp_calibration.light import LightControl
from labapp_drivers.operator import Action
from labapp_drivers.simulated.operator import SimulatedOperator
from labapp_drivers.simulated.scene import Scene
from labapp_drivers.simulated.specimens import Cells
from tests.drivers.small_bench import small_bench_text
from tests.specimen.support import bench_with, rms, truth_of, with_specimen
from tests.support import stop_at

PLACE, REMOVE = Action.PLACE_SAMPLE, Action.REMOVE_SAMPLE


class Log(list):
    scene = None


@pytest.fixture
def asked(monkeypatch):
    """What the operator is asked, who must find the bench dark and at gain 1."""
    log, confirm = Log(), SimulatedOperator.confirm

    def logged(operator, prompt):
        log.scene = operator._scene
        assert not log.scene.beam_open and log.scene.em_gain_setting == 1
        log.append(prompt.action)
        confirm(operator, prompt)

    monkeypatch.setattr(SimulatedOperator, "confirm", logged)
    return log


def record(folder, kind="thick", **options):
    return labapp.acquire(folder / "run.h5", bench=bench_with(kind), objects="specimen", seed=1, **options)


def test_the_patterns_share_the_light_and_references_are_of_the_bare_beam(tmp_path, asked):
    run = record(tmp_path, "absorbing", photons=[400, 4], count=2)
    assert asked == [PLACE, REMOVE] * 2
    with labapp.Dataset(run) as dataset:
        assert dataset.frames.shape[:2] == (4, 4)
        np.testing.assert_allclose(dataset.photons, [400, 400, 4, 4], rtol=0.03)
        np.testing.assert_allclose(dataset.photons, dataset.read("simulator/true_photons"), rtol=0.03)
        assert dataset.conditions(0)[0].photons == pytest.approx(100, rel=0.01)
        assert len({pattern.tobytes() for pattern in dataset.stack("data/patterns")[0]}) == 4


def test_one_pattern_is_one_blank_frame(tmp_path):
    with labapp.Dataset(record(tmp_path, patterns=1)) as dataset:
        assert dataset.frame(0).ndim == 2 and not dataset.stack("data/patterns")[0].any()


def test_the_dose_is_all_the_light_that_the_shutter_let_through(tmp_path, monkeypatch, asked):
    moves, set_beam = [], Scene.set_beam

    def timed(scene, is_open):
        if asked == [PLACE]:
            moves.append((scene.clock.now(), scene.beam_photons_per_s()))
        set_beam(scene, is_open)

    monkeypatch.setattr(Scene, "set_beam", timed)
    dose = labapp.info(record(tmp_path, photons=2, count=2))["dose_photons_per_pixel"]
    times_s, rates = np.transpose(moves)
    received = np.diff(times_s) @ rates[1:]
    assert received > 4 and dose == pytest.approx(received, rel=0.03)


def with_dark_filter(kind, shrink=8):
    return with_specimen(small_bench_text(shrink=shrink).replace("6.0]", "8.0]"), kind)


@pytest.mark.parametrize(("options", "most"), [({}, 1.6), ({"interval_s": 8.0}, 2.2)])
def test_the_dose_is_near_the_level_where_the_filter_allows(tmp_path, options, most):
    run = labapp.acquire(
        tmp_path / "a.h5", bench=with_dark_filter("thick"), objects="specimen", seed=1, **options
    )
    assert 1.1 < labapp.info(run)["dose_photons_per_pixel"] < 1.1 * most


def test_fresh_darks_fit_between_the_beats_of_a_time_lapse():
    config = with_dark_filter("still")
    calibration = calibration_for(config)
    modality = Specimen.on_bench(config, calibration).within(10)
    with open_bench(config, seed=1) as bench, modality.recording(bench, config, calibration) as exposer:
        slot = Slot(0, 1.1, True, 0, "", None)
        exposer.measure(slot, lambda *_: None)
        started_s = bench.clock.now()
        with mock.patch.object(LightControl, "is_due", return_value=True):
            *_, last = exposer.measure(slot, lambda *_: None)
        assert last.conditions.exposure_s > 0.5 and bench.clock.now() - started_s < 10


def test_the_operator_is_told_beforehand_of_a_filter_that_is_too_clear(tmp_path, monkeypatch):
    texts = []
    monkeypatch.setattr(SimulatedOperator, "confirm", lambda _operator, prompt: texts.append(prompt.text))
    record(tmp_path)
    assert "darker filter" in texts[0]


@pytest.mark.parametrize("focused_share", [0.001, 0.003, 0.01, 0.03, 0.1, 1])
def test_short_frames_find_a_focus_that_only_the_long_one_would_not_bear(
    tmp_path, monkeypatch, asked, focused_share
):
    bench = with_dark_filter("wide", shrink=4)
    radius2_m2 = np.add.outer(*[((np.arange(128) - 63.5) * bench.geometry.object_pitch_m) ** 2] * 2)
    lens = np.exp(-1j * np.pi * radius2_m2 / bench.geometry.fresnel_area_m2)
    weak_lens = np.complex64(1 + focused_share**0.5 * (lens - 1))
    monkeypatch.setattr(Cells, "behind", lambda *_: weak_lens)
    labapp.acquire(tmp_path / "run.h5", bench=bench, objects="specimen", seed=1)
    assert asked.scene.worst_overexposure < 1


@pytest.mark.parametrize("patterns", [1, 4])
def test_a_specimen_that_is_a_lens_lowers_the_gain_and_harms_nothing(tmp_path, monkeypatch, asked, patterns):
    geometry = bench_with("wide").geometry
    radius2_m2 = np.add.outer(*[((np.arange(64) - 31.5) * geometry.object_pitch_m) ** 2] * 2)
    lens = np.exp(-1j * np.pi * radius2_m2 / geometry.fresnel_area_m2).astype(np.complex64)
    monkeypatch.setattr(Cells, "behind", lambda *_: lens)
    with labapp.Dataset(record(tmp_path, photons=patterns, patterns=patterns)) as dataset:
        found = dataset.conditions(0)[0]
        assert found.em_gain_setting < 100 and dataset.frame(0).max() < found.noise.saturation_counts
        assert np.median(dataset.frame(0)) == pytest.approx(np.mean(found.offset_counts), abs=10)
    assert asked.scene.worst_overexposure < 1


def test_a_stopped_run_names_the_specimen_and_resumes_with_the_bare_beam(tmp_path, asked):
    with pytest.raises(KeyboardInterrupt) as stopped:
        record(tmp_path, count=2, progress=stop_at("Recording", 5, KeyboardInterrupt))
    assert "still in its place" in " ".join(stopped.value.__notes__)
    with pytest.raises(labapp.LabError, match="patterns was 4"):
        labapp.resume(tmp_path / "run.h5", patterns=2)
    labapp.resume(tmp_path / "run.h5")
    assert asked == [PLACE, REMOVE] * 2


def test_a_held_bench_remembers_the_specimen_of_a_stopped_job(tmp_path, asked):
    with labapp.hold_bench(bench_with("thick")) as bench:
        with pytest.raises(KeyboardInterrupt):
            record(tmp_path, progress=stop_at("Recording", 1, KeyboardInterrupt))
        for name in "ab":
            labapp.acquire(tmp_path / f"{name}.h5", bench=bench, count=1)
    assert asked == [PLACE, REMOVE]


def test_a_specimen_that_was_left_in_is_asked_for(tmp_path, monkeypatch, asked):
    start = Scene.__init__

    def with_specimen_in(scene, *arguments):
        start(scene, *arguments)
        scene.set_specimen_in_beam(True)

    monkeypatch.setattr(Scene, "__init__", with_specimen_in)
    prism = np.exp(0.5j * np.arange(32), dtype=np.complex64)
    monkeypatch.setattr(Cells, "behind", lambda _cells, window, _now_s: window * prism)
    record(tmp_path)
    assert asked == [REMOVE, PLACE, REMOVE]


def test_a_bench_with_no_calibration_records_one(tmp_path):
    bench = bench_with("still", "misaligned")
    run = labapp.acquire(tmp_path / "run.h5", bench=bench, objects="specimen")
    assert labapp.info(run)["dose_photons_per_pixel"] is None
    assert labapp.info(labapp.reconstruct(run, tmp_path / "r.h5", iterations=5))["frames_judged"] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"patterns": 4}, "--objects specimen"), ({"objects": "specimen", "patterns": 0}, "patterns")],
)
def test_wrong_patterns_are_refused(tmp_path, options, cause):
    with pytest.raises(labapp.LabError, match=cause):
        labapp.acquire(tmp_path / "run.h5", bench=bench_with("still"), **options)


def test_thick_cells_come_out_unwrapped_with_their_absorption(tmp_path):
    bench = bench_with("thick", shrink=2)
    run = labapp.acquire(tmp_path / "run.h5", bench=bench, objects="specimen", photons=4, seed=1)
    phase_rad, amplitude = truth_of(bench)
    with labapp.Result(labapp.reconstruct(run, tmp_path / "r.h5")) as result:
        assert phase_rad.min() < -2 and phase_rad.max() > 6 and rms(result.phase[0] - phase_rad) < 0.1
        assert rms(result.amplitude[0] - amplitude) < 0.5 * rms(1 - amplitude) and not result.flagged.any()


def test_a_specimen_wider_than_the_window_is_solved_or_else_flagged_as_that(tmp_path):
    run = record(tmp_path, "wide", photons=400)
    phase_rad = truth_of(bench_with("wide"))[0][16:-16, 16:-16]
    with labapp.Result(labapp.reconstruct(run, tmp_path / "r.h5")) as result:
        assert rms(result.phase[0] - phase_rad) < 0.3 * rms(phase_rad) and not result.flagged[0]
    facts = labapp.info(labapp.reconstruct(run, tmp_path / "own.h5", method=lambda _: phase_rad))
    assert facts["frames_flagged"] == 1 and "beyond the window" in facts["note"]


@pytest.mark.parametrize(("depth", "flagged"), [(1, True), (0.1, False)])
def test_one_blank_frame_is_flagged_where_the_specimen_is_too_thick_for_it(
    tmp_path, monkeypatch, depth, flagged
):
    phase_rad = depth * truth_of(bench_with("thick"))[0]
    monkeypatch.setattr(
        Cells, "behind", lambda _cells, window, _now_s: window * np.exp(1j * np.float32(phase_rad))
    )
    facts = labapp.info(labapp.reconstruct(record(tmp_path, patterns=1, photons=100), tmp_path / "r.h5"))
    assert facts["frames_flagged"] == flagged and ("too thick" if flagged else "One frame") in facts["note"]
