"""A meter on a beam splitter is read with every frame."""

from unittest import mock

import numpy as np
import pytest

import labapp
from labapp import benches
from labapp.bench_file import parse_bench
from tests.calibration.support import altered_truth
from tests.drivers.small_bench import small_bench, small_bench_text

BENCH = parse_bench(small_bench_text().replace('"pm101"', '"pm101"\npick_off = 1e5'))


def recorded(path, truth, **options):
    with mock.patch.object(benches, "true_bench", return_value=truth):
        return labapp.Dataset(labapp.acquire(path, bench=BENCH, seed=0, **options))


@pytest.mark.parametrize(("objects", "shape"), [("builtin", (6,)), ("specimen", (6, 4))])
def test_it_follows_the_laser(tmp_path, objects, shape):
    truth = altered_truth(BENCH, laser_drift=0.01, drift_period_s=20.0, meter={"dark_offset_w": 1e-3})
    with recorded(tmp_path / "run.h5", truth, objects=objects, count=6, photons=10) as dataset:
        power_w = dataset.read("data/pick_off_w")
        true = dataset.read("simulator/true_photons")
    assert power_w.shape == shape and 0 < power_w.max() < 1e-4
    assert np.corrcoef(power_w.reshape(6, -1).sum(1), true)[0, 1] > 0.95


def test_a_reading_out_of_range_costs_neither_the_run_nor_its_gain(tmp_path):
    truth = altered_truth(BENCH, meter={"range_w": 1e-9})
    with recorded(tmp_path / "run.h5", truth, objects=np.zeros((2, 32, 32), np.uint8)) as dataset:
        assert np.isnan(dataset.read("data/pick_off_w")).all()
        assert dataset.frame(1).mean() == pytest.approx(dataset.frame(0).mean(), rel=0.02)


def test_a_meter_that_is_no_pick_off_is_not_read(tmp_path):
    with labapp.Dataset(labapp.acquire(tmp_path / "run.h5", bench=small_bench(), count=1)) as dataset:
        assert np.isnan(dataset.read("data/pick_off_w")).all()
