import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from labapp.modalities.base import Exposure
from labapp.storage.nexus import Origin
from labapp.views.alignment import Aids, BeamGauge, BeamReading, RunningAverage, camera_picture, measure_beam
from labapp.views.measuring import (
    binned,
    line_profile,
    mark_label,
    reading_at,
    region_statistics,
    scale_bar_mm,
)
from labapp.views.panels import Mark, Panel, as_optical_path
from labapp.views.series import as_text
from labapp_recon.noise.conditions import Conditions

ROWS, COLUMNS = np.indices((60, 80))


def picture(image, **fields):
    """Of 2 um pixels."""
    return Panel("a", np.asarray(image, np.float32), "phase (rad)", (0, 1), 2e-6, **fields)


def mark(panel, kind, start, end, name="one", width_px=1):
    return Mark(kind, name, panel.field, panel.point_at(*start), panel.point_at(*end), width_px)


def test_a_gaussian_cell_on_a_raised_ground_has_its_volume_in_phase_and_in_optical_path():
    cell = 0.4 + 2 * np.exp(-((ROWS - 30) ** 2 + (COLUMNS - 30) ** 2) / (2 * 5**2))
    panel = picture(cell, wavelength_m=500e-9)
    marks = mark(panel, "oval", (5, 5), (55, 55)), mark(panel, "background", (0, 70), (60, 80), "ground")
    panel = replace(panel, marks=marks)
    found = region_statistics(panel)
    assert found["one"]["integral"] == pytest.approx(2 * math.tau * 10**2, rel=1e-3)  # rad um^2
    assert found["one"]["area"] == pytest.approx(math.pi * 50**2, rel=0.01)
    assert found["one"]["max"] == pytest.approx(2) and found["ground"]["mean"] == pytest.approx(0.4)
    path = as_optical_path(panel)
    assert path.units == "optical path (nm)"
    assert region_statistics(path)["one"]["integral"] == pytest.approx(2 * 10**2 * 500, rel=1e-3)


@given(st.lists(st.integers(-20, 100), min_size=4, max_size=4))
def test_a_box_holds_the_pixels_between_its_corners_in_any_order(edges):
    panel = picture(ROWS * 80 + COLUMNS)
    panel = replace(panel, marks=(mark(panel, "box", edges[:2], edges[2:]),))
    rows, columns = (slice(*sorted(max(edge, 0) for edge in edges[axis::2])) for axis in (0, 1))
    found = region_statistics(panel)["one"]
    part = panel.image[rows, columns]
    assert found["area"] == pytest.approx(4 * part.size)
    assert found["sum"] == part.sum(dtype=float) if part.size else math.isnan(found["sum"])


@given(st.lists(st.floats(15, 45), min_size=4, max_size=4), st.integers(1, 20))
def test_a_profile_of_any_width_across_a_slope_is_the_slope(ends, width_px):
    panel = picture(2 * (ROWS + 0.5) - 3 * (COLUMNS + 0.5))
    profile = line_profile(panel, mark(panel, "line", ends[:2], ends[2:], width_px=width_px))
    expected = np.linspace(2 * ends[0] - 3 * ends[1], 2 * ends[2] - 3 * ends[3], len(profile.values))
    np.testing.assert_allclose(profile.values, expected, atol=1e-3)
    assert profile.along[-1] == pytest.approx(2 * math.dist(ends[:2], ends[2:]), abs=1e-6)


def test_a_wide_profile_averages_across_the_line_and_is_blank_outside():
    panel = picture(ROWS == 30)
    profile = line_profile(panel, mark(panel, "line", (30.5, 70), (30.5, 90), width_px=5))
    np.testing.assert_allclose(profile.values[:10], 0.2, atol=1e-6)
    assert np.isnan(profile.values[12:]).all()


def test_the_cursor_and_the_ruler():
    panel = picture(ROWS + COLUMNS / 100, errors=np.full(ROWS.shape, 0.25))
    assert reading_at(panel, (-0.0785, 0.0005)).startswith("row 30, column 0: 30 ± 0.25 rad   (x -79, y 1 µm")
    assert reading_at(panel, (-0.0801, 0)) == ""
    assert mark_label(mark(panel, "ruler", (40, 10), (10, 50)), panel) == "100 µm, 36.9°"


@given(st.floats(1e-5, 1e4))
def test_a_scale_bar_is_round_and_fits(visible_mm):
    length_mm = scale_bar_mm(visible_mm)
    assert f"{length_mm:.3e}"[:5] in ("1.000", "2.000", "5.000") and 0.13 < length_mm / visible_mm < 0.34


def test_no_text_in_a_table_passes_for_a_formula():
    assert as_text([{"a": "=1+1", "b": -1.5, "c": math.nan}]) == "a,b,c\n'=1+1,-1.5,\n"


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_bins_are_means_also_at_the_far_edges(factor):
    image = np.random.default_rng(0).integers(2**16, size=(9, 14), dtype=np.uint16)
    rows, columns = (range(0, side, factor) for side in image.shape)
    means = [
        [image[row : row + factor, column : column + factor].mean() for column in columns] for row in rows
    ]
    assert binned(image, factor) == pytest.approx(np.array(means), rel=1e-5)


def shot(counts, **conditions):
    settings = {"exposure_s": 1, "em_gain_setting": 1} | conditions
    return Exposure(Origin("acquired"), counts.astype(np.uint16), Conditions(**settings), 1e-5)


def readings(counts, **conditions):
    source = RunningAverage().add(shot(counts, **conditions), 1)
    return measure_beam(source, Aids(beam_centre=True, focus=True))


def test_the_running_mean_is_of_the_last_frames_at_one_setting():
    average = RunningAverage()
    means = [average.add(shot(np.full((8, 8), value)), 3) for value in (3, 6, 9, 30)]
    assert [mean.counts[0, 0] for mean in means] == [3, 4.5, 6, 15]
    assert average.add(shot(np.full((8, 8), 7), em_gain_setting=2), 3).counts[0, 0] == 7


@pytest.mark.parametrize(("side", "radius"), [(128, 40), (1001, 400), (1001, 25)])
def test_the_centre_of_a_faint_beam_over_an_offset_with_hot_pixels(side, radius):
    rng = np.random.default_rng(0)
    rows, columns = np.indices((side, side + 3)) + 0.5
    beam = np.hypot(rows - side / 2 + 9, columns - (side + 3) / 2 - 14) < radius
    counts = 500 + 20 * rng.poisson(2 * beam) + rng.normal(0, 6, beam.shape)
    counts[3, 5] = 16383
    assert np.divide(readings(counts).centre_mm, 1e-2) == pytest.approx((14, -9), abs=1)
    dark = readings(np.where(beam, rng.normal(500, 6, beam.shape), counts))
    assert dark.centre_mm is None and math.isnan(dark.focus)


def test_the_focus_measure_falls_with_blur_whatever_the_light():
    rng = np.random.default_rng(0)
    rows, columns = np.indices((400, 400))
    bars = (rows // 16 + columns // 16) % 2 * (np.hypot(rows - 200, columns - 200) < 180)

    def measure(blur_px, photons):
        return readings(100 + rng.poisson(photons * ndimage.gaussian_filter(bars * 1.0, blur_px))).focus

    bright = [measure(blur_px, 2000) for blur_px in (0.7, 1.5, 3)]
    assert bright[0] > 1.2 * bright[1] > 1.44 * bright[2]
    assert [measure(blur_px, 10) for blur_px in (0.7, 1.5, 3)] == pytest.approx(bright, rel=0.06)


def test_the_beam_is_measured_a_few_times_a_second_and_at_once_for_other_aids(monkeypatch):
    now_s = 0
    monkeypatch.setattr("labapp.views.alignment.time", SimpleNamespace(monotonic=lambda: now_s))
    source = RunningAverage().add(shot(np.pad(np.full((16, 16), 100), 8)), 1)
    gauge = BeamGauge()
    assert gauge.read(source, Aids()).centre_mm is None
    first = gauge.read(source, Aids(beam_centre=True))
    assert first.centre_mm and gauge.read(source, Aids(beam_centre=True)) is first
    now_s = 0.3
    assert gauge.read(source, Aids(beam_centre=True)) is not first


def test_a_known_hot_pixel_is_not_saturated():
    counts = np.zeros((16, 16))
    counts[[2, 9], [3, 4]] = 16383
    known = np.zeros((16, 16), bool)
    known[2, 3] = True
    source = RunningAverage().add(shot(counts, bad_pixels=known), 1)
    found = camera_picture(source, Aids(), 16383, BeamReading())
    assert found.saturated == 1 and found.panel.pixel_at(*found.panel.sights.saturated_mm) == pytest.approx(
        (9.5, 4.5)
    )
