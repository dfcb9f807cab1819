"""The shipped models on the standard bench. The full figures are benchmarks."""

import shutil

import pytest

import labapp
from tests.support import with_distance_error


@pytest.fixture(scope="module")
def photos(test_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "run.h5"
    return labapp.acquire(path, objects=test_data / "photos/test.zip", seed=0)


def scores(dataset, folder, **options):
    return labapp.evaluate(labapp.reconstruct(dataset, folder / "result.h5", overwrite=True, **options))


def test_scores_at_one_photon_with_nothing_but_the_dataset(photos, tmp_path):
    alone = shutil.copy(photos, tmp_path / "alone.h5")
    phenn, default = scores(alone, tmp_path, method="plt-phenn").overall, scores(alone, tmp_path)
    assert phenn.pcc >= 0.90
    assert (default.method, default.overall.flagged) == ("unrolled", 0)
    assert default.overall.psnr_db >= max(25.5, phenn.psnr_db + 3)


def test_a_wrong_distance_is_flagged(photos, tmp_path):
    assert scores(with_distance_error(photos, 1.05), tmp_path).overall.flagged >= 45


def test_a_model_refuses_light_that_it_was_not_made_for(tmp_path):
    run = labapp.acquire(tmp_path / "run.h5", photons=0.03, count=1, seed=0)
    with pytest.raises(
        labapp.LabError, match=r"light level in photons per pixel is 0\.03.* poisson-tv will work"
    ):
        labapp.reconstruct(run, tmp_path / "result.h5", method="unrolled")
