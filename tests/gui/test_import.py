"""Real frames, from the import dialog to a PDF."""

import re

import numpy as np
import pytest
import tifffile
from PyQt6.QtCore import QMimeData, QPointF, Qt, QUrl
from PyQt6.QtGui import QDropEvent

import labapp
from labapp.gui.importing.form import BENCH, HOLOGRAMS, LED_STACK
from labapp.units import parse_lengths_m
from tests.gui.pointer import drag, save_figure
from tests.views.test_figures import pdf_width_mm


def enter(user, field, text):
    user.type(field, text)
    user.qtbot.keyClick(field, Qt.Key.Key_Return)


def described(user, file, kind, **fields):
    review = user.go(user.window.review)
    user.will_pick(file)
    review.choose()
    dialog = review.importer
    dialog.form.kind.setCurrentText(kind)
    for name, text in fields.items():
        field = dialog.form.fields[name]
        if name == "units":
            field.setCurrentText(text)
        else:
            enter(user, getattr(field, "entry", field), text)
    user.wait(lambda: not dialog.busy)
    return dialog


def autofocused_m(user, dialog, field):
    user.click(dialog.autofocus)
    user.wait(lambda: not dialog.busy)
    assert len(dialog.focus.curve.xData) > 10
    return parse_lengths_m(field.text(), "")


def imported_and_printed(user, dialog, tmp_path):
    """Returns the finished reconstruction."""
    review = user.window.review
    review.methods.second.setCurrentText("nothing")
    stages = []
    review.loading.loaded.connect(stages.append)
    assert "Saved" in user.run(review, dialog.go)
    user.wait(lambda: review.shown and not review.loading.busy)
    assert not review.shown.simulated and "differences" not in "".join(review.shown.lower_rows)
    assert "Saved" in save_figure(user, review.grid, tmp_path / "figure", "PDF", 120)
    pdf = tmp_path / "figure.pdf"
    assert pdf_width_mm(pdf) == pytest.approx(120, abs=0.01)
    assert len(re.findall(rb"/Subtype /Image", pdf.read_bytes())) >= len(review.grid.views) >= 3
    assert stages[0].frame and any(each.compared and not each.finished for each in stages)
    return review.shown.compared[0]


def test_the_cell_at_four_distances(user, test_data, tmp_path):
    folder = test_data / "measured/cell-through-focus"
    optics = {"wavelength": 532, "pixel": 0.32, "background": folder / "background.tif"}
    dialog = described(
        user, folder / "planes.tif", HOLOGRAMS, **optics, distance="200 um, 50 um, -50 um, -250 um"
    )
    assert "4 frames" in dialog.heading.text()
    enter(user, dialog.index, 3)
    user.wait(lambda: not dialog.busy)
    dialog.focus.slider.setValue(dialog.focus.slider.value() + 3)
    moved_m = parse_lengths_m(dialog.form.distance.text(), "")
    assert np.diff(moved_m) == pytest.approx([-150e-6, -100e-6, -200e-6]) and moved_m[3] == pytest.approx(
        -245e-6, abs=2e-6
    )
    found = imported_and_printed(user, dialog, tmp_path)
    assert found.misfit < 1 and 7 < np.quantile(found.quantities["phase"].image, 0.999) < 9.5


def test_the_phase_plate_is_cropped_and_autofocused(user, test_data, tmp_path):
    dialog = described(user, test_data / "measured/phase-plate/diff_1.tif", HOLOGRAMS)
    assert "Pixel" in dialog.message.text() and "--" not in dialog.message.text()
    enter(user, dialog.form.pixel, 8)
    user.wait(lambda: not dialog.busy)  # the refocused panels move the frame as they appear
    drag(dialog.grid, "frame", (400, 300), (700, 600), "crop")
    user.wait(lambda: not dialog.busy)
    assert list(map(int, re.findall(r"\d+", dialog.form.crop.text()))) == pytest.approx(
        [400, 700, 300, 600], abs=6
    )
    assert autofocused_m(user, dialog, dialog.form.distance) == pytest.approx([22.3e-3], rel=0.03)
    rough_rad = dialog.grid.shown["phase"].image
    found = imported_and_printed(user, dialog, tmp_path)
    phase = found.quantities["phase"]
    assert found.misfit < 1 and phase.size_mm == pytest.approx((2.4, 2.4), abs=0.1)
    assert np.corrcoef(rough_rad.ravel(), phase.image.ravel())[0, 1] > 0.6
    assert 0.8 < np.ptp(np.quantile(phase.image, [0.05, 0.8])) < 2.5


def test_the_aberrated_blood_smear(user, test_data, tmp_path):
    folder = test_data / "measured/fpm-blood"
    optics = {"wavelength": 630, "pixel": 1.845, "na": 0.1, "leds": folder / "blood_aberration_leds.csv"}
    dialog = described(user, folder / "blood_aberration.mat", LED_STACK, **optics, dataset="imlow_HDR")
    assert "“Units”" in dialog.message.text()
    dialog.form.units.setCurrentText("amplitudes")
    user.wait(lambda: not dialog.busy)
    blurred = dialog.grid.shown["amplitude"].image.std()
    assert autofocused_m(user, dialog, dialog.form.defocus) == pytest.approx([-60e-6], abs=20e-6)
    assert dialog.grid.shown["amplitude"].image.std() > 1.1 * blurred
    enter(user, dialog.form.crop, "32:96, 32:96")
    found = imported_and_printed(user, dialog, tmp_path)
    amplitude = found.quantities["amplitude"]
    assert found.misfit < 1 and amplitude.size_mm == pytest.approx((0.118, 0.118), abs=1e-3)
    assert len(amplitude.image) >= 4 * 64


def test_a_dropped_file_that_is_refused_comes_back_with_the_cause(user, test_data):
    review = user.window.review
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(test_data / "measured/tiff/P1_T0.tif"))])
    no_keys = Qt.KeyboardModifier.NoModifier
    user.window.dropEvent(
        QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, no_keys)
    )
    dialog = review.importer
    dialog.form.kind.setCurrentText(BENCH)
    user.run(review, dialog.go)
    user.wait(lambda: not dialog.busy)
    assert dialog.isVisible() and "the bench's camera has 1002" in dialog.message.text()
    dialog.form.kind.setCurrentText(HOLOGRAMS)
    enter(user, dialog.form.distance, "2 mm")
    user.run(review, dialog.go)
    user.wait(lambda: review.shown)
    assert review.shown.frame.image.mean() == pytest.approx(8882.5, abs=0.05)
    assert "SIMULATED" not in review.grid.views["frame"].picture.title.text
    assert review.shown.facts["Time"] == "not recorded" and labapp.info(review.path)["frames"] == 1


def test_a_background_stays_for_its_own_folder_only(user, tmp_path):
    for name in ("monday/a", "monday/b", "tuesday/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / f"{name}.tif", np.full((16, 16), 100, np.uint16))
    dialog = described(user, tmp_path / "monday/a.tif", HOLOGRAMS, wavelength=532, background="empty.tif")
    for name, background in (("monday/b", "empty.tif"), ("tuesday/a", "")):
        dialog.reject()
        options = described(user, tmp_path / f"{name}.tif", HOLOGRAMS).form.options()
        assert (options["wavelength"], options["background"]) == ("532nm", background)
