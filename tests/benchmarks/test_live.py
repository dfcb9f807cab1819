"""The Live tab on the standard bench, fed 30 recorded frames a second through the camera's driver."""

import math
import time
from itertools import cycle

import numpy as np
import pytest
from PyQt6.QtCore import Qt, QTimer

import labapp
from labapp.bench import control
from labapp.gui.pictures.picture import PanelView
from labapp_drivers.simulated.scene import Scene
from tests.benchmarks.published import published_pipeline
from tests.benchmarks.timing import seconds_per_step
from tests.gui.conftest import settings, user  # noqa: F401
from tests.gui.pointer import drag, move, press

pytestmark = pytest.mark.benchmark

RECORDED = 12


@pytest.fixture
def fed(user, monkeypatch):  # noqa: F811
    """Starts the view at a light level. The simulator makes the first frames, which then come round again."""

    def start(photons):
        tab = user.go(user.window.live)
        user.window.resize(1366, 768)
        monkeypatch.setattr(control, "_SLIDE_S", math.inf)
        user.type(tab.photons, photons)
        user.click(tab.controls.start)
        user.wait(lambda: tab.pictures.reconstruction)
        recorded = []
        expose = Scene.expose
        monkeypatch.setattr(Scene, "expose", lambda scene: recorded.append(expose(scene)) or recorded[-1])
        user.wait(lambda: len(recorded) >= RECORDED)
        frames = cycle(recorded)
        monkeypatch.setattr(Scene, "expose", lambda scene: next(frames))
        user.qtbot.wait(2000)
        return tab

    return start


@pytest.mark.parametrize("photons", [0.25, 1.1, 100, 1000])
def test_reconstructions_are_shown_at_three_times_the_published_rate(
    fed, qtbot, tmp_path, monkeypatch, photons
):
    run = labapp.acquire(tmp_path / "run.h5", count=20, photons=photons, seed=0)
    published_s = min(
        seconds_per_step(lambda progress: published_pipeline(run, tmp_path / "theirs.h5", progress), "Recon")
        for _ in range(2)
    )
    painted = []
    paint = PanelView.drawForeground

    def counted(view, *where):
        panel = view.picture.panel
        if (
            panel
            and panel.title.startswith("Reconstruction")
            and not (painted and painted[-1] is panel.image)
        ):
            painted.append(panel.image)
        paint(view, *where)

    monkeypatch.setattr(PanelView, "drawForeground", counted)
    tab = fed(photons)
    painted.clear()
    frames = tab.pictures.frames.count
    started_s = time.perf_counter()
    cpu_s = time.process_time()
    qtbot.wait(8000)
    duration_s = time.perf_counter() - started_s
    rate = len(painted) / duration_s
    picture = tab.pictures.reconstruction
    print(
        f"\n{photons} photons: {rate:.1f} reconstructions painted a second, of "
        f"{(tab.pictures.frames.count - frames) / duration_s:.1f} frames; published {1 / published_s:.1f}; "
        f"{rate * published_s:.2f} times. {picture.method}: {picture.solve_s * 1e3:.0f} ms, "
        f"PCC {picture.pcc:.3f}; {(time.process_time() - cpu_s) / len(painted) * 1e3:.0f} ms of CPU for each",
        end="",
    )
    assert picture.pcc > 0.9 and rate * published_s >= 3


def test_the_event_loop_stays_lively_with_all_tools_on(fed, qtbot):
    tab = fed(1.1)
    grid = tab.grid
    for box in (tab.aids.crosshair, tab.aids.beam_centre, tab.aids.focus, tab.aids.meter):
        box.setChecked(True)
    tab.aids.average.setValue(16)
    press(grid, grid.tools.optical_path)
    press(grid, grid.tools.contrast)
    drag(grid, "reconstruction", (30, 30), (220, 230), "ruler")
    drag(grid, "frame", (20, 20), (120, 120), "background")
    drag(grid, "frame", (200, 200), (800, 800), "oval")
    drag(grid, "frame", (900, 100), (880, 900), "line")
    grid.profile.width_px.setValue(25)
    move(grid.views["frame"], (500, 500))
    assert len(grid.marks) == 4 and all(
        pane.isVisible() for pane in (grid.contrast, grid.profile, grid.regions)
    )
    ticks_s = []
    timer = QTimer(interval=10, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks_s.append((time.perf_counter(), time.thread_time())))
    timer.start()
    shown = tab.pictures.reconstructions.count
    qtbot.wait(30_000)
    timer.stop()
    steps_ms, own_cpu_ms = np.diff(ticks_s, axis=0).T * 1e3
    delays_ms = steps_ms - 10
    print(
        f"\n99 % of {len(delays_ms)} delays under {np.percentile(delays_ms, 99):.0f} ms, the longest "
        f"{delays_ms.max():.0f} ms, and {np.percentile(own_cpu_ms, 99):.0f} ms of the window's own CPU time; "
        f"{(tab.pictures.reconstructions.count - shown) / 30:.1f} reconstructions a second",
        end="",
    )
    assert tab.pictures.reconstructions.count > shown and np.percentile(delays_ms, 99) < 50
