import csv
import shutil
import threading
import time

import av
import numpy as np
import pytest
import tifffile

import labapp
from labapp.plugins import Estimate
from labapp_drivers.simulated.scene import Scene
from labapp_recon.defocus import poisson_tv
from labapp_recon.solver import shipped_path
from tests.drivers.small_bench import small_bench_text
from tests.gui.pointer import drag, press, save_figure
from tests.specimen.support import with_specimen
from tests.views.test_figures import pdf_width_mm


def reviewed(user, path=None):
    review = user.go(user.window.review)
    if path:
        review.open(path)
    user.wait(lambda: review.shown and not review.loading.busy)
    return review


def test_a_time_lapse_of_a_drifting_specimen_gives_a_cells_summed_phase(user, tmp_path, monkeypatch):
    config = with_specimen(small_bench_text(), "drifting")
    (tmp_path / "bench.toml").write_text(config.text, "utf-8")
    truths = []
    expose = Scene.expose

    def witnessed(scene):
        if scene.beam_open:
            truths.append((time.time(), scene.truth.specimen.images(scene.clock.now())[0]))
        return expose(scene)

    monkeypatch.setattr(Scene, "expose", witnessed)
    assert user.go(user.window.bench).use(tmp_path / "bench.toml", None)
    tab = user.go(user.window.acquire)
    tab.rest.setValue(0)
    tab.form.objects.set("specimen")
    for field, text in ((tab.form.count, 5), (tab.form.photons, 400), (tab.form.interval, "1 s")):
        user.type(field, text)
    user.type(tab.form.sample, "<b>HeLa</b>")
    tab.method.setCurrentText("approximant")
    assert "Saved" in user.run(tab)
    with labapp.Dataset(tab.dataset) as dataset:
        times_s = dataset.times_s
        numbers = np.searchsorted(dataset.unix_times_s, [each[0] for each in truths], "right") - 1
        gain = dataset.conditions(0)[0].em_gain_setting
    true_rad = [
        np.mean([truths[each][1] for each in np.flatnonzero(numbers == index)], 0) for index in range(5)
    ]

    review = reviewed(user)
    review.methods.second.setCurrentText("nothing")
    assert "Saved" in user.run(review)
    user.wait(lambda: review.shown and review.shown.kind == "result")
    facts = review.shown.facts
    assert (facts["Sample"], facts["EM gain"]) == ("<b>HeLa</b>", f"{gain:g}") and "ms" in facts["Exposure"]
    assert "&lt;b&gt;HeLa" in review.summary.about.text() and facts["Time"].startswith(time.strftime("%Y-"))

    boxes = {"Region 1": (15, 31, 2, 17), "Region 2": (17, 24, 3, 9)}  # a whole cell, and a corner of it
    drag(review.grid, "0 phase", (20, 20), (28, 28), "background")
    for top, bottom, left, right in boxes.values():
        drag(review.grid, "0 phase", (top, left), (bottom, right), "box")
    user.run(review, review.plot_regions)
    dialog = review.series_dialog
    assert dialog.chart.y_label == "summed phase (rad)" and "SIMULATED" in dialog.heading.text()
    for curve, (top, bottom, left, right) in zip(dialog.plot.listDataItems(), boxes.values(), strict=True):
        expected = [(each[top:bottom, left:right] - each[20:28, 20:28].mean()).sum() for each in true_rad]
        assert curve.xData == pytest.approx(times_s)
        assert curve.yData == pytest.approx(expected, rel=0.1, abs=1)
    assert np.corrcoef(curve.yData, expected)[0, 1] > 0.9, "the cell drifts through the second region"

    user.will_pick(tmp_path / "cell")
    user.click(dialog.save_table)
    user.click(dialog.save_plot)
    table = list(csv.DictReader((tmp_path / "cell.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["sum (rad)"]) for row in table if row["region"] == "Region 2"] == list(curve.yData)
    assert all(row["data"].startswith("SIMULATED") for row in table)
    assert pdf_width_mm(tmp_path / "cell.pdf") == pytest.approx(86, abs=0.01)
    dialog.reject()

    seen = []
    review.loading.loaded.connect(lambda found: seen.append(found.index))
    user.click(review.player.play)
    user.wait(lambda: len(seen) >= 6)
    user.click(review.player.play)
    assert seen[:6] == [1, 2, 3, 4, 0, 1]
    assert "Saved" in save_figure(user, review.grid, tmp_path / "film", "Film (MP4)")
    with av.open(str(tmp_path / "film.mp4")) as film:
        assert len(list(film.decode())) == 5


def test_scores_against_the_light_level_are_those_of_evaluate(user, small, tmp_path):
    user.window.review.methods.first.setCurrentText("approximant")
    review = reviewed(user, shutil.copy(small.run, tmp_path / "run.h5"))
    assert review.shown.facts["Levels"] == "10, 1000 photons per pixel"
    user.run(review, review.plot_scores)
    (curve,) = review.series_dialog.chart.curves
    levels = labapp.evaluate(
        labapp.reconstruct(small.run, tmp_path / "result.h5", method="approximant")
    ).levels
    assert (curve.x, curve.y) == ([10, 1000], pytest.approx([level.psnr_db for level in levels]))
    review.series_dialog.reject()


def test_two_models_are_told_apart_and_absorption_leaves_them_be(user, tmp_path):
    review = user.window.review
    for folder in ("monday", "tuesday"):
        (tmp_path / folder).mkdir()
        user.window.workspace.add_model(
            shutil.copy(shipped_path("unrolled"), tmp_path / folder / "model.safetensors")
        )
    review.methods.first.setCurrentText("model.safetensors")
    review.methods.second.setCurrentText("tuesday/model.safetensors")
    reviewed(user, labapp.acquire(tmp_path / "run.h5", count=1, seed=0))
    assert [each.method for each in review.shown.compared] == [
        "unrolled (monday/model)",
        "unrolled (tuesday/model)",
    ]
    review.methods.first.setCurrentText("approximant")
    user.click(review.methods.absorbing)
    reviewed(user)
    assert {"0 phase", "0 amplitude", "1 phase", "1 phase difference"} <= review.grid.views.keys()
    user.wait(lambda: all(view.isVisible() and view.width() > 150 for view in review.grid.views.values()))


def test_a_new_file_shows_its_frame_at_once_and_the_work_can_be_stopped(user, small, tmp_path, monkeypatch):
    free = threading.Event()

    def slow(measurement, progress):
        while not free.wait(0.01):
            progress("Solving", 1, 4)

    review = user.window.review
    review.methods.first.setCurrentText("approximant")
    reviewed(user, labapp.reconstruct(small.run, tmp_path / "result.h5", method="approximant"))
    monkeypatch.setattr(poisson_tv, "poisson_tv", slow)
    review.methods.first.setCurrentText("poisson-tv")
    try:
        review.open(small.run)
        assert not review.grid.views and "result.h5" not in review.summary.about.text()
        user.wait(lambda: "frame" in review.grid.views and review.loading.bar.text() == "Solving: 25 %")
        assert review.methods.first.isEnabled() and not review.shown.finished
        user.click(review.loading.stop)
        user.wait(lambda: not review.loading.busy)
    finally:
        free.set()
    assert "Stopped" in review.summary.figures.text() and "frame" in review.grid.views


def test_error_bars_are_shown_and_exported_under_the_suggested_name(user, small, tmp_path, monkeypatch):
    def with_error_bars(measurement):
        return Estimate(np.eye(32), phase_errors=np.full((32, 32), 0.125), rough=True)

    review = reviewed(user, labapp.reconstruct(small.run, tmp_path / "result.h5", method=with_error_bars))
    assert "error bars ± 0.12 rad" in review.summary.figures.text()
    review.lower_row.setCurrentText("error bars")
    press(review.grid, review.grid.tools.optical_path)
    assert review.grid.shown["0 phase error bars"].image[0, 0] == pytest.approx(0.125 * 632.8 / (2 * np.pi))
    monkeypatch.setattr("PyQt6.QtWidgets.QFileDialog.getSaveFileName", lambda *given: (given[2], ""))
    (tmp_path / "result.tif").write_text("the raw frames")
    assert "Saved" in user.run(review, review.export)
    assert (tifffile.imread(tmp_path / "result-1.tif")[:, 1] == 0.125).all()
