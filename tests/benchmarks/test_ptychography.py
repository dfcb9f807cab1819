"""Deep Ptych on test images that nothing was tuned on."""

import os
from statistics import median

import numpy as np
import pytest

import labapp
from labapp.studies.comparison import markdown_table
from tests.benchmarks.timing import NO_BFLOAT16, command_seconds, one_busy_process

pytestmark = pytest.mark.benchmark

BASELINES = ("iera", "copram", "masked-fit")


def compared(folder, **request):
    cells = labapp.compare(folder, **request)
    print(f"\n{markdown_table(cells)}")
    return {(cell.method, cell.case): cell for cell in cells}


def test_digits(test_data, tmp_path):
    objects = test_data / "digits" / "test.npz"
    found = compared(tmp_path, objects=objects, count=50, fractions=[0.01, 0.03], noises=[0.01, 0.1])
    for case, least_db in {"1 % kept": 42, "3 % kept": 55, "1 % noise": 38, "10 % noise": 29}.items():
        assert found["deep-ptych-plus", case].psnr_db >= least_db


def test_cats(test_data, tmp_path):
    """Trains a DCGAN first, unless LABAPP_CATS_GENERATOR names one."""
    model = os.environ.get("LABAPP_CATS_GENERATOR") or labapp.train_generator(
        tmp_path / "cats.safetensors",
        labapp.GeneratorRecipe("dcgan", steps=2500),
        objects=test_data / "cats" / "train.zip",
        scan="faces",
    )
    request = {"objects": test_data / "cats" / "test.zip", "count": 10, "scan": "faces", "model": model}
    found = compared(tmp_path / "report", **request, fractions=[0.01], noises=[0.1])
    for case in ("1 % kept", "10 % noise"):
        assert found["deep-ptych-plus", case].psnr_db > max(found[name, case].psnr_db for name in BASELINES)


def test_photographs(test_data, tmp_path):
    """Trains a progressive GAN first, unless LABAPP_PHOTOS_GENERATOR names one."""
    scan = labapp.ApertureScan(128, 15 * 128 / 56)
    model = os.environ.get("LABAPP_PHOTOS_GENERATOR") or labapp.train_generator(
        tmp_path / "photos.safetensors",
        labapp.GeneratorRecipe("progressive-gan", steps=2000, augment=True),
        objects=test_data / "photos" / "train.zip",
        scan=scan,
    )
    request = {"objects": test_data / "photos" / "test.zip", "count": 10, "scan": scan, "model": model}
    methods = ["masked-fit", "deep-ptych-plus"]
    found = compared(tmp_path / "report", **request, methods=methods, fractions=[0.01], noises=[0.1])
    assert found["deep-ptych-plus", "1 % kept"].psnr_db > found["masked-fit", "1 % kept"].psnr_db


def test_speed_against_the_published_optimiser(test_data, tmp_path):
    """Wall time of the whole command. Nothing else uses these ten digits."""
    with np.load(test_data / "digits" / "test.npz") as file:
        run = labapp.simulate(tmp_path / "run.h5", objects=file["images"][9000:9010], fraction=0.01, seed=0)
    result = tmp_path / "result.h5"
    command = ["reconstruct", run, "--method", "deep-ptych", "-o", result]
    published_s = command_seconds(*command, "--published")
    published_db = labapp.evaluate(result, split="all").overall.psnr_db
    ours_s = median(command_seconds(*command) for _ in range(3))
    ours_db = labapp.evaluate(result, split="all").overall.psnr_db
    float32_s = command_seconds(*command, **NO_BFLOAT16)
    with one_busy_process():
        busy_s = command_seconds(*command)
    print(
        f"\npublished {published_db:.2f} dB in {published_s:.1f} s; "
        f"deep-ptych {ours_db:.2f} dB in {ours_s:.2f} s: {published_s / ours_s:.1f} x. "
        f"Without bfloat16 {float32_s:.2f} s, beside a busy process {busy_s:.2f} s"
    )
    assert ours_db >= published_db
    assert published_s >= 30 * ours_s
    assert busy_s <= 2.5 * ours_s
