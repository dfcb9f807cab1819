"""The forward model against things that share no code with it."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from labapp_recon.defocus.optics import Optics
from labapp_recon.geometry import STANDARD_GEOMETRY, Beam, Geometry, plane_wave_geometry

WAVELENGTH_M = 632.8e-9


def positions(count, pitch):
    return (np.arange(count) - (count - 1) / 2) * pitch


def tensor(array):
    return torch.from_numpy(np.asarray(array, np.complex64))


def test_matches_the_reference_bench(test_data):
    reference, optics = np.load(test_data / "reference/standard-bench.npz"), Optics(STANDARD_GEOMETRY)
    for greys, name in ((reference["object"], "intensity"), (np.zeros((256, 256)), "beam")):
        found = optics.intensity(tensor(np.exp(1j * np.pi * greys / 255))).numpy()
        assert np.linalg.norm(found - reference[name]) / np.linalg.norm(reference[name]) < 0.001


@pytest.mark.parametrize("distance_m", [0.004, -0.02, 0.3])
@pytest.mark.parametrize(("camera_pitch_m", "camera_shape"), [(8e-6, (96, 96)), (5e-6, (120, 150))])
def test_a_gaussian_spreads_as_the_closed_form_says(distance_m, camera_pitch_m, camera_shape):
    """At 0.3 m most of the light leaves the sensor, so any wrapping round would show."""
    geometry = Geometry(
        WAVELENGTH_M, distance_m, camera_pitch_m, camera_shape, 8e-6, (96, 96), square_pixels=False
    )
    waist_m, source = 30e-6, positions(96, 8e-6)
    found = Optics(geometry).scatter(tensor(np.exp(-(source[:, None] ** 2 + source**2) / waist_m**2)))
    spread = 1 + 1j * WAVELENGTH_M * distance_m / (math.pi * waist_m**2)
    rows, columns = (positions(side, camera_pitch_m) for side in camera_shape)
    expected = np.exp(-(rows[:, None] ** 2 + columns**2) / (waist_m**2 * spread)) / spread
    assert np.abs(found.numpy() - expected).max() < 2e-3 * np.abs(expected).max()


def test_a_square_of_slm_pixels_gives_fresnel_integrals():
    geometry = Geometry(WAVELENGTH_M, 0.2, 8e-6, (200, 200), 4e-6, (150, 150))
    scale = math.sqrt(2 / (WAVELENGTH_M * 0.2))
    (s1, c1), (s2, c2) = (
        special.fresnel((edge - positions(200, 8e-6)) * scale) for edge in (-300e-6, 300e-6)
    )
    line = (c2 - c1 + 1j * (s2 - s1)) / np.sqrt(2j)
    found = Optics(geometry).scatter(tensor(np.ones((150, 150))))
    assert np.abs(found.numpy() - np.outer(line, line)).max() < 3e-3


def test_a_medium_acts_as_a_shorter_distance():
    in_water = plane_wave_geometry(WAVELENGTH_M, 2e-6, 1.33e-3, (40, 40), 1.33)
    source = tensor(np.random.default_rng(0).normal(size=(40, 40)))
    in_air = Optics(replace(in_water, distance_m=1e-3, medium_index=1)).scatter(source)
    assert torch.allclose(Optics(in_water).scatter(source), in_air, atol=1e-4)


def test_flips_turns_and_shifts_move_a_spot_as_documented():
    base = Geometry(WAVELENGTH_M, 1e-6, 8e-6, (65, 65), 8e-6, (41, 41), square_pixels=False)
    rows, columns = np.indices((41, 41)) - 20
    spot = tensor(np.exp(-((rows - 3) ** 2 + (columns - 12) ** 2) / 6))

    def lands(**changes):
        light = Optics(replace(base, **changes)).scatter(spot).abs().numpy() ** 2
        return [(light * (axis - 32)).sum() / light.sum() for axis in np.indices((65, 65))]

    cos, sin = math.cos(math.radians(10)), math.sin(math.radians(10))
    assert lands(shift_px=(2.5, -4)) == pytest.approx([5.5, 8], abs=0.01)
    assert lands(transpose=True, flip_rows=True) == pytest.approx([-12, 3], abs=0.01)
    assert lands(rotation_deg=10) == pytest.approx([3 * cos - 12 * sin, 12 * cos + 3 * sin], abs=0.01)


sides = st.tuples(st.integers(8, 40), st.integers(8, 40))


@given(
    camera=sides,
    shown=st.none() | sides,
    distance_m=st.floats(-0.1, 0.1),
    rotation_deg=st.sampled_from([0, 2.5, -9]),
    flips=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    binning=st.sampled_from([1, 2]),
    beam=st.sampled_from([None, Beam(6e-4, (2e-5, 0), 5e-4)]),
)
def test_the_adjoint_is_the_adjoint(camera, shown, distance_m, rotation_deg, flips, binning, beam):
    pitch_m = 8e-6 if shown is None else 13e-6
    geometry = Geometry(
        WAVELENGTH_M,
        distance_m,
        8e-6,
        camera,
        pitch_m,
        shown or camera,
        beam,
        True,
        (1.5, -2),
        rotation_deg,
        *flips,
    )
    optics, generator = Optics(geometry, binning), torch.Generator().manual_seed(0)
    source = torch.randn(geometry.object_shape, dtype=torch.complex64, generator=generator)
    field = torch.randn(optics.beam_field.shape, dtype=torch.complex64, generator=generator)
    forward = optics.scatter(source)
    difference = (field.conj() * forward).sum() - (optics.adjoint(field).conj() * source).sum()
    assert abs(difference) < 1e-5 * forward.norm() * field.norm()
