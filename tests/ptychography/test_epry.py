from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labapp_recon.ptychography.microscope.field import FieldSolver
from labapp_recon.ptychography.microscope.options import LED_AXES, EpryOptions
from labapp_recon.ptychography.microscope.tiles import OVERLAP_PX, spans, stitched
from tests.ptychography.led_stacks import (
    HEIGHT_M,
    NA,
    PIXEL_M,
    WAVELENGTH_M,
    field_error,
    led_offsets_m,
    microscope,
    sines_of,
    specimen,
    stack_of,
)

SHAPE = (48, 64)
TRUTH, SCOPE = specimen((192, 256), grain_px=5), microscope(SHAPE)


def solved(amplitudes, scope=SCOPE, **options):
    solver = FieldSolver(lambda region: amplitudes[:, *region], scope, EpryOptions(upsampling=4, **options))
    return solver, np.concatenate([strip for _, strip in solver.strips()])


def test_amplitude_phase_and_pupil_come_out_right():
    solver, image = solved(stack_of(TRUTH, SHAPE, SCOPE.sines, defocus_m=30e-6))
    assert field_error(image, TRUTH) < 0.003 < 0.3 < field_error(image, TRUTH.conj())
    assert abs(image).mean() == pytest.approx(abs(TRUTH).mean(), rel=0.02)
    assert solver.residual < 1e-4 and not solver.notes
    row, column = np.array(solver.pupil.shape) // 2
    expected_rad = -np.pi * WAVELENGTH_M * 30e-6 * (12 / (SHAPE[1] * PIXEL_M)) ** 2
    sides = (
        solver.pupil[row, column + 12] * solver.pupil[row, column - 12] / solver.pupil[row + 1, column] ** 2
    )
    assert np.angle(sides) / 2 == pytest.approx(expected_rad, abs=0.15)


def test_stray_light_on_dark_frames_is_removed():
    clean = stack_of(TRUTH, SHAPE, SCOPE.sines)
    dark_field = (np.hypot(*SCOPE.sines.T) > 1.1 * NA)[:, None, None]
    solver, image = solved(np.sqrt(clean**2 + np.float32(0.004) * dark_field))
    assert field_error(image, TRUTH) < 0.004
    assert solver.residual < 1e-3


def test_a_turned_and_shifted_board_is_found():
    turn = np.array([[1, 0.06], [-0.06, 1]])
    true_sines = sines_of(led_offsets_m(7) @ turn * 1.04 + (0.6e-3, -0.4e-3))
    amplitudes = stack_of(TRUTH, SHAPE, true_sines)
    (refined, image), (fixed, _) = solved(amplitudes), solved(amplitudes, fixed_leds=True)
    assert refined.residual < fixed.residual / 5
    assert abs(refined.sines - true_sines).mean() < abs(SCOPE.sines - true_sines).mean() / 2
    assert np.corrcoef(abs(image).ravel(), abs(TRUTH).ravel())[0, 1] > 0.98


@pytest.mark.parametrize(
    ("mistake", "words"),
    [("flip-columns", "is flipped"), ("swap", "are swapped."), ("swap-flip-rows", "swapped, and one")],
)
def test_a_wrong_table_is_named_and_corrected(mistake, words):
    amplitudes = stack_of(TRUTH, SHAPE, SCOPE.sines @ np.transpose(LED_AXES[mistake]))
    solver, image = solved(amplitudes, fixed_leds=True)
    assert words in solver.notes[0] and "SIGN IS UNKNOWN" in solver.notes[-1]
    assert min(field_error(image, TRUTH), field_error(image, TRUTH.conj())) < 0.003
    solver, image = solved(amplitudes, led_axes=mistake)
    assert field_error(image, TRUTH) < 0.003 and not solver.notes


@pytest.mark.parametrize("sign", [1, -1])
def test_tiles_follow_the_spreading_light_and_leave_no_seams(sign):
    shape, truth, height_m = (96, 160), specimen((384, 640), grain_px=5), HEIGHT_M / 4
    rows, columns = ((np.arange(4 * side) / 4 - side / 2) * PIXEL_M for side in shape)
    wave = np.exp(1j * np.pi * (rows[:, None] ** 2 + columns**2) / (WAVELENGTH_M * height_m))
    amplitudes = stack_of((truth * wave).astype(np.complex64), shape, SCOPE.sines)
    told = microscope(shape, led_height_m=height_m, illumination=tuple(map(tuple, sign * SCOPE.sines)))
    solver, image = solved(amplitudes, told, tile_px=64, fixed_leds=True)
    assert solver.curvature == 1 / height_m
    assert solver.led_axes == ("as-given" if sign == 1 else "flip-both")
    inner = np.s_[24:-24, 24:-24]
    assert field_error(image[inner], truth[inner]) < 0.04  # nearly all of it slow phase
    assert field_error(abs(image[inner]), abs(truth[inner])) < 0.001
    errors = abs(abs(image) - abs(truth))[inner].mean(0)
    assert errors.max() < 2 * np.median(errors)


@given(st.integers(16, 400), st.integers(16, 200), st.integers(64, 130))
def test_tiles_with_any_phases_join_into_the_field(rows, columns, tile_px):
    rng = np.random.default_rng(0)
    field = np.exp(1j * rng.random((2 * rows, 2 * columns))).astype(np.complex64)
    down, across = spans(rows, tile_px), spans(columns, tile_px)
    assert all(one.stop - other.start >= OVERLAP_PX - 1 for one, other in pairwise(down))
    tiles = (
        field[2 * row.start : 2 * row.stop, 2 * column.start : 2 * column.stop] * np.exp(6j * rng.random())
        for row in down
        for column in across
    )
    joined = np.concatenate([strip for _, strip in stitched(down, across, 2, tiles)])
    assert field_error(joined, field) < 1e-9
