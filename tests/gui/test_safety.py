"""Make safe from wherever the operator is, and one connection for a whole day's jobs."""

import threading

import pytest
from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QApplication, QMessageBox

import labapp
from labapp.gui.fields import choose_file
from labapp.gui.safety import SafetyStrip
from labapp_calibration.steps.catalogue import STEPS
from labapp_drivers.simulated.adapters import Andor
from labapp_drivers.simulated.faults import Fault
from tests.calibration.support import bench_text
from tests.calibration.test_wizard import Hands

SAFE = "EM gain off; beam blocked."


def scene_of(window):
    return window.workspace.holder.connections.simulator.scene


def press(user, how, dialog):
    if how == "Esc":
        user.qtbot.keyClick(dialog.focusWidget() or dialog, Qt.Key.Key_Escape)
    else:
        user.click(dialog.findChild(SafetyStrip).button)


def watch(user):
    window = user.window
    tab = user.go(window.live)
    tab.method.setCurrentText("approximant")
    user.click(tab.controls.start)
    user.wait(
        lambda: window.interlock.text() == "EM gain 54; beam on." and "EM gain 54" in tab.readings.rate.text()
    )
    user.wait(tab.manual.beam.isChecked)


def assert_safe_and_shown_so(user):
    window = user.window
    user.wait(lambda: not window.running_jobs and window.interlock.text() == SAFE)
    scene = scene_of(window)
    assert (scene.em_gain_setting, scene.beam_open) == (1, False)
    live = window.live
    assert (live.manual.gain.value(), live.manual.beam.isChecked()) == (1, False)
    assert "EM gain" not in live.readings.rate.text() + live.readings.limit.text()
    camera = window.bench.devices.topLevelItem(0)
    assert (camera.text(1), camera.childCount()) == ("SIMULATED, connected", 0)


DIALOGS = {
    "file dialog": lambda window: choose_file(window, "Open", "."),
    "message box": lambda window: QMessageBox.warning(window, "labapp", "Something happened."),
}


@pytest.mark.parametrize("how", ["Esc", "button"])
@pytest.mark.parametrize("kind", DIALOGS)
def test_from_a_modal_dialog(small_user, kind, how):
    user = small_user
    watch(user)

    def inside():
        dialog = QApplication.activeModalWidget()
        try:
            assert dialog.findChild(SafetyStrip).state.text() == "EM gain 54; beam on."
            press(user, how, dialog)
            assert_safe_and_shown_so(user)
            assert dialog.findChild(SafetyStrip).state.text() == SAFE
        finally:
            dialog.reject()

    QTimer.singleShot(0, inside)
    DIALOGS[kind](user.window)
    assert user.window.log_panel.toPlainText().count("Make safe") == 1


@pytest.mark.parametrize("how", ["Esc", "button"])
def test_from_the_wizard_in_mid_step(small_user, how):
    user = small_user
    window = user.window
    user.click(user.go(window.bench).calibrate)
    hands = Hands(user.qtbot, window.bench.wizard)
    wizard = hands.wizard
    scene = scene_of(window)
    reached = threading.Event()
    released = threading.Event()

    def pause(frame):
        if scene.em_gain_setting > 1 and scene.beam_open:
            reached.set()
            released.wait(90)

    wizard.worker.session.show_frame = pause
    hands.click("Next")
    hands.press(wizard.run_button, "Measure")
    user.wait(reached.is_set)
    shown = wizard.findChild(SafetyStrip).state
    user.wait(
        lambda: shown.text() == window.interlock.text() == f"EM gain {scene.em_gain_setting:g}; beam on."
    )
    press(user, how, wizard)
    user.wait(lambda: shown.text() == SAFE)  # while the step is still held up
    assert (scene.em_gain_setting, scene.beam_open) == (1, False)
    released.set()
    assert_safe_and_shown_so(user)
    assert wizard.isVisible() and not wizard.record.verdicts and wizard.run_button.text() == "Redo"
    hands.click("Cancel")


def test_stand_ins_accepted_in_the_wizard_show_in_the_window(user, tmp_path, monkeypatch):
    window = user.window
    unplugged = ("floor_nw = 5\nsimulated = true", f"port = '{tmp_path / 'no-port'}'")
    (tmp_path / "bench.toml").write_text(bench_text(unplugged), "utf-8")
    user.type(user.go(window.bench).bench.entry, tmp_path / "bench.toml")
    monkeypatch.setattr(
        "labapp.gui.wizard.dialog.offer_stand_ins",
        lambda _, config, error: config.with_simulated(error.devices),
    )
    user.click(window.bench.calibrate)
    hands = Hands(user.qtbot, window.bench.wizard)
    user.wait(lambda: window.workspace.status.in_use and "meter" in window.workspace.status.devices)
    assert "every device" in window.banner.text()
    hands.click("Cancel")


def test_a_failure_to_make_safe_is_shown(small_user):
    user = small_user
    watch(user)
    scene = scene_of(user.window)
    scene.faults.inject("shutter", Fault.WRONG_MOVE, 1000)
    user.run(user.window.live, user.window.make_safe)
    user.wait(lambda: user.window.interlock.text().startswith("NOT SAFE: shutter"))
    assert scene.em_gain_setting == 1 and user.window.live.manual.beam.isChecked()
    scene.faults.clear()
    user.click(user.window.make_safe)
    assert_safe_and_shown_so(user)


def test_a_day_with_an_andor_connects_once_and_never_warms_it(user, tmp_path, monkeypatch):
    window = user.window
    events = []
    for name in ("initialize", "shutdown"):
        method = getattr(Andor, name)
        monkeypatch.setattr(Andor, name, lambda self, m=method: (events.append(m.__name__), m(self)))
    (tmp_path / "bench.toml").write_text(bench_text(("[camera]\n", '[camera]\nprofile = "andor"\n')), "utf-8")
    bench = user.go(window.bench)
    user.type(bench.bench.entry, tmp_path / "bench.toml")
    user.click(bench.controls.start)
    user.click(bench.calibrate)  # while the check is still connecting
    user.wait(lambda: bench.wizard)
    assert "not yet at -70" in bench.controls.message.text()
    hands = Hands(user.qtbot, bench.wizard)
    for _step in STEPS:
        hands.click("Next")
        assert not hands.click("Measure").startswith("Failed")
    hands.click("Next")
    hands.click("Save")
    user.wait(lambda: "within the last day" in bench.age.text())
    scene = scene_of(window)
    temperatures_c = [scene.temperature_c()]

    live = user.go(window.live)
    live.method.setCurrentText("approximant")
    user.click(live.controls.start)
    user.wait(lambda: "approximant" in live.readings.status.text())
    tab = user.go(window.acquire)
    tab.rest.setValue(0)
    tab.method.setCurrentText("approximant")
    tab.form.count.setValue(2)
    for _run in range(2):
        user.click(tab.controls.start)
        user.wait(lambda: not (live.job.running or tab.job.running))
        assert "Saved in" in tab.controls.message.text() and labapp.info(tab.dataset)["frames"] == 2
        assert_safe_and_shown_so(user)
        temperatures_c.append(scene.temperature_c())
    assert events == ["initialize"] and max(temperatures_c) < -69
    user.click(user.go(bench).release)
    user.wait(lambda: window.interlock.text() == "No bench is connected.")
    assert events == ["initialize", "shutdown"]
