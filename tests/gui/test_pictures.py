from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtWidgets import QApplication

from labapp.gui.pictures.grid import PanelGrid
from labapp.views.panels import Mark, Panel
from tests.gui.pointer import drag, move, on_screen, press, scroll

RAMP = Panel("Ramp", np.indices((40, 50))[1] / 10, "phase (rad)", (0, 5), 2e-6, wavelength_m=np.pi * 200e-9)
DOUBLE = replace(RAMP, title="Double", image=2 * RAMP.image)


@pytest.fixture
def grid(qtbot):
    grid = PanelGrid(2, "")
    qtbot.addWidget(grid)
    grid.resize(1000, 700)
    grid.show_panels({"ramp": RAMP, "double": DOUBLE}, True)
    grid.show()
    qtbot.waitExposed(grid)
    return grid


def grey_at(view, place):
    point = on_screen(view, place)
    return view.grab().toImage().pixelColor(point).red()


def test_row_0_is_on_top_and_column_0_on_the_left_also_when_binned(grid):
    image = np.zeros((2001, 3001), np.float32)
    image[:1000, 1500:] = 1
    grid.show_panels({"a": Panel("a", image, "rad", (0, 1), 1e-5)}, False)
    view = grid.views["a"]
    assert [grey_at(view, place) for place in ((985, 1515), (1015, 1515), (985, 1485))] == [255, 0, 0]
    assert on_screen(view, (0, 0)).y() < on_screen(view, (9, 0)).y() and len(view.picture.image.image) < 1000


@pytest.mark.parametrize("size", [(400, 900), (1300, 300)])
def test_a_colour_bar_of_small_values_is_numbered_in_the_stated_units(grid, size):
    grid.resize(*size)
    QApplication.processEvents()
    grid.show_panels({"small": replace(RAMP, levels=(0, 0.2), units="small (rad)")}, False)
    axis = grid.views["small"]._bar.axis
    assert axis.range == [0, 0.2] and axis.scale * axis.autoSIPrefixScale == 1


def test_the_cursor_reads_phase_or_optical_path(grid):
    move(grid.views["double"], (3.5, 20.5))
    assert grid.readout.text().startswith("row 3, column 20: 4 rad")
    press(grid, grid.tools.optical_path)
    move(grid.views["ramp"], (3.5, 20.5))
    assert grid.readout.text().startswith("row 3, column 20: 200 nm")


def test_a_region_is_drawn_moved_read_on_either_picture_and_copied(grid, qtbot):
    drag(grid, "ramp", (10, 10), (20, 30), "box")
    qtbot.waitUntil(lambda: bool(grid.regions.statistics))
    assert grid.regions.statistics["Region 1"]["sum"] == pytest.approx(RAMP.image[10:20, 10:30].sum())
    drag(grid, "double", (15, 20), (15, 30))
    qtbot.waitUntil(lambda: grid.regions.statistics["Region 1"]["mean"] == pytest.approx(5.9))
    assert grid.views["ramp"].marks.items["Region 1"].pos().x() == pytest.approx(-0.01, abs=1e-3)
    qtbot.mouseClick(grid.regions.copy, Qt.MouseButton.LeftButton)
    header, row = (line.split("\t") for line in QApplication.clipboard().text().splitlines())
    copied = dict(zip(header, row, strict=True))
    assert float(copied["area (µm²)"]) == pytest.approx(800) and copied["data"] == "SIMULATED"
    press(grid, grid.tools.clear_marks)
    qtbot.waitUntil(lambda: not (grid.regions.isVisible() or grid.views["ramp"].marks.items))


def test_a_profile_shows_every_picture_in_its_units(grid, qtbot):
    drag(grid, "ramp", (20, 10.5), (20, 40.5), "line")
    grid.profile.width_px.setValue(9)
    qtbot.waitUntil(grid.profile.isVisible)
    own, other = grid.profile.curves[:2]
    assert own.yData[[0, -1]] == pytest.approx([1, 4], abs=0.03) and own.xData[-1] == pytest.approx(
        60, abs=0.5
    )
    assert other.yData == pytest.approx(2 * own.yData) and grid.marks["Profile"].width_px == 9


def test_contrast_and_colours_hold_for_later_frames_and_in_other_units(grid, qtbot):
    press(grid, grid.tools.contrast)
    grid.contrast.white.setValue(2)
    grid.contrast.colours.setCurrentText("Inverted")
    grid.show_panels({"ramp": replace(RAMP, levels=(0, 50)), "double": DOUBLE}, True)
    press(grid, grid.tools.optical_path)
    assert grid.shown["ramp"].levels == pytest.approx((0, 200))
    assert grey_at(grid.views["ramp"], (5, 5.5)) == pytest.approx(255 * 0.75, abs=3)
    assert grey_at(grid.views["double"], (5, 5.5)) == pytest.approx(255 * 0.2, abs=3)
    qtbot.waitUntil(lambda: not grid.contrast.automatic.isChecked())
    grid.contrast.automatic.setChecked(True)
    assert grid.shown["ramp"].levels == pytest.approx((0, 5000))


def test_zoom_holds_for_a_picture_added_later_until_fit(grid):
    def centre_and_width(name):
        shown = grid.views[name].picture.view.viewRect()
        return shown.center().x(), shown.center().y(), min(shown.width(), shown.height())

    scroll(grid.views["ramp"], (10, 10), 5)
    finer = replace(RAMP, image=RAMP.image.repeat(2, 0).repeat(2, 1), pitch_m=1e-6)
    grid.show_panels({"ramp": RAMP, "finer": finer, "other": replace(RAMP, pitch_m=1e-3)}, True)
    QApplication.processEvents()
    zoomed = centre_and_width("ramp")
    assert zoomed[2] < 0.05 and centre_and_width("finer") == pytest.approx(zoomed, rel=0.1)
    assert centre_and_width("other")[2] >= 40
    press(grid, grid.tools.fit)
    assert grid.views["finer"].picture.view.viewRect().contains(QPointF(0.0499, 0.0399))


@pytest.mark.parametrize("value", [0, 1])
def test_the_scale_bar_is_legible_on_black_and_on_white_and_as_long_as_it_says(grid, value):
    grid.show_panels({"a": replace(RAMP, image=np.full((40, 50), value), levels=(0, 1))}, False)
    view = grid.views["a"]
    corner = on_screen(view, (40, 50))
    pixels = view.grab().toImage()
    line = [
        pixels.pixelColor(x, corner.y() - 10).red()
        for x in range(on_screen(view, (0, 30)).x(), corner.x() - 6)
    ]
    on_plate = np.array(line[np.argmax(np.less(line, 100)) :])
    assert (on_plate == 255).sum() == pytest.approx(
        corner.x() - on_screen(view, (40, 40)).x(), abs=2
    )  # 20 um


def open_all_panes(grid):
    grid.tools.contrast.setChecked(True)
    for kind, name in (("line", "Profile"), ("box", "Region 1")):
        grid.put_mark(Mark(kind, name, RAMP.field, RAMP.point_at(10, 10), RAMP.point_at(20, 30)))
    grid.choose("ramp")
    return grid.contrast, grid.profile, grid.regions


def test_panes_are_filled_in_turn_and_all_come_to_the_last_picture(grid):
    open_all_panes(grid)
    grid.show_panels({"ramp": replace(DOUBLE, levels=(0, 9))}, True)
    filled = []
    for _ in range(3):
        grid.drawer.due.emit()
        mean = grid.regions.statistics["Region 1"]["mean"]
        filled.append(
            (grid.contrast.white.value() == 9) + ("Ramp" not in grid.profile.legend.text()) + (mean > 3)
        )
    assert filled == [1, 2, 3]


def test_the_profiles_legend_is_shown_whole(grid):
    grid.show_panels({"ramp": replace(RAMP, title="Reconstruction: poisson-tv"), "double": DOUBLE}, True)
    open_all_panes(grid)
    QApplication.processEvents()
    legend = grid.profile.legend
    assert legend.width() == grid.profile.width() and legend.height() >= legend.heightForWidth(legend.width())


def test_the_same_phase_is_not_drawn_again_as_optical_path(grid):
    press(grid, grid.tools.optical_path)
    before = grid.shown
    grid.show_panels({"ramp": replace(RAMP, warning="late"), "double": RAMP}, True)
    assert grid.shown["ramp"].image is before["ramp"].image and grid.shown["ramp"].warning == "late"
    assert grid.shown["double"].image == pytest.approx(before["ramp"].image)
