"""Choosing, setting up and calibrating benches, and training for them, all in the window."""

from pathlib import Path
from unittest.mock import Mock

import pytest
from PyQt6.QtCore import Qt

import labapp
from labapp.bench.calibrations import load_calibration
from labapp.bench_file import PRESETS, load_bench
from labapp.jobs.training_time import Stopwatch, TrainingTime
from labapp_recon.errors import LabError
from tests.calibration.support import bench_text
from tests.calibration.test_wizard import Hands

SAMPLES = Path(__file__).parents[1] / "formats"


def pick(user, entry):
    """A preset, or a recent bench's name."""
    box = user.go(user.window.bench).presets
    index = max(box.findData(entry), box.findText(entry))
    assert index >= 0
    box.setCurrentIndex(index)
    box.activated.emit(index)


def test_every_preset_can_be_chosen(user):
    for preset in reversed(PRESETS):
        assert_chosen(user, preset)


def assert_chosen(user, preset):
    pick(user, preset)
    tab = user.window.bench
    if preset == "hardware":
        assert tab.editor.isVisible() and not tab.editor.pages["camera"].form.fields["simulated"].isChecked()
        user.click(tab.editor.cancel)
        assert tab.presets.currentData() == "standard"
    else:
        config = user.window.workspace.config
        assert (config.scan is not None) == (preset == "aperture-scan")
        assert config.scan or config.simulation.preset == preset
        assert tab.presets.currentData() == preset and "SIMULATED" in user.window.banner.text()


def test_each_bench_keeps_its_calibration_and_its_plan(user):
    window = user.window
    bench = window.bench
    form = window.acquire.form
    user.type(form.sample, "standard's")
    user.type(bench.bench.entry, SAMPLES / "bench-1.toml")
    user.type(bench.calibration.entry, SAMPLES / "calibration-1.json")
    assert form.sample.text() == ""
    user.type(form.photons, "7, 70")
    pick(user, "standard")
    assert (window.workspace.calibration_path, form.plan.sample, form.plan.photons) == (
        None,
        "standard's",
        "1.1",
    )
    pick(user, "bench-1.toml")
    assert window.workspace.calibration_path == SAMPLES / "calibration-1.json"
    assert (form.plan.sample, form.plan.photons) == ("", "7, 70")

    user.click(bench.calibrate)
    hands = Hands(user.qtbot, bench.wizard)
    assert bench.wizard.record.camera == load_calibration(SAMPLES / "calibration-1.json").camera
    user.click(bench.wizard.page.afresh_button)
    hands.wait()
    assert not bench.wizard.record.verdicts
    hands.click("Cancel")


def test_the_wizard_keeps_the_calibration_in_use_through_a_failed_connection(user, monkeypatch):
    bench = user.go(user.window.bench)
    assert bench.use(SAMPLES / "bench-1.toml", SAMPLES / "calibration-1.json")
    with monkeypatch.context() as patch:
        patch.setattr("labapp.gui.wizard.worker.open_bench", Mock(side_effect=LabError("It is off.")))
        user.click(bench.calibrate)
        hands = Hands(user.qtbot, bench.wizard)
    assert "It is off" in bench.wizard.page.banner.text()
    hands.click("Connect")
    assert bench.wizard.record.camera == load_calibration(SAMPLES / "calibration-1.json").camera
    hands.click("Cancel")


def test_an_unsaved_calibration_is_offered_back(user, tmp_path):
    window = user.window
    bench = user.go(window.bench)
    (tmp_path / "bench.toml").write_text(bench_text(), "utf-8")
    user.type(bench.bench.entry, tmp_path / "bench.toml")
    user.click(bench.calibrate)
    hands = Hands(user.qtbot, bench.wizard)
    hands.click("Next")
    hands.click("Measure")
    user.qtbot.keyClick(bench.wizard.focusWidget(), Qt.Key.Key_Escape)
    assert bench.wizard.isVisible()
    camera = bench.wizard.record.camera
    hands.click("Cancel")
    assert window.offers.text.text() == "A calibration was not saved: it has 1 step."
    user.click(window.offers.resume)
    hands = Hands(user.qtbot, bench.wizard)
    assert bench.wizard.record.camera == camera and bench.wizard.page.title == "Darkness"
    assert hands.click("Measure").startswith("Passed")
    hands.click("Cancel")
    assert "2 steps" in window.offers.text.text() and len(list((tmp_path / "runs").iterdir())) == 1


def test_a_scan_is_set_up_and_a_port_is_found_by_plugging_it_in(user, tmp_path, monkeypatch):
    ports = {"COM1": "A mouse"}
    monkeypatch.setattr("labapp.gui.bench.editor.available_ports", ports.copy)
    monkeypatch.setattr("serial.serial_for_url", lambda *_, **__: pytest.fail("A port was opened."))
    pick(user, "hardware")
    editor = user.window.bench.editor
    meter = editor.pages["meter"]
    editor.tabs.setCurrentWidget(meter)
    user.click(meter.find_ports)
    assert "COM1: A mouse" in meter.ports.text() and meter.form.fields["port"].text() == ""
    ports["COM7"] = "Thorlabs PM101"
    user.click(meter.find_ports)
    editor.tabs.setCurrentWidget(editor.scan)
    user.click(editor.scan.wanted)
    user.click(editor.save)
    assert "Focal length (mm) is missing" in editor.message.text()
    for name, value in {
        "focal_length_mm": 200,
        "window_mm": 0.9,
        "side": 32,
        "aperture": 9,
        "grid": 5,
    }.items():
        user.type(editor.scan.form.fields[name], value)
    user.qtbot.keyClick(editor, Qt.Key.Key_Escape)
    assert editor.isVisible() and "not saved" in editor.message.text()
    user.will_pick(tmp_path / "scan.toml")
    user.click(editor.save)
    config = load_bench(tmp_path / "scan.toml")
    assert (config.scan.apertures.count, config.devices["meter"].port) == (25, "COM7")
    assert (user.window.train.form.method.currentText(), user.window.train.form.side.value()) == ("vae", 32)


def test_a_generator_is_trained(user, small):
    tab = user.go(user.window.train)
    tab.form.method.setCurrentText("vae")
    user.type(tab.form.objects.entry, small.objects)
    user.type(tab.form.side, 16)
    user.type(tab.form.steps, 12)
    assert (
        tab.form.duration.text().startswith("It will take about")
        and "last time" not in tab.form.duration.text()
    )
    assert "Saved" in user.run(tab)
    facts = labapp.info(user.window.workspace.remembered("models")[0])
    assert (facts["kind"], facts["blueprint"]["side_px"], facts["recipe"]["steps"]) == ("generator", 16, 12)
    assert tab.form.scores.item(0, 2).text() == f"{facts['validation_psnr_db']:.2f} dB"
    assert "as last time" in tab.form.duration.text()


def test_fine_tuning_shows_the_scores_before_and_after(small_user, small, tmp_path, monkeypatch):
    monkeypatch.setattr("labapp.gui.train.tab.train_apart", lambda request, *_: request.run())  # to save time
    user = small_user
    tab = user.go(user.window.train)
    tab.form.method.setCurrentText("plt-phenn")
    tab.form.loss.setCurrentText("mse")
    user.type(tab.form.objects.entry, small.objects)
    user.type(tab.form.steps, 3)
    assert "Saved" in user.run(tab)
    source = labapp.Simulation(small.objects, bench=small.bench)
    start = labapp.train(source, tmp_path / "start", labapp.Recipe(loss="mse", steps=0), start_from="shipped")
    before_db, after_db = (
        labapp.info(model)["levels"]["1.1"]["validation_psnr_db"]
        for model in (start, user.window.workspace.remembered("models")[0])
    )
    shown = [float(tab.form.scores.item(0, column).text().removesuffix(" dB")) for column in range(4)]
    assert shown == pytest.approx([1.1, before_db, after_db, after_db - before_db], abs=0.02)
    assert before_db != after_db


def test_a_resumed_trainings_pace_is_that_of_its_own_steps(monkeypatch):
    now_s = [0.0]
    monkeypatch.setattr("labapp.jobs.training_time.time", type("Wall", (), {"monotonic": lambda: now_s[0]}))
    stopwatch = Stopwatch(lambda *_: None)
    for step in range(400, 421):
        now_s[0] = 7 + 0.5 * (step - 400)
        stopwatch("Training", step, 420)
    now_s[0] += 30
    assert stopwatch.measured(TrainingTime(9, 99), finished=True) == TrainingTime(0.5, 37)
    assert stopwatch.measured(TrainingTime(9, 99), finished=False) == TrainingTime(0.5, 99)
