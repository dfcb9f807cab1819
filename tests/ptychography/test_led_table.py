"""The columns of an LED table: each is read right, is of no consequence, or is refused."""

import numpy as np
import pytest

from labapp import LabError, LedGrid
from labapp.formats.led_table import read_led_table


def read_with(tmp_path, name, cells, first="na_row,na_col"):
    rows = [f"0,0.0{number},{cell}" for number, cell in enumerate(cells)]
    (tmp_path / "leds.csv").write_text("\n".join([f"{first},{name}", *rows]), encoding="utf-8")
    return read_led_table(tmp_path / "leds.csv", 0.08)


@pytest.mark.parametrize(
    "name",
    [
        "Exposure ms",
        "ExposureTime",
        "exposure_time_s",
        "Exposure Time [µs]",
        "Exposure-ms",
        "exp (msec)",
        "t_exp",
    ],
)
def test_exposures_by_any_usual_name(tmp_path, name):
    assert read_with(tmp_path, name, (2, 40, 5)).exposures.tolist() == [2, 40, 5]


@pytest.mark.parametrize("name", ["frame number", "FrameIndex", "Frame #", "image_no", "Frame No."])
def test_frame_numbers_by_any_usual_name(tmp_path, name):
    assert read_with(tmp_path, name, (3, 1, 2)).sines[:, 1].tolist() == [0.01, 0.02, 0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("gain", (1, 1, 4)),
        ("shutter speed", (5, 50, 50)),
        ("Time (ms)", (5, 50, 5)),
        ("file", ("b.tif", "a.tif", "c.tif")),
        ("LED power %", (10, 50, 100)),
        ("wavelength", (470, 530, 630)),
    ],
)
def test_a_column_that_looks_meant_is_refused(tmp_path, name, cells):
    with pytest.raises(LabError, match="differs from LED to LED, and is not understood") as refusal:
        read_with(tmp_path, name, cells)
    assert name in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("gain", (4, 4, 4)),
        ("file", ("9.tif", "10.tif", "11.tif")),
        ("time_s", (0.1, 0.25, 0.3)),
        ("comment", "abc"),
        ("z_mm", (80, 79, 76)),
    ],
)
def test_a_column_of_no_consequence_is_passed_over(tmp_path, name, cells):
    leds = read_with(tmp_path, name, cells)
    assert leds.sines[:, 1].tolist() == [0, 0.01, 0.02] and leds.exposures is None


def test_heights_that_differ_are_refused_beside_positions(tmp_path):
    with pytest.raises(LabError, match="'z_mm'"):
        read_with(tmp_path, "z_mm", (80, 79, 76), first="y_mm,x_mm")


def test_a_unit_after_a_space(tmp_path):
    assert read_with(tmp_path, "note", "ab", first="Y Mm,X Mm").sines[1, 1] == pytest.approx(0.01 / 80)


def test_a_spiral_on_an_even_grid():
    places = np.rint(LedGrid((4, 4), 1e-3, "spiral").leds(1.0).sines * 1e3 + 1.5).astype(int)
    assert (places @ (4, 1)).tolist() == [5, 6, 10, 9, 8, 4, 0, 1, 2, 3, 7, 11, 15, 14, 13, 12]
