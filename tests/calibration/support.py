"""Small misaligned benches, and a calibration's errors against what only the simulator knows."""

import math
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

from labapp import benches
from labapp.bench_file import parse_bench
from labapp_calibration.light import LightControl
from labapp_calibration.steps.catalogue import STEPS, run_step, starting_record
from labapp_calibration.steps.session import Choices, Session
from tests.drivers.small_bench import small_bench_text

LEVELS = (0.25, 1.1, 10, 100, 1000)


def bench_text(*edits, seed=0, shrink=8, preset="misaligned"):
    """A small sensor collects little power, so the meter is given a lower floor."""
    text = small_bench_text(preset, seed, shrink).replace('"pm101"', '"pm101"\nfloor_nw = 5')
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


def bench_config(*edits, **options):
    return parse_bench(bench_text(*edits, **options))


def altered_truth(config, **parts):
    """`camera={"read_noise_e": 3}` changes one value of a part; anything else replaces it."""
    truth = benches.true_bench(config)
    changes = {
        name: replace(getattr(truth, name), **change) if isinstance(change, dict) else change
        for name, change in parts.items()
    }
    return replace(truth, **changes)


def with_speck(truth, place, speck):
    """`place` is `dust` or `window_specks`."""
    return replace(truth, flaws=replace(truth.flaws, **{place: (*getattr(truth.flaws, place), speck)}))


def with_defocus(truth, factor):
    return replace(truth, geometry=replace(truth.geometry, distance_m=truth.geometry.distance_m * factor))


@contextmanager
def opened(config, truth=None, seed=0, **choices):
    """A session, and the simulator behind it."""
    with (
        mock.patch.object(benches, "true_bench", return_value=truth or benches.true_bench(config)),
        benches.open_bench(config, seed) as bench,
    ):
        yield Session(bench, config.geometry, Choices(**choices)), benches.simulator_of(bench)


def measured(session, record=None):
    record = starting_record(session, record)
    for step in STEPS:
        if step.name not in record.verdicts:
            record = run_step(session, record, step)
    return record


def geometry_errors(record, truth):
    found, true = record.geometry, truth.geometry
    return {
        "shift_px": math.dist(found.shift_px, true.shift_px),
        "defocus": abs(found.distance_m / true.distance_m - 1),
        "rotation_deg": abs(found.rotation_deg - true.rotation_deg),
        "magnification": abs(found.object_pitch_m / true.object_pitch_m - 1),
    }


def slm_errors(record, truth):
    """What the panel does at each grey against what the forward model assumes; RMS over the greys."""
    drives, modulation = np.array(record.slm.look_up_table, np.float32), record.modulation
    phase, amplitude = truth.slm.phase_rad(drives), truth.slm.amplitude(drives)
    share = np.linspace(0, 1, 256)
    modelled = np.interp(share, np.linspace(0, 1, len(modulation.amplitudes)), modulation.amplitudes)
    return {
        "phase_rad": float(np.sqrt(np.mean((phase - phase[0] - share * modulation.phase_range_rad) ** 2))),
        "amplitude": float(np.sqrt(np.mean((amplitude / amplitude[0] - modelled) ** 2))),
    }


def assert_accurate(record, truth):
    errors = geometry_errors(record, truth) | slm_errors(record, truth)
    limits = {"shift_px": 0.25, "defocus": 0.005, "phase_rad": 0.03, "amplitude": 0.02}
    limits |= {"rotation_deg": 0.05, "magnification": 0.001}
    assert not {name: error for name, error in errors.items() if error > limits[name]}


def assert_levels_hold(bench, record, levels=LEVELS):
    control = LightControl(bench, record)
    control.check_geometry()
    for asked in levels:
        level = control.hold(asked)
        bench.snap()
        true = benches.true_photons(bench)
        assert abs(level.photons - true) < min(4 * level.photons_uncertainty, 0.03 * true), asked
        assert abs(true / asked - 1) < 0.05, asked
