"""The pure fits, on data made here from first principles."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labapp_calibration.fits import dark, photons, slm, transfer
from labapp_calibration.results import (
    CameraPoint,
    CameraResult,
    ExposurePoint,
    GeometryResult,
    MeterPoint,
    MeterResult,
)
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_recon.errors import LabError
from labapp_recon.geometry import STANDARD_GEOMETRY
from labapp_recon.pixel_map import PixelMap

quick = settings(max_examples=25, derandomize=True, deadline=None)


def test_photon_transfer_ignores_flicker_uneven_light_and_cosmic_rays():
    rng = np.random.default_rng(0)
    beam = rng.uniform(0.2, 1.8, (200, 200))
    points = [transfer.dark_point(rng.normal(100, 4, (2, 200, 200)), 1)]
    for level in (300, 3000, 20000):
        stack = np.stack([rng.poisson(beam * level * flicker) / 3.2 for flicker in (0.98, 1.02)])
        stack += rng.normal(100, 4, stack.shape)
        stack[0, 5, 5] += 9000
        points.append(transfer.transfer_point(stack, 100.0, 1))
    scale = transfer.electrons_per_count(points)
    assert scale.value == pytest.approx(3.2, abs=3 * scale.sigma)
    assert scale.relative < 0.01


@quick
@given(st.floats(0.01, 0.06), st.floats(0, 0.06))
def test_photon_transfer_puts_back_the_noise_of_charge_that_spread(down, across):
    rng = np.random.default_rng(0)
    points = [transfer.dark_point(rng.normal(100, 4, (4, 200, 200)), 1)]
    for level in (1000, 3000, 9000):
        stack = rng.poisson(level, (4, 200, 200)) / 3.2
        for axis, share in ((1, down), (2, across)):
            stack = stack + share * (np.roll(stack, 1, axis) + np.roll(stack, -1, axis) - 2 * stack)
        row_noise = rng.normal(0, 3, (4, 200, 1))
        points.append(
            transfer.transfer_point(stack + rng.normal(100, 2.65, stack.shape) + row_noise, 100.0, 1)
        )
    assert transfer.electrons_per_count(points).value == pytest.approx(3.2, rel=0.045)


def test_noise_that_does_not_grow_gives_no_scale():
    rng = np.random.default_rng(0)
    points = [transfer.transfer_point(rng.normal(level, 5, (2, 50, 50)), 0.0, 1) for level in (100, 500, 900)]
    with pytest.raises(LabError, match="does not grow"):
        transfer.electrons_per_count(points)


def test_smear_and_the_linear_range_from_an_exposure_sweep():
    signals = {t: 1e5 * (t + 0.0012) for t in (0.002, 0.01, 0.03, 0.06, 0.09, 0.11, 0.13, 0.15)}
    points = [
        ExposurePoint(exposure_s=t, mean_signal=signal / 2, peak_signal=min(signal, 0.5 * signal + 6000))
        for t, signal in signals.items()
    ]
    assert transfer.frame_transfer_time(points, 0.003).value == pytest.approx(0.0012)
    assert transfer.linear_limit(points, 16000) == pytest.approx(11120)


def test_clock_induced_charge_from_the_skew_of_dark_frames():
    rng = np.random.default_rng(1)
    frames = rng.gamma(rng.poisson(0.02, 10**6), 80.0) + rng.normal(500, 15, 10**6)
    frames[:3] = 16000
    found = dark.electrons_from_skew(dark.dark_samples(frames.astype(np.float32), 80), 80, 2)
    assert found.value == pytest.approx(0.02, abs=3 * found.sigma)
    assert found.relative < 0.05


@pytest.mark.parametrize("pixel_rms", [0.0, 5.0])
def test_the_offset_map_keeps_what_is_fixed_and_adds_no_noise(pixel_rms):
    rng = np.random.default_rng(2)
    truth = rng.normal(0, 2, (1, 300)) + rng.normal(0, 1, (300, 300)) * pixel_rms
    stack = truth + rng.normal(400, 15, (12, 300, 300))
    stack[3, 7, 7] += 5000
    error = dark.fixed_pattern(*dark.mean_without_rays(stack)) - (truth - truth.mean())
    assert error.std() < (3.4 if pixel_rms else 0.3)
    assert abs(error[7, 7]) < 15


def test_dead_pixels_are_found_only_where_there_is_light():
    flat = np.full((40, 40), 1000, np.float32)
    flat[:, :10] = np.random.default_rng(0).normal(0, 10, (40, 10))
    flat[20, 20] = 100
    assert np.argwhere(dark.dead_pixels(flat)).tolist() == [[20, 20]]


@quick
@given(depth=st.floats(1.0, 7.0), gamma=st.floats(1.0, 1.8), loss=st.floats(0, 0.3), falling=st.booleans())
def test_the_look_up_table_makes_any_panel_linear(depth, gamma, loss, falling):
    def panel(drive):
        share = np.asarray(drive) / 255
        return (1 - loss * share) * np.exp((-1j if falling else 1j) * depth * share**gamma)

    drives = range(15, 256, 15)
    table, modulation, usable = slm.look_up_table(
        slm.unwrapped_points(drives, [(panel(d), 0.0) for d in drives])
    )
    shown = panel(table) / panel(table[0])
    wanted = np.linspace(0, min(depth, math.pi), 256)
    assert usable == pytest.approx(depth, abs=0.02)
    assert np.abs(np.angle(shown * np.exp(-1j * wanted))).max() < 0.03
    modelled = np.interp(
        wanted, np.linspace(0, wanted[-1], len(modulation.amplitudes)), modulation.amplitudes
    )
    assert np.abs(np.abs(shown) - modelled).max() < 0.02


def test_settling_time_of_an_exponential():
    points = [(wait, math.exp(-wait / 0.04)) for wait in (0, 0.05, 0.1, 0.2, 0.4)]
    assert slm.settling_time_s(points, 1e-5) == pytest.approx(0.04 * math.log(200))
    with pytest.raises(LabError, match="still changing"):
        slm.settling_time_s(points[:3], 1e-5)


def test_one_photon_per_pixel_in_two_milliseconds_is_158_picowatts():
    assert photons.incident_photons_per_s(158e-12, STANDARD_GEOMETRY) * 2e-3 == pytest.approx(1, rel=2e-3)


def combined(meter_error, camera_sigma):
    """A camera of 2 electrons per count and quantum efficiency 0.5, and a meter with a floor of 50 nW."""
    watts = {position: 1e-5 * 10.0**-position for position in range(6)}
    counts = {position: power / 158e-12 * 500 * 0.5 / 2 for position, power in watts.items()}
    meter = MeterResult(
        meter="test",
        floor_w=50e-9,
        points=[
            MeterPoint(density=p, power_w=Measurand(value=w * meter_error + 1e-10)) for p, w in watts.items()
        ],
        scale_uncertainty=0.03,
        quantum_efficiency=PositiveMeasurand(value=0.5, sigma=0.02),
        share_on_meter=PositiveMeasurand(value=1),
    )
    points = [CameraPoint(density=p, counts_per_s=Measurand(value=c)) for p, c in counts.items() if p > 0]
    camera = CameraResult(
        electrons_per_count=PositiveMeasurand(value=2, sigma=camera_sigma),
        read_noise_e=10,
        gains=[transfer.unit_gain(100)],
        frame_transfer_s=Measurand(value=0),
        linear_limit_counts=1000,
        saturation_counts=2000,
        flicker=0,
    )
    return photons.combine(points, camera, meter, GeometryResult(geometry=STANDARD_GEOMETRY), True, 60)


def test_the_scales_are_weighted_and_each_point_says_where_it_came_from():
    sure = combined(1.08, camera_sigma=0.002)
    assert sure.electrons_per_count.value == pytest.approx(2, rel=1e-3)
    assert sure.effective_quantum_efficiency.value == pytest.approx(0.5 / 1.08, rel=3e-3)
    assert [point.origin for point in sure.curve] == ["camera"] * 3 + ["meter and camera"] * 2 + ["meter"]
    even = combined(1.08, camera_sigma=2 * math.hypot(0.03, 0.04, 0.02, 0.02))
    assert even.electrons_per_count.value == pytest.approx(2 * math.sqrt(1.08), rel=3e-3)
    assert even.electrons_per_count.relative == pytest.approx(
        math.hypot(0.03, 0.04, 0.02, 0.02) / math.sqrt(2), rel=0.01
    )


def test_scales_that_disagree_stop_the_calibration():
    with pytest.raises(LabError, match=r"meter gives 0\.70 times"):
        combined(0.7, camera_sigma=0.002)


@quick
@given(st.lists(st.floats(-1e5, 1e5), min_size=6, max_size=6))
def test_a_map_survives_its_text_form(values):
    array = np.array(values).reshape(2, 3)
    stored = PixelMap.model_validate_json(PixelMap.of(array, 0.05).model_dump_json())
    assert stored.array() == pytest.approx(array, abs=0.04)
