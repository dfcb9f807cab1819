import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labapp_recon.ptychography.scan.apertures import PRESETS, ApertureScan
from labapp_recon.ptychography.scan.forward import SampledModel, colours_first, simulate_stack

scans = st.builds(
    ApertureScan,
    side_px=st.integers(16, 25),
    diameter=st.floats(2, 16),
    overlap=st.floats(0, 0.9),
    grid=st.integers(1, 5),
    channels=st.sampled_from([1, 3]),
    edge=st.sampled_from([0.0, 1.0]),
    leak=st.sampled_from([0.0, 0.07]),
    leak_phase_rad=st.floats(-3, 3),
)
fractions = st.sampled_from([0.01, 0.3, 1.0])


def plain_amplitudes(plane, scan):
    """Centred FFTs of the whole image, one aperture at a time."""
    spectrum, side = np.fft.fftshift(np.fft.fft2(plane)), len(plane)
    rows, columns = np.mgrid[:side, :side] - side // 2
    leak, step = scan.leak * np.exp(1j * scan.leak_phase_rad), scan.diameter * (1 - scan.overlap)
    for row, column in np.ndindex(scan.grid, scan.grid):
        middle = (scan.grid - 1) / 2
        inside = scan.diameter / 2 - np.hypot(
            rows - (row - middle) * step, columns - (column - middle) * step
        )
        disc = np.clip(inside / scan.edge + 0.5, 0, 1) if scan.edge else inside > -1e-9
        yield abs(np.fft.ifft2(np.fft.ifftshift(spectrum * (disc + leak * (1 - disc)))))


@given(scans, fractions)
def test_kept_samples_are_those_of_full_ffts(scan, fraction):
    rng = np.random.default_rng(0)
    image = rng.random(scan.image_shape, np.float32)
    amplitudes, mask = simulate_stack(image, scan, fraction, 0.0, rng)
    expected = np.array([list(plain_amplitudes(plane, scan)) for plane in colours_first(image, scan)])
    assert amplitudes.shape == mask.shape == scan.stack_shape
    np.testing.assert_allclose(
        colours_first(amplitudes, scan), expected * colours_first(mask, scan), atol=2e-6
    )


@given(scans, fractions)
def test_adjoint(scan, fraction):
    rng = np.random.default_rng(1)
    mask = rng.random((scan.channels, scan.count, scan.side_px, scan.side_px)) < fraction
    model = SampledModel(scan, mask)
    image, fields = (
        rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
        for shape in (mask[:, 0].shape, (mask.sum(),))
    )
    assert np.vdot(fields, model.fields(image)) == pytest.approx(
        np.vdot(model.adjoint(fields), image), abs=1e-3
    )


def test_a_grating_lights_the_apertures_that_hold_its_frequency():
    scan = ApertureScan(32, 4.0, overlap=0.0, grid=3)
    image = np.tile(0.5 + 0.4 * np.cos(2 * np.pi * 4 * np.arange(32) / 32), (32, 1)).astype(np.float32)
    amplitudes, _ = simulate_stack(image, scan, 1.0, 0.0, np.random.default_rng(0))
    expected = np.array([0, 0, 0, 0.2, 0.5, 0.2, 0, 0, 0])[:, None, None]
    np.testing.assert_allclose(amplitudes, np.broadcast_to(expected, amplitudes.shape), atol=1e-6)


def test_noise_and_share_kept():
    scan = PRESETS["faces"]
    amplitudes, mask = simulate_stack(
        np.zeros(scan.image_shape, np.float32), scan, 0.03, 0.1, np.random.default_rng(0)
    )
    assert mask.sum((0, 1, 2)).tolist() == [round(0.03 * 81 * 64 * 64)] * 3
    assert (mask[..., 0] != mask[..., 1]).any()
    assert amplitudes[mask].std() == pytest.approx(0.1, rel=0.02)
    assert not amplitudes[~mask].any()
