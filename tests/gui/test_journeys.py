import csv
import shlex
import sys

import numpy as np
import pytest
import tifffile
from PyQt6.QtWidgets import QMessageBox

import labapp
from labapp.bench_file import load_bench
from labapp.gui.main import open_window
from labapp.jobs.plan import RunPlan
from labapp_drivers.errors import DeviceError
from labapp_drivers.simulated.scene import Scene
from tests.calibration.support import bench_text


def test_first_start_to_live_picture(user):
    window, tab = user.window, user.window.acquire
    assert window.tabs.currentWidget() is window.live and "SIMULATED" in window.banner.text()
    assert window.minimumSizeHint().width() <= 1366 and window.minimumSizeHint().height() <= 700
    user.go(tab)
    user.wait(lambda: "20 frames" in tab.estimate.text())
    user.click(tab.controls.start)
    user.wait(lambda: tab.grid.views)
    pictures = {name: view.picture for name, view in tab.grid.views.items()}
    assert list(pictures) == ["object", "frame", "approximant", "reconstruction"]
    assert all("SIMULATED" in picture.title.text for picture in pictures.values())
    assert (
        np.corrcoef(*(pictures[name].panel.image.ravel() for name in ("object", "reconstruction")))[0, 1]
        > 0.9
    )
    assert "unrolled" in tab.status.text() and "explains its frame" in tab.status.text()
    assert "Stopped" in user.run(tab, tab.controls.stop)
    assert labapp.info(tab.dataset)["frames"] >= 1 and tab.dataset.name.startswith("simulated")


def test_set_up_devices_without_editing_a_file(user, tmp_path):
    tab = user.go(user.window.bench)
    user.click(tab.set_up)
    editor, meter = tab.editor, tab.editor.pages["meter"]
    editor.tabs.setCurrentWidget(meter)
    user.type(meter.form.fields["port"], tmp_path / "no-such-port")
    user.click(meter.test)
    user.wait(lambda: "no-such-port" in editor.message.text())
    meter.driver.setCurrentText("1830c")
    editor.pages["shutter"].driver.setCurrentText("none")
    editor.pages["filter2"].driver.setCurrentText("fw102c")
    editor.pages["filter2"].form.fields["densities"].setText("0, 1, 2, 3, 4, 5")
    editor.pages["camera"].form.fields["shape"].setText("512 x 640")
    for page in editor.pages.values():
        if page.form:
            page.form.fields["simulated"].setChecked(True)
    user.click(meter.test)
    user.wait(lambda: "The meter is SIMULATED" in editor.message.text())
    editor.optics.fields["wavelength_nm"].setText("green")
    user.will_pick(tmp_path / "bench.toml")
    user.click(editor.save)
    assert "Wavelength (nm)" in editor.message.text() and not (tmp_path / "bench.toml").exists()
    editor.optics.fields["wavelength_nm"].setText("532")
    user.click(editor.save)
    config = load_bench(tmp_path / "bench.toml")
    assert (config.geometry.wavelength_m, config.geometry.camera_shape) == (532e-9, (512, 640))
    drivers = {name: options.driver for name, options in config.devices.items()}
    assert (drivers["filter2"], drivers["shutter"], drivers["meter"]) == ("fw102c", "manual", "1830c")
    assert "# of the telescope" in config.text and "bench.toml" in user.window.banner.text()
    assert user.run(tab) == "Every device answers."


def test_calibrate_acquire_train_and_review(user, small, tmp_path, cli):
    window, bench = user.window, user.go(user.window.bench)
    (tmp_path / "bench.toml").write_text(bench_text(seed=1), "utf-8")
    user.type(bench.bench.entry, tmp_path / "bench.toml")
    assert "Not calibrated" in bench.age.text() and not window.acquire.form.photons.isEnabled()
    user.calibrate()
    user.wait(lambda: "within the last day" in bench.age.text())

    tab = user.go(window.acquire)
    tab.rest.setValue(0)
    user.type(tab.form.objects.entry, small.objects)
    user.type(tab.form.photons, "-3")
    user.wait(lambda: "must be a positive number" in tab.estimate.text())
    user.type(tab.form.photons, "10, 100")
    user.type(tab.form.sample, "<b>slide 7</b>")
    user.will_pick(tmp_path / "plan.json")
    user.click(tab.form.save)
    user.type(tab.form.photons, "5")
    user.click(tab.form.load)
    user.wait(lambda: "24 frames" in tab.estimate.text())
    assert "Saved in" in user.run(tab)
    facts = labapp.info(tab.dataset)
    assert (facts["frames"], facts["sample"], facts["photons_requested"]) == (24, "<b>slide 7</b>", [10, 100])
    assert tab.level_curve.yData[[0, -1]] == pytest.approx([10, 100], rel=0.02)
    if sys.platform != "win32":
        assert cli(*shlex.split(tab.controls.command.text())[1:-1], "again.h5").status == 0
        again = labapp.info("again.h5")
        assert all(
            again[name] == facts[name] for name in ("frames", "sample", "photons_requested", "geometry")
        )

    train = user.go(window.train)
    train.form.source.setCurrentText("a recorded dataset")
    train.form.method.setCurrentText("plt-phenn")
    train.form.loss.setCurrentText("npcc")
    train.form.fine_tune.setChecked(False)
    user.type(train.form.steps, 40)
    user.click(train.controls.start)
    user.wait(lambda: train.curves.grid.views or not train.job.running)
    assert "go on from here" in user.run(train, train.controls.stop)
    assert (
        "Saved" in user.run(train)
        and len(train.curves.fit.xData)
        and list(train.curves.losses["validation_loss"].xData) == [20, 40]
    )
    assert window.live.method.findText("model.safetensors") > 0

    review = user.go(window.review)
    user.wait(lambda: review.shown)
    review.methods.first.setCurrentText("model.safetensors")
    review.methods.second.setCurrentText("poisson-tv")
    user.type(review.index, 23)
    user.wait(lambda: not review.loading.busy)
    assert [compared.method for compared in review.shown.compared] == ["plt-phenn (model)", "poisson-tv"]
    assert (
        review.shown.photons == pytest.approx(100, rel=0.02) and review.shown.compared[1].scores["pcc"] > 0.95
    )
    leader, follower = (review.grid.views[name].picture.view for name in ("0 phase", "1 phase difference"))
    leader.scaleBy((0.25, 0.25))
    leader.sigRangeChangedManually.emit([True, True])
    assert follower.viewRect().width() == pytest.approx(leader.viewRect().width(), rel=0.1)
    assert "Saved" in user.run(review)
    user.wait(lambda: review.shown and review.shown.kind == "result")
    for name in ("table.csv", "phase"):
        user.will_pick(tmp_path / name)
        assert "Saved" in user.run(review, review.export)
    assert len(list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))) == 24
    assert tifffile.imread(tmp_path / "phase.tif").shape[0] == 24


def test_a_device_lost_in_mid_run_and_the_run_resumed(small_user, small, monkeypatch):
    tab, frames, expose = small_user.go(small_user.window.acquire), iter(range(10**6)), Scene.expose

    def failing(scene):
        if next(frames) >= 14:
            raise DeviceError("the cable was pulled")
        return expose(scene)

    small_user.type(tab.form.objects.entry, small.objects)
    tab.method.setCurrentText("approximant")
    with monkeypatch.context() as patch:
        patch.setattr(Scene, "expose", failing)
        message = small_user.run(tab)
    assert "camera" in message and "Resume" in message and 0 < labapp.info(tab.dataset)["frames"] < 12
    assert "EM gain off" in small_user.window.interlock.text() and tab.resume.text() == "Resume this run"
    assert "Saved in" in small_user.run(tab, tab.resume)
    assert labapp.info(tab.dataset)["complete"] and not labapp.verify(tab.dataset).damaged


def test_a_specimen_is_watched_and_then_recorded(small_user):
    user, window = small_user, small_user.window
    tab = user.go(window.live)
    tab.pattern.setCurrentText("coded patterns, for a specimen")
    user.click(tab.controls.start)
    user.wait(lambda: any(" frames" in panel.title for panel in tab.grid.shown.values()))
    tab.pattern.setCurrentText("blank")
    user.wait(lambda: "object" in tab.grid.views)
    user.run(tab, tab.controls.stop)
    tab = user.go(window.acquire)
    tab.form.fill(RunPlan(objects="specimen", patterns=3))
    user.wait(lambda: "3 frames" in tab.estimate.text())
    assert "--patterns 3" in tab.controls.command.text() and tab.method.findText("unrolled") < 0
    assert "Saved" in user.run(tab) and labapp.info(tab.dataset)["patterns"] == 3
    user.wait(lambda: "poisson-tv" in tab.status.text())


def test_closing_asks_first_and_the_next_start_remembers(small_user, small, settings, monkeypatch):
    user, window = small_user, small_user.window
    tab = user.go(window.acquire)
    user.type(tab.form.repeats, 500)
    tab.method.setCurrentText("approximant")
    user.click(tab.controls.start)
    user.wait(lambda: tab.grid.views)
    user.click(tab.controls.pause)
    for answer, stays in ((QMessageBox.StandardButton.No, True), (QMessageBox.StandardButton.Yes, False)):
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        window.close()
        user.wait(lambda stays=stays: (window.isVisible(), tab.job.running) == (stays, stays))
    again = open_window(settings)
    assert again.workspace.config.source == small.bench and again.acquire.form.repeats.value() == 500
    assert again.workspace.remembered("recent") == [tab.dataset]
    again.close()
