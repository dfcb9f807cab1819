"""The photo benchmark. Frames come from the simulated bench through `acquire`; nothing is tuned on them."""

import shutil
from functools import cache

import pytest

import labapp
from labapp.bench_file import preset_text
from tests.support import error_bar_scores, with_distance_error

pytestmark = pytest.mark.benchmark

LEVELS = (0.25, 1.1, 10, 100, 1000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("photos")
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="module")
def run(test_data, folder):
    return labapp.acquire(folder / "run.h5", objects=test_data / "photos/test.zip", photons=LEVELS, seed=0)


@cache
def scored(dataset, method):
    result = dataset.with_suffix(f".{method}.h5")
    if not result.exists():
        labapp.reconstruct(dataset, result, method=method)
    levels = {row.photons: row for row in labapp.evaluate(result).levels}
    for row in levels.values():
        print(
            f"\n{dataset.stem} {method} p={row.photons:g}: {row.psnr_db:.2f} ± {row.psnr_db_std:.2f} dB, "
            f"PCC {row.pcc:.3f} ± {row.pcc_std:.3f}, SSIM {row.ssim:.3f} ± {row.ssim_std:.3f}, "
            f"{row.flagged} of {row.frames} flagged",
            end="",
        )
    return levels


def test_unrolled_beats_the_paper(run):
    phenn, unrolled = scored(run, "plt-phenn")[1.1], scored(run, "unrolled")[1.1]
    assert phenn.pcc >= 0.90
    assert unrolled.psnr_db >= max(25.5, phenn.psnr_db + 3)


def test_unrolled_needs_an_eleventh_of_the_light(run, test_data, folder):
    faint = labapp.acquire(folder / "faint.h5", objects=test_data / "photos/test.zip", photons=0.1, seed=1)
    assert scored(faint, "unrolled")[0.1].psnr_db >= scored(run, "plt-phenn")[1.1].psnr_db


def test_best_and_the_error_bars(test_data, folder):
    run = labapp.acquire(folder / "one.h5", objects=test_data / "photos/test.zip", photons=1.1, seed=0)
    figures = []
    for best in (False, True):
        result = labapp.reconstruct(run, folder / f"best-{best}.h5", best=best)
        figures.append((labapp.evaluate(result).overall.psnr_db, *error_bar_scores(result)))
        print("\nbest={}: {:.2f} dB, {:.1%} held, errors {:.1f} x".format(best, *figures[-1]), end="")
    (usual_db, held, spread), (best_db, *_) = figures
    assert 0.87 <= held <= 0.93 and spread >= 2
    assert usual_db >= 25.9 and best_db >= 26.3


def test_unrolled_is_no_worse_than_poisson_tv(run):
    unrolled, untrained = scored(run, "unrolled"), scored(run, "poisson-tv")
    assert all(unrolled[level].psnr_db >= untrained[level].psnr_db for level in LEVELS)


def test_iterating_improves_on_the_approximant(run):
    assert scored(run, "gerchberg-saxton")[1000].pcc > scored(run, "approximant")[1000].pcc


@pytest.mark.parametrize("seed", [201, 202, 203])
def test_a_calibrated_misaligned_bench_needs_no_training(run, test_data, folder, seed):
    bench = folder / f"misaligned{seed}.toml"
    bench.write_text(preset_text("misaligned", seed), "utf-8")
    labapp.calibrate(bench.with_suffix(".json"), bench=bench, seed=seed)
    request = {
        "bench": bench,
        "calibration": bench.with_suffix(".json"),
        "objects": test_data / "photos/test.zip",
    }
    crooked = scored(labapp.acquire(bench.with_suffix(".h5"), photons=1.1, seed=seed, **request), "unrolled")[
        1.1
    ]
    assert crooked.pcc >= scored(run, "unrolled")[1.1].pcc - 0.02


def test_a_wrong_distance_is_flagged_and_a_right_one_is_not(run, test_data, folder):
    def flagged_share(*datasets):
        rows = [row for path in datasets for level, row in scored(path, "unrolled").items() if level >= 1.1]
        return sum(row.flagged for row in rows) / sum(row.frames for row in rows)

    objects = test_data / "photos/test.zip"
    dim = labapp.acquire(folder / "dim.h5", objects=objects, photons=LEVELS[:2], seed=2)
    bright = labapp.acquire(folder / "bright.h5", objects=objects, photons=LEVELS[2:], count=10, seed=3)
    shares = [
        flagged_share(with_distance_error(path, factor)) for path in (dim, bright) for factor in (0.95, 1.05)
    ]
    assert flagged_share(run) < 0.01 and min(shares) >= 0.9
