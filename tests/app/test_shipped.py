"""The shipped models on the standard bench. The full figures are benchmarks."""

import shutil

import pytest
import tomlkit

import labapp
from labapp.bench_file import parse_bench
from tests.drivers.small_bench import small_bench_text
from tests.support import error_bar_scores, with_distance_error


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
    assert default.overall.psnr_db >= max(25.9, phenn.psnr_db + 3)
    held, spread = error_bar_scores(tmp_path / "result.h5")
    assert 0.87 <= held <= 0.93 and spread >= 2


def test_a_green_laser_at_another_defocus_gets_the_network_too(test_data, tmp_path):
    bench = tomlkit.parse(small_bench_text(shrink=2))
    bench["optics"].update(wavelength_nm=532, defocus_mm=-90)
    bench["slm"].update(object_shape=[90, 120])
    request = {"objects": test_data / "photos/test.zip", "count": 5, "photons": 1.1, "seed": 0}
    run = labapp.acquire(tmp_path / "run.h5", bench=parse_bench(tomlkit.dumps(bench)), **request)
    untrained, usual, best = (
        scores(run, tmp_path, **options) for options in ({"method": "poisson-tv"}, {}, {"best": True})
    )
    assert (usual.method, usual.overall.flagged) == ("unrolled", 0)
    assert untrained.overall.psnr_db + 0.3 < usual.overall.psnr_db < best.overall.psnr_db


def test_a_method_with_no_better_setting_says_so(small, tmp_path):
    result = labapp.reconstruct(small.run, tmp_path / "result.h5", method="approximant", best=True)
    assert "approximant has no slower and closer setting" in labapp.info(result)["note"]


def test_a_wrong_distance_is_flagged(photos, tmp_path):
    assert scores(with_distance_error(photos, 1.05), tmp_path).overall.flagged >= 45


def test_a_model_refuses_light_that_it_was_not_made_for(tmp_path):
    run = labapp.acquire(tmp_path / "run.h5", photons=0.03, count=1, seed=0)
    with pytest.raises(
        labapp.LabError, match=r"light level in photons per pixel is 0\.03.* poisson-tv will work"
    ):
        labapp.reconstruct(run, tmp_path / "result.h5", method="unrolled")
