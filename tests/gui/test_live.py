import threading
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PyQt6.QtWidgets import QApplication

from labapp.benches import true_bench
from labapp_drivers.simulated import scene as scenes
from labapp_recon.solver import Solver
from tests.calibration.support import bench_text, geometry_errors
from tests.gui.test_pictures import RAMP, open_all_panes


def scene_of(user):
    return user.window.workspace.holder.connections.simulator.scene


def wait_for_frames(user, count):
    frames = user.window.live.pictures.frames
    then = frames.count
    user.wait(lambda: frames.count > then + count)


def frame_mean(tab):
    return tab.grid.shown["frame"].image.mean() if tab.grid.views else 0


def test_photons_and_the_reconstruction_stay_on_by_hand(small_user):
    user, window = small_user, small_user.window
    tab = user.go(window.live)
    tab.method.setCurrentText("approximant")
    tab.pattern.setCurrentText("blank")
    user.click(tab.controls.start)
    user.wait(lambda: "approximant" in tab.readings.status.text() and "EM gain 54" in window.interlock.text())
    assert frame_mean(tab) == pytest.approx(1.1, rel=0.1)
    user.wait(lambda: tab.readings.temperature.text() == "Sensor: -50.0 °C")
    user.type(tab.photons, 100)
    user.wait(lambda: 95 < frame_mean(tab) < 105)

    tab.by_hand.setChecked(True)
    user.type(tab.manual.gain, 1000)
    user.wait(lambda: "would saturate" in tab.controls.message.text() and tab.manual.gain.value() == 5)
    user.type(tab.manual.exposure, tab.manual.exposure.value() / 2)
    tab.pattern.setCurrentText("generated objects")
    user.wait(
        lambda: (picture := tab.pictures.reconstruction) and picture.frame.photons < 60 and picture.pcc > 0.5
    )
    assert tab.pictures.reconstruction.frame.photons == pytest.approx(scene_of(user).true_photons, rel=0.05)
    user.type(tab.manual.exposure, 0.04)
    user.type(tab.manual.gain, 120)  # above all that were calibrated
    user.wait(
        lambda: (picture := tab.pictures.reconstruction) and picture.frame.conditions.em_gain_setting == 120
    )
    assert tab.pictures.reconstruction.frame.photons == pytest.approx(scene_of(user).true_photons, rel=0.1)
    tab.aids.units.setCurrentText("counts")
    user.wait(lambda: tab.grid.shown["frame"].units == "counts")
    tab.manual.beam.setChecked(False)
    user.wait(lambda: "too little light" in tab.readings.status.text() and list(tab.grid.views) == ["frame"])
    tab.manual.beam.setChecked(True)
    user.type(tab.manual.gain, 1)
    user.type(tab.manual.exposure, 900)
    user.wait(lambda: "saturated" in tab.readings.saturation.text())
    assert tab.grid.shown["frame"].sights.saturated_mm
    user.run(tab, window.make_safe)
    assert (
        "EM gain off; beam blocked" in window.interlock.text()
        and "Make safe" in window.log_panel.toPlainText()
    )


def test_a_reconstruction_stands_beside_its_own_frame_or_says_that_it_lags(small_user, monkeypatch):
    tab = small_user.go(small_user.window.live)
    free = threading.Event()
    free.set()
    estimates = Solver.estimates
    monkeypatch.setattr(
        Solver, "estimates", lambda *given, **hooks: free.wait() and estimates(*given, **hooks)
    )

    def lags():
        pictures = tab.pictures
        if pictures.reconstruction is None:
            return None
        marked = "behind" in tab.grid.shown["reconstruction"].warning
        assert marked == (pictures.reconstruction.frame is not pictures.camera.source.shot)
        return marked

    tab.method.setCurrentText("approximant")
    small_user.click(tab.controls.start)
    small_user.wait(lambda: lags() is False)
    free.clear()
    try:
        small_user.wait(lags)
    finally:
        free.set()
    small_user.wait(lambda: lags() is False)


def test_on_a_low_screen_the_tools_take_no_room_from_the_pictures(user):
    tab = user.go(user.window.live)
    grid = tab.grid
    user.window.resize(950, 504)
    grid.show_panels({"ramp": RAMP}, True)
    QApplication.processEvents()
    size = grid.views["ramp"].size()
    tab.aids.focus.setChecked(True)
    panes = tab.aids.trends, *open_all_panes(grid)
    for number, pane in enumerate(panes):
        grid.drawer.tabs.setCurrentIndex(number)
        QApplication.processEvents()
        assert [each for each in panes if each.isVisible()] == [pane] and grid.views["ramp"].size() == size
    user.window.resize(1366, 768)
    user.wait(lambda: all(pane.isVisible() and grid.isAncestorOf(pane) for pane in panes))


def test_a_realistic_bench_is_aligned_and_then_calibrated(user, tmp_path):
    window = user.window
    (tmp_path / "bench.toml").write_text(bench_text(seed=1, preset="realistic"), "utf-8")
    assert user.go(window.bench).use(tmp_path / "bench.toml", None)
    tab = user.go(window.live)
    aids = tab.aids
    tab.pattern.setCurrentText("blank")
    user.click(tab.controls.start)
    user.wait(lambda: "need a calibration" in tab.readings.status.text())
    assert (
        aids.units.currentText() == tab.grid.shown["frame"].units == "counts" and not aids.units.isEnabled()
    )
    user.type(tab.manual.density, 1.5)
    user.type(aids.average, 4)
    for box in (aids.crosshair, aids.beam_centre, aids.focus, aids.meter):
        box.setChecked(True)
    scene = scene_of(user)

    def steer_by(step_px):
        """What a hand on a mirror does. Returns the reading afterwards, as (row, column)."""
        geometry = scene.truth.geometry
        scene.truth = replace(
            scene.truth, geometry=replace(geometry, shift_px=tuple(geometry.shift_px + step_px))
        )
        scene._light_path = scenes._light_path_of(scene.truth, scene.layout)
        wait_for_frames(user, 6)
        readings = len(aids.centre_trend.history)
        user.wait(lambda: len(aids.centre_trend.history) > readings + 1)
        return np.array(aids.centre_trend.history[-1][:0:-1])

    def true_centre_px():
        geometry = scene.truth.geometry
        return geometry.shift_px + np.divide(geometry.beam.centre_m, geometry.camera_pitch_m)

    reading_px = steer_by(np.array([5.0, -7.0]))
    assert np.hypot(*true_centre_px()) > 5 and tab.grid.shown["frame"].title == "Mean of 4 frames"
    for _ in range(2):
        reading_px = steer_by(-reading_px)
    assert np.hypot(*reading_px) < 0.5 and np.hypot(*true_centre_px()) < 1.5

    bare = aids.focus_trend.history[-1][1]
    tab.pattern.setCurrentText("checkerboard")
    user.wait(lambda: aids.focus_trend.history[-1][1] > 1.5 * bare)
    scene.set_meter_in_beam(True)
    user.wait(lambda: aids.meter_trend.history[-1][1] == pytest.approx(scene.meter_reading_w(), rel=0.02))
    scene.set_meter_in_beam(False)
    wait_for_frames(user, 6)
    user.click(tab.snapshot)
    user.wait(lambda: "Saved" in tab.controls.message.text())
    (snapshot,) = (tmp_path / "runs").glob("simulated-snapshot-*.tif")
    assert tifffile.imread(snapshot).mean() == pytest.approx(frame_mean(tab), rel=0.02)

    beam_page = next(page for page in user.calibrate().pages if page.title == "Beam")
    response = beam_page.plots.pictures.views["Pixels' response"].picture
    assert response.panel.image == pytest.approx(window.workspace.calibration.geometry.light.response.array())
    assert "SIMULATED" in response.title.text
    assert scene.truth.geometry != true_bench(window.workspace.config).geometry
    assert geometry_errors(window.workspace.calibration, scene.truth)["shift_px"] < 0.5

    user.go(tab).by_hand.setChecked(True)
    tab.pattern.setCurrentText("blank")  # a pattern scatters light past the sensor, lowering the mean
    tab.method.setCurrentText("approximant")
    user.click(tab.controls.start)
    wait_for_frames(user, 1)
    user.type(tab.manual.density, 2.5)
    wait_for_frames(user, 6)
    user.wait(lambda: "approximant" in tab.readings.status.text())
    assert aids.units.currentText() == "photons" and not tab.readings.saturation.text()
    assert tab.pictures.reconstruction.frame.photons == pytest.approx(scene.true_photons, rel=0.06)
