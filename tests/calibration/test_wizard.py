"""The wizard, clicked through as an operator would."""

import threading

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog, QFileDialog

from labapp.bench.calibrations import calibration_for, load_calibration
from labapp.benches import simulator_of, true_bench
from labapp.gui.wizard import CalibrationWizard, dialog
from labapp_drivers.operator import Action
from tests.calibration.support import assert_accurate, bench_config

TIMEOUT_MS = 180_000


class Hands:
    def __init__(self, qtbot, wizard):
        self._qtbot, self.wizard = qtbot, wizard
        wizard.show()
        self.wait()

    def wait(self):
        self._qtbot.waitUntil(lambda: not (self.wizard.busy and self.wizard.isVisible()), timeout=TIMEOUT_MS)

    def press(self, button, label):
        assert (button.text(), button.isEnabled()) == (label, True)
        self._qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def click(self, label):
        """Returns the verdict then shown."""
        wizard = self.wizard
        buttons = (wizard.back_button, wizard.run_button, wizard.next_button, wizard.cancel_button)
        self.press(next(button for button in buttons if button.text() == label), label)
        self.wait()
        return wizard.page.banner.text()

    @property
    def simulator(self):
        return simulator_of(self.wizard.worker.session.bench)


@pytest.fixture
def hands(qtbot, config, tmp_path):
    hands = Hands(qtbot, CalibrationWizard(config, tmp_path / "cal.json"))
    yield hands
    hands.wizard.reject()
    hands.wait()


def test_a_whole_calibration_with_mistakes(hands, config, tmp_path):
    wizard, scene, live = hands.wizard, hands.simulator.scene, []
    wizard.worker.plotted.connect(live.append)
    hands.click("Next")
    assert not wizard.next_button.isEnabled()
    scene.warm_camera(30)
    assert hands.click("Measure").startswith("Passed. Photon transfer")
    assert scene.temperature_c() < scene.set_point_c + 1
    assert len(live) > 10 and wizard.page.plots.plots[0].title == "Photon transfer"
    assert "Electrons per count" in wizard.page.facts.toPlainText()

    hands.click("Next")
    assert hands.click("Measure").startswith("Passed")
    hands.click("Next")
    hands.simulator.operator.overlooks.add(Action.REMOVE_METER)
    assert hands.click("Measure").startswith("Passed")
    hands.click("Next")
    assert "meter is still in the beam" in hands.click("Measure")
    assert hands.click("Back").startswith("Passed") and wizard.page.title == "Power meter"
    hands.click("Next")
    scene.set_meter_in_beam(False)
    assert hands.click("Redo").startswith("Passed")

    for title in ("SLM", "Beam", "Photon counts"):
        hands.click("Next")
        assert wizard.page.title == title
        assert hands.click("Measure").startswith("Passed")
    assert hands.click("Next") == "Every step passed."
    hands.click("Save")
    assert wizard.result() == QDialog.DialogCode.Accepted
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cal-report.html", "cal.json"]
    assert_accurate(calibration_for(config, wizard.saved_path), true_bench(config))
    assert not scene.beam_open and scene.worst_overexposure < 1


@pytest.mark.parametrize("label", ["Stop", "Cancel"])
def test_stopping_with_the_gain_on(qtbot, hands, tmp_path, label):
    wizard, scene = hands.wizard, hands.simulator.scene
    hands.click("Next")
    hands.click("Measure")
    hands.click("Next")
    reached, released = threading.Event(), threading.Event()

    def pause(frame):
        if scene.em_gain_setting > 1:
            reached.set()
            released.wait(TIMEOUT_MS / 1e3)

    wizard.worker.session.show_frame = pause
    hands.press(wizard.run_button, "Measure")
    qtbot.waitUntil(reached.is_set, timeout=TIMEOUT_MS)
    hands.press(wizard.run_button if label == "Stop" else wizard.cancel_button, label)
    assert scene.em_gain_setting == 1  # at once, while the step is still held up
    released.set()
    hands.wait()
    assert list(load_calibration(tmp_path / "cal-unfinished.json").verdicts) == ["camera"]
    assert wizard.saved_path is None
    assert wizard.isVisible() == (label == "Stop")
    if label == "Stop":
        assert hands.click("Redo").startswith("Passed")


def test_one_step_of_an_earlier_calibration(hands, record, tmp_path, monkeypatch):
    wizard, earlier = hands.wizard, tmp_path / "cal.json"
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *arguments: (str(earlier), ""))
    for text in ("{}", record.to_json()):
        earlier.write_text(text, "utf-8")
        wizard.page.open_button.click()
        hands.wait()
        assert ("not a file from" in wizard.page.banner.text()) == (text == "{}")
    wizard.step_list.setCurrentRow(4)
    hands.simulator.scene.set_camera_covered(True)
    assert "The earlier result, shown here, is kept" in hands.click("Redo")
    hands.simulator.scene.set_camera_covered(False)
    hands.click("Redo")
    wizard.step_list.setCurrentRow(len(wizard.pages) - 1)
    hands.click("Save")
    assert wizard.saved_path == tmp_path / "cal-1.json"
    assert load_calibration(earlier) == record
    saved = load_calibration(wizard.saved_path)
    assert saved.camera == record.camera and saved.alignment != record.alignment


def test_cancelling_while_a_prompt_waits(qtbot, tmp_path):
    card = bench_config(('"ell6"\nsimulated = true\naddress = "1"\nopen_slot = 2', '"manual"'))
    hands = Hands(qtbot, wizard := CalibrationWizard(card, tmp_path / "cal.json"))
    hands.click("Next")
    hands.press(wizard.run_button, "Measure")
    qtbot.waitUntil(lambda: wizard.operator.dialog is not None, timeout=TIMEOUT_MS)
    wizard.reject()
    hands.wait()
    assert not wizard.isVisible() and not list(tmp_path.iterdir())


def test_a_missing_device_can_be_simulated(qtbot, tmp_path, monkeypatch):
    unplugged = bench_config(("floor_nw = 5\nsimulated = true", f"port = '{tmp_path / 'no-port'}'"))
    answers = [None, unplugged.with_simulated("meter")]
    monkeypatch.setattr(dialog, "offer_stand_ins", lambda *arguments: answers.pop(0))
    hands = Hands(qtbot, CalibrationWizard(unplugged, tmp_path / "cal.json"))
    assert "did not connect" in hands.wizard.page.banner.text()
    assert not hands.wizard.next_button.isEnabled()
    assert hands.click("Connect") == "Every device is connected."
    assert "meter" in hands.wizard.record.bench.simulated_roles
    hands.click("Cancel")
