"""Stacks whose microscope is not quite what was stated: they come out right, or are flagged."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labapp_recon.errors import LabError
from labapp_recon.ptychography.microscope.field import FieldSolver
from labapp_recon.ptychography.microscope.leds import other_way_back
from labapp_recon.ptychography.microscope.options import EpryOptions
from labapp_recon.ptychography.microscope.pupils import MODE_COUNT, SampledPupil, ZernikePupil, zernike_modes
from tests.ptychography.led_stacks import (
    HEIGHT_M,
    NA,
    PITCH_M,
    PIXEL_M,
    WAVELENGTH_M,
    field_pcc,
    led_offsets_m,
    microscope,
    recorded,
    sines_of,
)

BOARD_M = led_offsets_m(7)
RADII = np.hypot(*sines_of(BOARD_M).T) / NA


def solved(amplitudes, stated=None, **options):
    scope = microscope(amplitudes.shape[1:], **{"led_height_m": HEIGHT_M} | (stated or {}))
    known = {name: options.pop(name) for name in ("pupil", "defocus_m") if name in options}
    solver = FieldSolver(
        lambda region: amplitudes[:, *region], scope, EpryOptions(upsampling=4, **options), **known
    )
    return solver, np.concatenate([strip for _, strip in solver.strips()])


def notes_of_a_right_result(stack, stated=None, **options):
    solver, image = solved(stack[0], stated, **options)
    assert field_pcc(image, stack[1]) > 0.95
    assert solver.misfit < 1 and not solver.faults
    return " ".join(solver.notes)


def snaked(offsets_m, side):
    lines = offsets_m.reshape(side, side, 2).copy()
    lines[1::2] = lines[1::2, ::-1]
    return lines.reshape(-1, 2)


@pytest.mark.parametrize(("kind", "defocus_m"), [("weak", 100e-6), ("phase", -100e-6), ("thick", 50e-6)])
def test_the_pupil_is_recovered(kind, defocus_m):
    amplitudes, truth = recorded(kind, defocus_m=defocus_m, astigmatism_rad=0.4, coma_rad=-0.25)
    solver, image = solved(amplitudes)
    assert field_pcc(image, truth) > 0.95 and solver.misfit < 1 and not solver.notes
    down, across = np.ix_(*[np.fft.fftshift(np.fft.fftfreq(80, PIXEL_M)) * WAVELENGTH_M / NA] * 2)
    squared = down**2 + across**2
    true_rad = -np.pi * defocus_m * NA**2 / WAVELENGTH_M * squared + 0.4 * 6**0.5 * (down**2 - across**2)
    true_rad -= 0.25 * 8**0.5 * (3 * squared - 2) * across
    errors = (solver.pupil * np.exp(-1j * true_rad))[squared < 0.9]
    assert np.angle(errors / errors.mean()).std() < 0.25
    assert solver.convergence[-1] < solver.convergence[0] / 2


@pytest.mark.parametrize(
    ("truly", "words"),
    [
        ({"offsets_m": BOARD_M + PITCH_M * np.array([1, -1])}, "lies (4, -4) mm"),
        ({"offsets_m": snaked(BOARD_M, 7), "defocus_m": 40e-6}, "snake"),
        ({"offsets_m": BOARD_M * 0.78}, "times those of the stated pitch"),
        ({"offsets_m": BOARD_M @ [[0.985, 0.174], [-0.174, 0.985]]}, "turned by"),
        ({"na": 0.135}, "an NA of about 0.1"),
        ({"exposures": np.where(RADII > 1, 12, 1)}, "as if their exposure differed"),
        ({"exposures": 4 ** np.floor(1.5 * RADII)}, "exposures, or the LEDs' powers, differ"),
        ({"exposures": np.where(np.arange(49) == 25, 0.001, 1)}, "Frame 25 is dark"),
    ],
)
def test_what_was_misstated_is_found_and_named(truly, words):
    assert words in notes_of_a_right_result(recorded(seed=3, **truly))


def test_a_right_table_stands_against_noise_and_background():
    amplitudes, truth = recorded(seed=5, photons=1500, background=60)
    solver, image = solved(amplitudes)
    assert field_pcc(image, truth) > 0.9 and solver.misfit < 1 and not solver.notes
    assert abs(solver.sines - sines_of(BOARD_M)).max() < 0.03 * NA


def test_frames_of_mere_noise_do_not_fill_the_image():
    amplitudes, truth = recorded("weak", seed=1, offsets_m=led_offsets_m(9), photons=4000, background=30)
    nine = {"illumination": tuple(map(tuple, sines_of(led_offsets_m(9))))}
    assert field_pcc(solved(amplitudes, nine, fixed_leds=True)[1], truth) > 0.95


@pytest.mark.parametrize("flip", [(1, -1), (-1, 1)])
def test_a_corrected_table_has_the_right_sign_or_says_that_it_may_not(flip):
    amplitudes, truth = recorded(side=64, offsets_m=BOARD_M * flip)
    solver, image = solved(amplitudes, fixed_leds=True)
    assert field_pcc(image, truth) > 0.95 or not solver.phase_sign_known
    assert max(field_pcc(image, truth), field_pcc(image.conj(), truth)) > 0.95


def test_a_known_defocus_stands_unless_the_frames_contradict_it():
    stack = recorded(defocus_m=70e-6)
    assert not notes_of_a_right_result(stack, defocus_m=70e-6, fixed_leds=True)
    assert "another pupil" in notes_of_a_right_result(stack, defocus_m=-70e-6, fixed_leds=True)


def test_a_large_field_shows_the_height_the_signs_and_each_tiles_focus():
    near, truth = recorded(side=520, offsets_m=led_offsets_m(5), defocus_m=-20e-6)
    near[:, :, 330:] = recorded(side=520, offsets_m=led_offsets_m(5), defocus_m=50e-6)[0][:, :, 330:]
    reversed_table = tuple(map(tuple, -sines_of(led_offsets_m(5))))
    solver, image = solved(near, {"led_height_m": None, "illumination": reversed_table}, tile_px=200)
    assert 1 / solver.curvature == pytest.approx(HEIGHT_M, rel=0.2) and solver.led_axes == "flip-both"
    for corner in (np.s_[:400, :400], np.s_[-400:, -400:]):
        assert field_pcc(image[corner], truth[corner]) > 0.95


def test_wrong_dark_field_frames_are_flagged_though_the_residual_is_small():
    amplitudes = recorded("weak")[0]
    dark = np.flatnonzero(RADII > 1.1)
    amplitudes[dark] = amplitudes[np.random.default_rng(0).permutation(dark)]
    solver, _ = solved(amplitudes)
    assert solver.residual < 0.02 and solver.misfit > 1
    assert "does not explain" in solver.faults[0] and solver.led_axes == "as-given"


def test_too_little_overlap_and_empty_frames_are_flagged():
    sparse_m = led_offsets_m(3) * 2.4
    solver, _ = solved(
        recorded(side=48, offsets_m=sparse_m)[0], {"illumination": tuple(map(tuple, sines_of(sparse_m)))}
    )
    assert solver.misfit > 1 and "overlap too little" in solver.faults[-1]
    solver, image = solved(np.zeros((49, 32, 32), np.float32))
    assert solver.misfit > 1 and "no detail" in solver.faults[0] and np.isfinite(image).all()


def test_a_job_too_large_for_memory_is_refused_before_anything_is_read(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=4e9))
    with pytest.raises(LabError, match=r"needs about \d+\.\d GB of memory; 4.0 GB are free. Smaller tiles"):
        FieldSolver(pytest.fail, microscope((2048, 2048), grid=31), EpryOptions(tile_px=1024))


@given(st.integers(2, 9), st.floats(0, 6.3))
def test_snake_and_raster_turn_into_each_other(side, turn_rad):
    raster_m = led_offsets_m(side) @ [
        [np.cos(turn_rad), np.sin(turn_rad)],
        [-np.sin(turn_rad), np.cos(turn_rad)],
    ]
    orders = sines_of(raster_m), sines_of(snaked(raster_m, side))
    for one, other in (orders, orders[::-1]):
        np.testing.assert_array_equal(other_way_back(one), other)


def test_the_modes_are_orthonormal_and_a_twin_is_mirrored_and_conjugate():
    places = np.moveaxis(np.mgrid[-1:1:201j, -1:1:201j], 0, -1)
    modes = zernike_modes(places[np.linalg.norm(places, axis=-1) < 1])
    np.testing.assert_allclose(modes @ modes.T / modes.shape[1], np.eye(MODE_COUNT), atol=0.01)
    zernike = ZernikePupil(np.random.default_rng(0).normal(0, 0.2, MODE_COUNT), 1.0)
    for pupil in (zernike, SampledPupil(zernike(places), np.full(2, 0.01))):
        np.testing.assert_allclose(pupil.twin()(places), zernike(-places).conj(), atol=1e-4)
