import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labapp
from labapp.bench.holder import holder_for
from labapp.bench_file import load_bench
from labapp.jobs import queue as job
from labapp.jobs.plan import RunPlan
from labapp.jobs.queue_file import Queue
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.bench import Acquire
from labapp.units import parse_start
from labapp_drivers.simulated.faults import Fault
from tests.support import stop_at

SAMPLES = Path(__file__).parents[1] / "formats"
PLANS = [{"count": 2, "photons": 10, "sample": "a"}, {"count": 3, "photons": [30, 100]}, {"count": 1}]


@pytest.fixture
def night(small, tmp_path):
    def run(plans=PLANS, **options):
        options = {"bench": small.bench, "method": "approximant"} | options
        return labapp.queue(tmp_path / "night.json", plans, **options)

    return run


def scene_of(small):
    return holder_for(load_bench(small.bench)).connections.simulator.scene


def test_the_command_records_reconstructs_and_sums_up(cli, small, tmp_path):
    for name, plan in zip("ab", PLANS, strict=False):
        (tmp_path / f"{name}.json").write_text(json.dumps(plan), "utf-16")  # as PowerShell writes
    words = ["queue", "night.json", "--plan", "a.json", "--plan", "b.json", "--bench", small.bench]
    checked = cli(*words, "--method", "approximant", "--dry-run")
    assert checked.status == 0 and "8 frames" in checked.err and not list(tmp_path.glob("*.h5"))
    ended = cli("queue", "night.json")
    assert ended.status == 0 and ended.out.startswith("2 of 2 runs done")
    assert "Warning: Flagged, as not explaining their frames: 6 of 6." in ended.out
    assert "6 frames, SIMULATED" in ended.out and ended.out == (tmp_path / "night-summary.txt").read_text()
    assert labapp.info("simulated-night-run2.h5")["photons_requested"] == [30, 100]
    assert labapp.info("simulated-night-run2.result.h5")["method"] == "approximant"
    files = {path: path.read_bytes() for path in tmp_path.glob("*.h5")}
    assert cli(*words).out == ended.out
    assert files == {path: path.read_bytes() for path in tmp_path.glob("*.h5")}
    assert "a queue of other plans" in cli(*words[:4]).err


def test_the_disk_space_foreseen_is_enough_and_not_far_over(night, tmp_path):
    costs = []
    night([{"count": 12, "photons": 30}], on_start=lambda queue, cost: costs.append(cost))
    assert sum(path.stat().st_size for path in tmp_path.glob("*.h5")) == pytest.approx(
        costs[0].size_bytes, rel=0.25
    )


@pytest.mark.parametrize("stage", ["Run 2 of 3: Recording", "Run 2 of 3: Reconstructing"])
def test_a_stopped_queue_goes_on_at_once_and_keeps_its_frames(night, tmp_path, stage):
    with pytest.raises(labapp.CancelledError):
        night(progress=stop_at(stage, 2, labapp.CancelledError))
    with labapp.Dataset(tmp_path / "simulated-night-run2.h5") as dataset:
        kept = dataset.frames[:]
    queue = night(start=datetime.now() + timedelta(hours=9))
    assert [run.state for run in queue.runs] == ["done"] * 3 and len(list(tmp_path.glob("*.h5"))) == 6
    with labapp.Dataset(tmp_path / queue.runs[1].dataset) as dataset:
        assert len(dataset) == 6 and np.array_equal(dataset.frames[: len(kept)], kept)


def test_a_failed_run_leaves_the_bench_safe_and_the_next_one_runs(night, small):
    states = []

    def break_the_camera(stage, done, total):
        if (stage, done) == ("Run 2 of 3: Recording", 1):
            assert scene_of(small).beam_open and scene_of(small).em_gain_setting > 1
            raise labapp.LabError("The cable was pulled.")

    def note(queue):
        if queue.runs[1].state == "failed" and not states:
            states.append((scene_of(small).beam_open, scene_of(small).em_gain_setting))

    queue = night(progress=break_the_camera, on_change=note)
    assert [run.state for run in queue.runs] == ["done", "failed", "done"] and states == [(False, 1)]
    assert "2 of 3 runs done, 1 failed" in queue.summary() and "cable was pulled" in queue.summary()
    assert night().headline().startswith("3 of 3 runs done")


def test_a_bench_that_cannot_be_made_safe_ends_the_queue(night, small, tmp_path):
    def jam(stage, done, total):
        if (stage, done) == ("Run 1 of 3: Recording", 1):
            scene_of(small).faults.inject("shutter", Fault.WRONG_MOVE, 1000)

    with pytest.raises(labapp.LabError, match=r"ends after run 1\. NOT SAFE"):
        night(progress=jam)
    assert [run.state for run in Queue.load(tmp_path / "night.json").runs] == ["failed", "waiting", "waiting"]


def test_nothing_is_recorded_before_the_start(night, tmp_path, monkeypatch):
    start = datetime.now() + timedelta(hours=5)
    now_s = [start.timestamp() - 3]
    started_s = []
    monkeypatch.setattr(
        job,
        "time",
        type(
            "Wall",
            (),
            {
                "time": lambda: now_s[-1],
                "monotonic": lambda: now_s[-1],
                "sleep": lambda s: now_s.append(now_s[-1] + s),
            },
        ),
    )
    night(PLANS[2:], start=start, reconstruct=False, on_change=lambda queue: started_s.append(now_s[-1]))
    assert started_s[0] == pytest.approx(start.timestamp(), abs=0.01)
    assert len(list(tmp_path.glob("*.h5"))) == 1


@pytest.mark.parametrize(
    ("plan", "options", "cause"),
    [
        ({"photons": 1e9}, {}, r"Run 2: 1e\+09 photons per pixel is out of reach"),
        ({"objects": "nowhere"}, {}, "Run 2: .*nowhere"),
        ({"interval": 2}, {}, "Run 2: .*as in 1.5s"),
        ({"objects": "specimen"}, {"method": "unrolled"}, "Run 2: unrolled is not a method for specimen"),
        ({"photon": 1}, {}, "not a plan. photon"),
        ({}, {"model": "none.safetensors"}, "no model"),
    ],
)
def test_a_mistake_in_any_plan_is_refused_before_the_first_run(night, tmp_path, plan, options, cause):
    with pytest.raises(labapp.LabError, match=cause):
        night([PLANS[0], plan], **options)
    assert not list(tmp_path.iterdir())


def test_a_night_too_large_for_the_disk_is_refused(night, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: type("Disk", (), {"free": 2**26 + 4e6}))
    night([{"count": 50}], dry_run=True)
    with pytest.raises(labapp.LabError, match="will need"):
        night([{"count": 50}] * 3, dry_run=True, overwrite=True)


@pytest.mark.parametrize(
    "text", ["{}", "[" * 5000, '{"version": 2, "runs": [], "more": 1}', '{"count": 3}'], ids=len
)
def test_another_file_is_not_taken_for_a_queue_nor_replaced(night, tmp_path, text):
    (tmp_path / "night.json").write_text(text)
    with pytest.raises(labapp.LabError, match="not a queue"):
        night()
    assert (tmp_path / "night.json").read_text() == text


def test_a_space_in_a_plan_never_joins_two_numbers():
    request = from_options(Acquire, RunPlan(photons="1 10; 100", interval="2 min").options(), output="")
    assert (request.photons, request.interval_s) == ((1, 10, 100), 120)
    for plan in (RunPlan(photons="1 000"), RunPlan(interval="1 5 s")):
        with pytest.raises(labapp.LabError, match=r"not clear|cannot read"):
            from_options(Acquire, plan.options(), output="")


def test_the_stored_sample_goes_on(tmp_path):
    for name in ("queue-1.json", "bench-1.toml", "calibration-1.json", "unfinished-run-1.h5"):
        shutil.copy(SAMPLES / name, tmp_path)
    queue = labapp.queue(tmp_path / "queue-1.json")
    assert [run.state for run in queue.runs] == ["done"] * 3 and queue.runs[0].spent_s == 4.2
    assert labapp.info(tmp_path / "unfinished-run-1.h5")["complete"]
    assert labapp.info(tmp_path / queue.runs[2].dataset)["interval_s"] == 0.5


@given(st.times())
def test_a_time_of_day_is_its_next_coming(time):
    start = parse_start(f"{time.hour}:{time.minute:02}", "")
    assert (start.hour, start.minute) == (time.hour, time.minute)
    assert timedelta(minutes=-1.1) < start - datetime.now() <= timedelta(days=1)


@pytest.mark.parametrize("text", ["25:00", "10", "10 pm", "01/02/2031 10:00", "2031-05-17"])
def test_an_unclear_start_is_refused(text):
    with pytest.raises(labapp.LabError, match="as in 22:00"):
        parse_start(text, "--start")
