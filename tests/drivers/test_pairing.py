"""Every frame belongs to the pattern that it is filed under, on a slow SLM and a camera that lags."""

import numpy as np
import pytest

from labapp.bench_file import parse_bench
from labapp.benches import open_bench
from tests.drivers.small_bench import small_bench_text
from tests.drivers.support import set_level

SLUGGISH = (
    small_bench_text().replace("stale_frames = 0\n", "") + "stale_frames = 1\nslm_time_constant_ms = 50\n"
)


def frames_of(text, patterns):
    with open_bench(parse_bench(text), seed=0) as bench:
        set_level(bench, 1000)
        bench.unblock_beam()
        frames = []
        for pattern in patterns:
            bench.show(pattern)
            frames.append(bench.snap()[31:95, 32:96].ravel())
    frames = np.array(frames, np.float32)
    frames -= frames.mean(axis=1, keepdims=True)
    return frames / np.linalg.norm(frames, axis=1, keepdims=True)


def correctly_filed(text, count):
    """Against the frames of a bench with no lag: the best match, and as alike as noise allows."""
    patterns = np.random.default_rng(0).integers(0, 256, (count, 8, 8)).repeat(4, axis=1).repeat(4, axis=2)
    likeness = frames_of(text, patterns) @ frames_of(small_bench_text(), patterns).T
    return np.count_nonzero((likeness.argmax(axis=1) == np.arange(count)) & (likeness.diagonal() > 0.99))


def test_a_thousand_of_a_thousand_with_the_default_precautions():
    assert correctly_filed(SLUGGISH, 1000) == 1000


@pytest.mark.parametrize(
    ("table", "carelessness"), [("[camera]", "stale_frames = 0"), ("[slm]", "settle_ms = 20")]
)
def test_without_either_precaution_frames_are_wrong(table, carelessness):
    assert correctly_filed(SLUGGISH.replace(table, f"{table}\n{carelessness}"), 20) <= 1
