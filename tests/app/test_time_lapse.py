"""The wall clock is replaced, so that these tests wait for nothing and time nothing."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labapp
from labapp.benches import simulator_of
from labapp.jobs import acquire, time_lapse
from labapp.units import parse_duration_s
from tests.drivers.small_bench import small_bench
from tests.specimen.support import bench_with
from tests.support import flip_byte, stop_at


class Wall:
    """Stands in for the module `time`, and notes what the scene is like during each sleep."""

    def __init__(self):
        self.now_s = 0.0
        self.scene = None
        self.states = set()

    def perf_counter(self):
        return self.now_s

    def time(self):
        return 1.8e9 + self.now_s

    def sleep(self, duration_s):
        self.now_s += duration_s + 0.002  # no sleep ends on time
        self.states.add((self.scene.beam_open, self.scene.em_gain_setting))

    def taking(self, *durations_s):
        """An `on_frame` under which the frames take this long, and any later ones as long as the last."""
        left_s = list(durations_s)

        def on_frame(exposure):
            self.now_s += left_s.pop(0) if len(left_s) > 1 else left_s[0]

        return on_frame


@pytest.fixture
def wall(monkeypatch):
    wall = Wall()

    def noting_the_scene(bench):
        wall.scene = simulator_of(bench).scene
        return simulator_of(bench)

    monkeypatch.setattr(acquire, "simulator_of", noting_the_scene)
    for module in (acquire, time_lapse):
        monkeypatch.setattr(module, "time", wall)
    return wall


def times_of(path):
    with h5py.File(path) as file:
        return file["entry/data/time"][()] - file["entry/data/time"][0]


@pytest.mark.parametrize("kind", ["objects", "specimen", "scan"])
def test_every_modality_keeps_the_beat_and_waits_in_the_dark(wall, tmp_path, request, kind):
    options = {"bench": small_bench(), "count": 30}
    if kind == "specimen":
        options = {"bench": bench_with("drifting"), "objects": "specimen", "count": 6}
    elif kind == "scan":
        options = {**request.getfixturevalue("scan_bench"), "objects": "specimen", "count": 2, "photons": 30}
    run = labapp.acquire(tmp_path / "a.h5", interval_s=40, on_frame=wall.taking(0.3), seed=0, **options)
    assert times_of(run) == pytest.approx(40 * np.arange(options["count"]), abs=0.01)
    assert wall.states == {(False, 1)}
    assert wall.scene.clock.now() > 40 * (options["count"] - 1)  # the specimen has had time to move
    with labapp.Dataset(run) as dataset:
        assert dataset.interval_s == 40
        assert dataset.times_s == pytest.approx(times_of(run))
        assert dataset.photons == pytest.approx(dataset.file["entry/simulator/true_photons"][()], rel=0.06)
    assert labapp.info(run)["missed_intervals"] is None


def test_waiting_changes_no_frame(wall, tmp_path):
    with (
        labapp.Dataset(labapp.acquire(tmp_path / "a.h5", bench=small_bench(), count=3, seed=0)) as plain,
        labapp.Dataset(
            labapp.acquire(tmp_path / "b.h5", bench=small_bench(), count=3, seed=0, interval_s=2)
        ) as timed,
    ):
        assert plain.interval_s is None
        assert np.array_equal(plain.frames[:], timed.frames[:])


def test_a_halt_is_reported_and_the_beat_is_taken_up_without_a_burst(wall, tmp_path, caplog):
    stages = set()
    run = labapp.acquire(
        tmp_path / "a.h5",
        bench=small_bench(),
        count=5,
        interval_s=2,
        on_frame=wall.taking(0.1, 7.6, 0.1),
        progress=lambda stage, done, total: stages.add(stage),
    )
    assert times_of(run) == pytest.approx([0, 2, 9.6, 12, 14], abs=0.01)
    assert "Recording, behind time" in stages
    assert "2 s was missed 2 of 4 times, by up to 5.6 s" in caplog.text
    assert labapp.info(run)["missed_intervals"] in caplog.text


@pytest.mark.parametrize(("away_s", "expected_s"), [(100, [0, 600, 1200, 1800]), (700, [0, 600, 1300, 1800])])
def test_a_resumed_time_lapse_keeps_its_first_beat(wall, tmp_path, away_s, expected_s):
    stop = stop_at("Recording", 2, labapp.CancelledError)
    with pytest.raises(labapp.CancelledError):
        labapp.acquire(tmp_path / "a.h5", bench=small_bench(), count=4, interval_s=600, progress=stop)
    wall.now_s += away_s
    with pytest.raises(labapp.LabError, match="the interval in seconds was 600"):
        labapp.resume(tmp_path / "a.h5", interval_s=60)
    assert times_of(labapp.resume(tmp_path / "a.h5")) == pytest.approx(expected_s, abs=0.01)


def test_a_specimens_damaged_moment_is_not_replaced_by_a_later_one(wall, tmp_path):
    run = labapp.acquire(tmp_path / "a.h5", bench=small_bench(), objects="specimen", count=2, interval_s=5)
    flip_byte(run, "entry/data/frames", 0)
    assert list(labapp.verify(labapp.resume(run)).damaged) == [0]


@pytest.mark.parametrize(
    ("interval", "cause"),
    [
        ("1ms", "cannot be kept"),
        ("1.5", "as in 1.5s"),
        ("1,5s", "decimal point"),
        ("2nm", "not a unit that converts"),
        ("-1s", "above 0"),
        ("25h", "at most 24 h"),
    ],
)
def test_an_impossible_interval_is_refused_before_anything_is_written(cli, small, tmp_path, interval, cause):
    ended = cli("acquire", "--bench", small.bench, "--interval", interval, "-o", "a.h5")
    assert ended.status == 1 and cause in ended.err
    assert not list(tmp_path.iterdir())


def test_the_command_says_that_an_interval_was_missed(cli, small, wall, monkeypatch):
    monkeypatch.setattr(wall, "sleep", lambda duration_s: setattr(wall, "now_s", wall.now_s + 9))
    ended = cli("acquire", "--bench", small.bench, "--count", 2, "--interval", "1.5 s", "-o", "a.h5")
    assert ended.status == 0 and "Warning: The interval of 1.5 s was missed 1 of 1 times" in ended.err


@given(
    st.floats(0.01, 1000), st.sampled_from([("ms", 1e-3), (" s", 1), ("sec", 1), ("min", 60), (" H", 3600)])
)
def test_durations_are_read_as_typed(number, unit):
    assert parse_duration_s(f"{number}{unit[0]}", "") == pytest.approx(number * unit[1])
