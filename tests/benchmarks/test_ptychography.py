"""Deep Ptych on test images that nothing was tuned on. Times are process CPU times on one thread."""

import os

import pytest
import torch

import labapp
from labapp.studies.comparison import markdown_table

pytestmark = pytest.mark.benchmark

BASELINES = ("iera", "copram", "masked-fit")


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def compared(folder, **request):
    cells = labapp.compare(folder, **request)
    for quantity in ("psnr_db", "cpu_s"):
        print(f"\n{quantity}\n{markdown_table(cells, quantity)}")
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


def test_speed_against_the_published_optimiser(test_data, tmp_path):
    request = {"objects": test_data / "digits" / "test.npz", "count": 3, "fractions": [0.01], "noises": []}
    published, ours = (
        labapp.compare(tmp_path / str(old), methods=["deep-ptych"], published=old, **request)[0]
        for old in (True, False)
    )
    print(f"\n{published}\n{ours}\n{published.cpu_s / ours.cpu_s:.0f} times faster")
    assert ours.psnr_db >= published.psnr_db
    assert published.cpu_s >= 30 * ours.cpu_s
