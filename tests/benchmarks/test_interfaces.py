"""Each job on the standard bench, small and large, through Python, the command line and the window."""

import os
import time
from functools import partial

import numpy as np
import pytest
from PyQt6.QtCore import Qt, QTimer

import labapp
from labapp import Recipe
from labapp.gui.importing.form import BENCH
from tests.benchmarks.timing import NO_BFLOAT16, command_seconds, one_busy_process, seconds
from tests.gui.conftest import settings, user  # noqa: F401

pytestmark = pytest.mark.benchmark


@pytest.mark.parametrize("count", [4, 60])
def test_each_job_through_each_interface(user, tmp_path, count):  # noqa: F811
    assert not [name for name in os.environ if name.endswith("_NUM_THREADS")], (
        "Run this with no thread variables set"
    )
    window, run, result = user.window, tmp_path / "run.h5", tmp_path / "result.h5"
    frames, model = tmp_path / "frames.tif", tmp_path / "model.safetensors"

    def acquire_in_window():
        tab = user.go(window.acquire)
        tab.rest.setValue(0)
        tab.form.count.setValue(count)
        assert "Saved" in user.run(tab)

    def reconstruct_in_window():
        assert "Saved" in user.run(user.go(window.review))

    def export_in_window():
        window.open(run)
        user.wait(lambda: not window.review.loading.busy)
        user.will_pick(frames)
        assert "Saved" in user.run(window.review, window.review.export)

    def import_in_window():
        window.open(frames)
        window.review.importer.form.kind.setCurrentText(BENCH)
        assert "Saved" in user.run(window.review, window.review.importer.go)

    slowdowns = {}
    jobs = {
        "acquire": (
            lambda: labapp.acquire(run, count=count, overwrite=True),
            ["--count", count, "-o", run],
            acquire_in_window,
        ),
        "reconstruct": (
            lambda: labapp.reconstruct(run, result, overwrite=True),
            [run, "-o", result],
            reconstruct_in_window,
        ),
        "evaluate": (lambda: labapp.evaluate(result), [result], None),
        "verify": (lambda: labapp.verify(run), [run], None),
        "export": (lambda: labapp.export(run, frames, overwrite=True), [run, "-o", frames], export_in_window),
        "import": (
            lambda: labapp.import_frames(frames, result, overwrite=True),
            [frames, "-o", result],
            import_in_window,
        ),
        "train": (
            lambda: labapp.train(run, model, Recipe(loss="npcc", steps=count), overwrite=True),
            [run, "--loss", "npcc", "--steps", count, "-o", model],
            None,
        ),
    }
    for name, (in_python, arguments, in_window) in jobs.items():
        in_command = partial(command_seconds, name, *arguments)
        command_s = in_command()
        python_s = seconds(in_python)
        window_s = seconds(in_window) if in_window else np.nan
        float32_s = in_command(**NO_BFLOAT16) if name in ("reconstruct", "train") else np.nan
        with one_busy_process():
            busy_s = in_command()
        print(
            f"\n{name} of {count}: Python {python_s:.2f} s, window {window_s:.2f} s, "
            f"command {command_s:.2f} s; without bfloat16 {float32_s:.2f} s, busy {busy_s:.2f} s",
            end="",
        )
        slowdowns[name] = busy_s / command_s
    assert max(slowdowns.values()) <= 2.5, slowdowns


def resident_mb():
    import psutil

    return psutil.Process().memory_info().rss / 1e6


def test_the_window_stays_lively_for_ten_minutes(user, qtbot):  # noqa: F811
    tab, ticks_s, memory_mb = user.window.acquire, [], []
    tab.rest.setValue(0)
    tab.form.repeats.setValue(500)
    user.click(tab.controls.start)
    user.wait(lambda: tab.grid.views)
    timer = QTimer(
        interval=10, timerType=Qt.TimerType.PreciseTimer, timeout=lambda: ticks_s.append(time.perf_counter())
    )
    timer.start()
    for _minute in range(10):
        qtbot.wait(60_000)
        memory_mb.append(round(resident_mb()))
    timer.stop()
    user.run(tab, tab.controls.stop)
    verdict, delay_ms = labapp.verify(tab.dataset), np.percentile(np.diff(ticks_s) * 1e3 - 10, 99)
    tab.dataset.unlink()
    print(
        f"\n99 % of delays under {delay_ms:.0f} ms; {verdict.frames} frames; MB each minute {memory_mb}",
        end="",
    )
    assert verdict.frames == len(tab.photons_seen) and not verdict.damaged
    assert delay_ms < 50 and max(memory_mb[5:]) < 1.1 * max(memory_mb[:5])
