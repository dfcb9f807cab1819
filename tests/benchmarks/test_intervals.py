"""A time-lapse's timing on the real clock, with the full-sized simulated bench. Under a minute."""

import time

import numpy as np
import pytest

import labapp
from labapp.jobs.plan import RunPlan
from labapp_drivers.simulated.scene import Scene
from tests.benchmarks.timing import command_seconds
from tests.gui.conftest import settings, user  # noqa: F401

pytestmark = pytest.mark.benchmark


def check(name, times_s, interval_s):
    errors_s = np.diff(times_s) - interval_s
    off_beat_s = times_s - times_s[0] - interval_s * np.arange(len(times_s))
    print(
        f"\n{name}: {len(errors_s)} intervals of {interval_s} s; "
        f"the worst is {abs(errors_s).max() * 1e3:.1f} ms off, and "
        f"the last start is {off_beat_s[-1] * 1e3:+.1f} ms from its beat"
    )
    assert max(abs(errors_s).max(), abs(off_beat_s).max()) <= max(0.05 * interval_s, 0.05)


def test_the_command(tmp_path):
    command_seconds("acquire", "--count", 25, "--interval", "0.5s", "-o", tmp_path / "run.h5")
    with labapp.Dataset(tmp_path / "run.h5") as dataset:
        check("command, stored times", dataset.times_s, 0.5)


def test_a_specimen_in_the_window_while_it_reconstructs(user, monkeypatch):  # noqa: F811
    """The shutter is the witness, so a stored time that flattered would show."""
    opened_s = []
    set_beam = Scene.set_beam

    def noting(scene, is_open):
        opened_s.extend([time.time()] * is_open)
        set_beam(scene, is_open)

    monkeypatch.setattr(Scene, "set_beam", noting)
    tab = user.go(user.window.acquire)
    tab.form.fill(RunPlan(objects="specimen", photons="10", count=11, interval="2s"))
    assert "Saved" in user.run(tab) and tab.grid.views
    with labapp.Dataset(tab.dataset) as dataset:
        check("window, stored times", dataset.times_s, 2)
        check("window, the shutter", np.take(opened_s, np.searchsorted(opened_s, dataset.unix_times_s)), 2)
