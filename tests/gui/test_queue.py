"""The queue and the time-lapse, through the window's own widgets."""

import os
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import pytest
from PyQt6.QtCore import QDateTime, Qt

import labapp
from labapp.jobs.plan import RunPlan
from labapp.jobs.queue_file import Queue


def test_three_plans_are_queued_and_the_window_is_killed_in_the_second(small, tmp_path, request):
    killed = subprocess.run(
        [sys.executable, "-m", "tests.gui.killed_window", tmp_path, small.bench],
        capture_output=True,
        text=True,
        timeout=300,
        cwd=request.config.rootpath,
        env=os.environ | {"LABAPP_STATE": str(tmp_path / "state")},
    )
    assert killed.stdout.startswith("15 frames"), killed.stderr
    (path,) = (tmp_path / "runs").glob("queue-*.json")
    runs = Queue.load(path).runs
    assert [run.state for run in runs] == ["done", "recording", "waiting"]
    first_bytes = (path.parent / runs[0].dataset).read_bytes()
    with labapp.Dataset(path.parent / runs[1].dataset) as second:
        assert len(second) == 4
        kept = second.frames[:]

    user = request.getfixturevalue("user")
    window = user.window
    tab = window.queue
    assert window.offers.text.text() == "The queue is unfinished: 1 of 3 runs done."
    assert [tab.table.cell(index, "State") for index in range(3)] == ["done", "unfinished", "waiting"]
    assert user.run(tab, window.offers.resume).startswith("3 of 3 runs done")
    assert window.tabs.currentWidget() is tab and not window.offers.resume.isVisible()
    user.wait(lambda: window.interlock.text() == "EM gain off; beam blocked.")

    runs = Queue.load(path).runs
    assert (path.parent / runs[0].dataset).read_bytes() == first_bytes
    assert len(list(path.parent.glob("*.h5"))) == 6
    for run, sample, count, photons in zip(runs, "abc", (2, 10, 3), (30, 100, 300), strict=True):
        with labapp.Dataset(path.parent / run.dataset) as dataset:
            assert (dataset.read("sample/name"), len(dataset)) == (sample, count)
            assert dataset.file["entry/simulator/true_photons"][()] == pytest.approx(photons, rel=0.03)
            assert sample != "b" or np.array_equal(dataset.frames[:4], kept)
        assert not labapp.verify(path.parent / run.dataset).damaged
        scores = labapp.evaluate(path.parent / run.result, split="all").overall
        assert scores.frames == count and scores.pcc > 0.7
    assert "3 of 3 runs done" in path.with_name(f"{path.stem}-summary.txt").read_text("utf-8")
    tab.table.selectRow(2)
    user.click(tab.review)
    assert window.tabs.currentWidget() is window.review
    user.wait(lambda: window.review.path == path.parent / runs[2].result)


def test_a_queue_is_edited_and_waits_for_its_start(small_user, tmp_path):
    user = small_user
    window = user.window
    tab = user.go(window.queue)
    plans = [RunPlan(photons="1e9"), RunPlan(count=1), RunPlan(count=61, interval="2 min")]
    for plan in plans:
        plan.save(tmp_path / "plan.json")
        user.will_pick(tmp_path / "plan.json")
        user.click(tab.add_file)
    user.click(tab.up)
    user.click(tab.reconstruct)
    user.wait(lambda: "out of reach" in tab.table.cell(0, "Outcome"))
    assert "Run 1: " in user.run(tab) and not window.offers.resume.isVisible()
    tab.table.selectRow(0)
    user.click(tab.remove)
    user.click(tab.later)
    start = (datetime.now() + timedelta(hours=3)).replace(second=0, microsecond=0)
    tab.start_time.setDateTime(QDateTime(start))
    user.wait(lambda: f"ends about {start + timedelta(hours=2):%a %H:%M}" in tab.total.text())
    assert tab.total.text().startswith("62 frames, about 2.0 h")
    stored = Queue.load(tab.path)
    assert [(run.plan, run.reconstruct) for run in stored.runs] == [(plans[2], False), (plans[1], True)]

    user.click(tab.controls.start)
    user.wait(lambda: f"Waiting until {start:%a %H:%M}" in tab.controls.bar.format())
    user.click(user.go(window.acquire).controls.start)
    assert "The queue has the bench" in window.acquire.controls.message.text()
    user.qtbot.keyClick(window, Qt.Key.Key_F12)
    user.wait(lambda: not tab.job.running)
    assert not list(tab.path.parent.glob("*.h5"))


def test_a_queue_that_the_command_has_finished_is_not_recorded_again(small_user):
    tab = small_user.go(small_user.window.queue)
    tab.add(RunPlan(count=1, photons="100"))
    labapp.queue(tab.path, reconstruct=False)
    finished = tab.path.read_bytes()
    assert "changed outside this window" in small_user.run(tab)
    assert tab.table.cell(0, "State") == "done" and small_user.run(tab) == "Every run is done."
    assert tab.path.read_bytes() == finished and len(list(tab.path.parent.glob("*.h5"))) == 1


def test_a_time_lapse_is_stopped_offered_back_and_its_gap_reported(small_user):
    user = small_user
    window = user.window
    tab = user.go(window.acquire)
    tab.method.setCurrentText("approximant")
    user.type(tab.form.count, 3)
    user.type(tab.form.interval, "1.5")
    user.wait(lambda: "“Interval”: cannot read" in tab.estimate.text())
    user.type(tab.form.interval, "20 min")
    user.wait(lambda: "3 frames, about 40 min" in tab.estimate.text())
    assert "--interval 20min" in tab.controls.command.text()
    user.click(tab.controls.start)
    user.wait(lambda: tab.photons_seen and window.interlock.text() == "EM gain off; beam blocked.")
    user.wait(lambda: tab.controls.bar.format() == "Recording: 1 of 3. The next in 20 min")
    user.run(tab, tab.controls.stop)
    assert window.offers.text.text() == "The last run is unfinished: 1 of 3 frames."
    user.click(window.offers.dismiss)
    assert not window.offers.resume.isVisible() and labapp.info(tab.dataset)["interval_s"] == 1200

    user.type(tab.form.interval, "0.3 s")
    user.type(tab.form.count, 10)
    user.click(tab.controls.start)
    user.wait(lambda: tab.photons_seen)
    user.run(tab, tab.controls.stop)
    user.qtbot.wait(500)
    user.go(window.bench)
    assert "The interval of 0.3 s was missed" in user.run(tab, window.offers.resume)
    assert labapp.info(tab.dataset)["complete"] and not window.offers.resume.isVisible()
