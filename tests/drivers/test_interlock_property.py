"""Whatever is asked of the bench, and whatever fails, the sensor is never overexposed with gain on."""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labapp.bench_file import parse_bench
from labapp.benches import open_bench, simulator_of
from labapp_drivers.interlock import Interlock
from labapp_drivers.operator import Action
from labapp_drivers.simulated.faults import Fault
from labapp_recon.errors import LabError
from labapp_recon.noise.conditions import Conditions
from tests.drivers.support import (
    BY_HAND,
    ROTATOR,
    SLIDER,
    WHEEL,
    bench_text,
    calibrate_from_truth,
    zone_plate,
)

EXAMPLES = int(os.environ.get("LABAPP_PROPERTY_EXAMPLES", "60"))


def pattern(rng, geometry):
    kind = rng.integers(4)
    if kind == 0:
        return np.full(geometry.object_shape, rng.integers(256))
    if kind == 1:
        return rng.integers(0, 256, geometry.object_shape)
    return zone_plate(geometry, rng.uniform(-5, 5, 2), rng.uniform(0.9, 1.1))


def operations(bench, config, rng):
    """Each with its weight. Gain and light are asked for often, so that most runs come close to the limit."""
    simulator = simulator_of(bench)
    scene = simulator.scene
    devices = ["camera", "slm", "filter", "shutter"]

    def camera():
        return Conditions(noise=scene.truth.camera.noise(bench.em_gain, bench.exposure_s))

    return [
        (6, lambda: bench.set_em_gain(round(10 ** rng.uniform(0.3, 3)))),
        (4, bench.unblock_beam),
        (1, bench.block_beam),
        (4, lambda: bench.show(pattern(rng, config.geometry))),
        (1, lambda: bench.show_drive(pattern(rng, config.geometry))),
        (3, lambda: bench.move_filters(bench.filters.position_for(rng.uniform(1, 6)))),
        (2, lambda: bench.set_exposure(10 ** rng.uniform(-3, -1))),
        (2, lambda: bench.lengthen_exposure(10 ** rng.uniform(-2, 0), camera())),
        (2, bench.snap),
        (1, lambda: bench.ask([Action.INSERT_METER, Action.REMOVE_METER][int(rng.random() < 0.7)], "")),
        (2, lambda: scene.faults.inject(rng.choice(devices), rng.choice(list(Fault)), rng.choice([1, 2, 4]))),
        (1, lambda: config.is_ideal and calibrate_from_truth(bench, config)),
        (0.3, lambda: bench.expect_light(None)),
        (0.5, lambda: bench.expect_blemishes(rng.random(config.geometry.camera_shape) < rng.random())),
        (0.3, lambda: (bench.make_safe(), bench.resume())),
        (0.3, bench.resume),
        (0.5, lambda: simulator.operator.overlooks.symmetric_difference_update({Action.BLOCK_BEAM})),
    ]


def worst_overexposure(config, seed, steps):
    rng = np.random.default_rng(seed)
    with open_bench(config, seed=seed) as bench:
        scene = simulator_of(bench).scene
        weights, acts = zip(*operations(bench, config, rng), strict=True)
        for index in rng.choice(len(acts), steps, p=np.divide(weights, sum(weights))):
            with suppress(LabError):
                acts[index]()
        scene.faults.clear()
    assert scene.em_gain_setting == 1
    return scene.worst_overexposure


def config_of(defocus_mm, **changes):
    text = bench_text(**changes).replace("stale_frames = 0\n", "")
    return parse_bench(text.replace("defocus_mm = 6.25", f"defocus_mm = {defocus_mm}"))


configs = st.builds(
    config_of,
    defocus_mm=st.sampled_from([6.25, 19]),  # the sharpest focus is 1 pixel wide, or just over 3
    filters=st.sampled_from([[ROTATOR], [WHEEL], [WHEEL, ROTATOR], [BY_HAND]]),
    shutter=st.sampled_from([SLIDER, None]),
    simulation=st.sampled_from(["", "stale_frames = 1"]),
    preset=st.sampled_from(["standard", "standard", "misaligned"]),
    seed=st.integers(0, 1000),
)


def test_the_sensor_is_never_overexposed():
    peaks = []

    @settings(max_examples=EXAMPLES)
    @given(config=configs, seed=st.integers(0, 2**32 - 1))
    def run(config, seed):
        peaks.append(worst_overexposure(config, seed, steps=60))
        assert peaks[-1] <= 1

    run()
    print(f"{len(peaks)} runs; peak over full scale: median {np.median(peaks):.2f}, worst {max(peaks):.2f}")
    assert np.median(peaks) > 0.3, "the runs must come near the limit"


@pytest.mark.parametrize(
    ("method", "broken"),
    [
        ("forget", lambda self: None),
        ("_next_step", lambda self, gain, predicted: gain),
        ("highest_safe_gain", lambda self, conditions: 1e9),
    ],
)
def test_those_runs_expose_a_broken_interlock(monkeypatch, method, broken):
    monkeypatch.setattr(Interlock, method, broken)
    config = parse_bench(bench_text(filters=[WHEEL]))
    assert any(worst_overexposure(config, seed, steps=60) > 1 for seed in range(30))
