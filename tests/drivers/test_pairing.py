"""Every frame belongs to the pattern that it is filed under, on a slow SLM and a camera that lags."""

import h5py
import numpy as np
import pytest

from labapp import acquire
from labapp.bench_file import parse_bench
from labapp.benches import open_bench
from tests.drivers.small_bench import small_bench, small_bench_text
from tests.drivers.support import set_level

SLUGGISH = (
    small_bench_text().replace("stale_frames = 0\n", "") + "stale_frames = 1\nslm_time_constant_ms = 50\n"
)


def normalised(frames):
    frames = np.array(frames, np.float32)[:, 31:95, 32:96].reshape(len(frames), -1)
    frames -= frames.mean(axis=1, keepdims=True)
    return frames / np.linalg.norm(frames, axis=1, keepdims=True)


def frames_of(config, patterns):
    with open_bench(config, seed=0) as bench:
        set_level(bench, 1000)
        bench.unblock_beam()
        frames = []
        for pattern in patterns:
            bench.show(pattern)
            frames.append(bench.snap())
    return frames


def random_patterns(count):
    return np.random.default_rng(0).integers(0, 256, (count, 8, 8), np.uint8).repeat(4, 1).repeat(4, 2)


def correctly_filed(frames, patterns):
    """Against the frames of a bench with no lag: the best match, and as alike as noise allows."""
    likeness = normalised(frames) @ normalised(frames_of(small_bench(), patterns)).T
    return np.count_nonzero(
        (likeness.argmax(axis=1) == np.arange(len(frames))) & (likeness.diagonal() > 0.99)
    )


def test_a_thousand_of_a_thousand_in_a_dataset(tmp_path):
    np.savez(tmp_path / "objects.npz", images=random_patterns(1000))
    run = tmp_path / "run.h5"
    acquire(run, objects=tmp_path / "objects.npz", photons=1000, bench=parse_bench(SLUGGISH), seed=1)
    with h5py.File(run) as file:
        assert correctly_filed(file["entry/data/frames"][:], file["entry/data/objects"][:]) == 1000


@pytest.mark.parametrize(
    ("table", "carelessness"), [("[camera]", "stale_frames = 0"), ("[slm]", "settle_ms = 20")]
)
def test_without_either_precaution_frames_are_wrong(table, carelessness):
    careless, patterns = parse_bench(SLUGGISH.replace(table, f"{table}\n{carelessness}")), random_patterns(20)
    assert correctly_filed(frames_of(careless, patterns), patterns) <= 1
