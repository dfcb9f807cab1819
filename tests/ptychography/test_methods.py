import numpy as np
import pytest

from labapp.formats.objects import open_objects
from labapp_recon.metrics import psnr_db
from labapp_recon.ptychography.scan.apertures import PRESETS, ApertureScan
from labapp_recon.ptychography.scan.forward import SampledModel, simulate_stack
from labapp_recon.ptychography.scan.measurement import ScanMeasurement
from labapp_recon.solver import choose_solver
from tests.ptychography.led_stacks import field_error, specimen

SCAN = PRESETS["digits"]


@pytest.fixture(scope="module")
def seven(digits):
    return open_objects(digits, SCAN.image_shape)[0] / np.float32(255)


def solved(method, *stack, **options):
    measurement = ScanMeasurement(*stack)
    return choose_solver(method, options, [measurement]).solve_one(measurement)


def score_db(truth, fraction, noise, method, **options):
    stack = simulate_stack(truth, SCAN, fraction, noise, np.random.default_rng(0))
    image = solved(method, SCAN, *stack, noise, **options).amplitude
    assert image.min() >= 0 and image.max() <= 1
    return psnr_db(image, truth, 1.0)


@pytest.mark.parametrize("method", ["iera", "copram", "masked-fit"])
def test_baselines_do_not_take_discarded_samples_for_zeros(seven, method):
    assert score_db(seven, 0.03, 0.0, method) > 38


def test_the_generator_adds_to_what_the_samples_say(seven):
    methods = ("masked-fit", "deep-ptych", "deep-ptych-plus")
    masked, deep, plus = (score_db(seven, 0.01, 0.0, method) for method in methods)
    assert deep > 28
    assert plus > max(masked + 5, deep + 8, 42)


def test_a_start_that_leads_astray_is_given_up(seven):
    """The generator draws nothing like an inverted digit."""
    assert score_db(1 - seven, 0.01, 0.0, "deep-ptych-plus") > 35


def test_weights_follow_the_noise(seven):
    masked, plus, smoothed = (
        score_db(seven, 0.1, 0.1, method)
        for method in ("masked-fit", "deep-ptych-plus", "deep-ptych-plus-tv")
    )
    assert min(plus, smoothed) > max(masked + 3, 28)
    assert plus != smoothed


@pytest.mark.parametrize("method", ["deep-ptych", "deep-ptych-plus-tv"])
def test_the_published_optimiser_descends(seven, method):
    assert score_db(seven, 0.03, 0.0, method, published=True, iterations=80) > 18


@pytest.mark.parametrize("method", ["iera", "copram", "masked-fit", "epry", "deep-ptych-plus"])
def test_a_black_image_stays_black(method):
    stack = simulate_stack(np.zeros(SCAN.image_shape, np.float32), SCAN, 0.03, 0.0, np.random.default_rng(0))
    assert solved(method, SCAN, *stack, iterations=10).amplitude.mean() < 0.01


def test_epry_finds_a_scanned_samples_phase_through_a_leak():
    scan = ApertureScan(32, 10.0, grid=7, leak=0.07, leak_phase_rad=0.8)
    truth, mask = specimen((32, 32)), np.ones(scan.stack_shape, bool)
    amplitudes = abs(SampledModel(scan, mask[None]).fields(truth[None])).reshape(mask.shape)
    found = solved("epry", scan, amplitudes, mask)
    image = found.amplitude * np.exp(1j * found.phase)
    assert field_error(image, truth) < 0.003 < 0.1 < field_error(image, truth.conj())
