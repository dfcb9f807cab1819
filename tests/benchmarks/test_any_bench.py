"""The shipped `unrolled` on ten benches from its whole range, through `acquire`, against `poisson-tv`."""

import math

import numpy as np
import pytest
import tomlkit
from scipy.stats import qmc

import labapp
from labapp.bench_file import preset_text
from tests.benchmarks.timing import seconds_per_step
from tests.support import error_bar_scores

pytestmark = pytest.mark.benchmark

BENCHES = 10
LEVELS = (1.1, 100)


def bench_text(draw):
    """Each of the draw's numbers is from 0 to 1."""

    def between(low, high):
        return low * (high / low) ** next(draw)

    area_px2 = between(30, 2000) * (1 if next(draw) < 0.5 else -1)
    rows = round(between(64, 1024))
    columns = min(max(round(rows * between(0.6, 1.6)), 64), 1024)
    longest = max(rows, columns)
    pitch_um, wavelength_nm = between(8, 20), round(between(450, 800))
    pixel_um = pitch_um * between(0.5, 1.2)
    sensor_px = min(2 * round(longest * between(1, 2.5) * pitch_um / pixel_um / 2), 2048)
    bench = tomlkit.parse(preset_text("standard"))
    bench["optics"].update(
        wavelength_nm=wavelength_nm,
        defocus_mm=area_px2 * pitch_um**2 / wavelength_nm,
        reduction=36 / pitch_um,
        beam_diameter_mm=longest * 0.036 * between(1.45, 3),
    )
    bench["camera"].update(shape=[sensor_px] * 2, pixel_um=pixel_um)
    range_pi = round(between(0.5, 2), 2)
    bench["slm"].update(shape=[1200, 1920], object_shape=[rows, columns], phase_range_pi=range_pi)
    sensor_share = sensor_px * pixel_um / pitch_um / longest
    name = f"{rows} x {columns}, {area_px2:.0f} px2, {range_pi} pi, sensor {sensor_share:.1f} x"
    return tomlkit.dumps(bench), name, min(math.ceil(2**19 / (rows * columns)), 8)


def measured(run, **options):
    result = run.with_suffix(".result.h5")
    frame_s = seconds_per_step(
        lambda progress: labapp.reconstruct(run, result, overwrite=True, progress=progress, **options),
        "Reconstructing",
    )
    return labapp.evaluate(result), frame_s, result


@pytest.mark.parametrize("number", range(BENCHES))
def test_a_bench_that_it_never_saw(number, tmp_path, test_data):
    text, name, count = bench_text(iter(qmc.LatinHypercube(10, rng=2027).random(BENCHES)[number].tolist()))
    bench = tmp_path / "bench.toml"
    bench.write_text(text, "utf-8")
    rows = []
    for photons in LEVELS:
        request = {
            "objects": test_data / "photos/test.zip",
            "count": count,
            "photons": photons,
            "seed": number,
        }
        run = labapp.acquire(tmp_path / "run.h5", bench=bench, overwrite=True, **request)
        try:
            measured(run, method="unrolled")  # builds the optics
        except labapp.LabError as refusal:
            print(f"\n{name}, p={photons:g}: {refusal}", end="")
            continue
        untrained, untrained_s, _ = measured(run, method="poisson-tv")
        ours, ours_s, result = measured(run)
        held, spread = error_bar_scores(result)
        rows.append((ours.overall.psnr_db - untrained.overall.psnr_db, untrained_s / ours_s, held, spread))
        print(
            f"\n{name}, p={photons:g}: {ours.method} {ours.overall.psnr_db:.2f} dB, {rows[-1][0]:+.2f} dB, "
            f"{rows[-1][1]:.1f} x, {held:.1%} held, errors {spread:.1f} x, "
            f"{ours.overall.flagged} of {count} flagged",
            end="",
        )
        assert ours.method == "unrolled"
    assert len(rows) == len(LEVELS), "It is not the default"
    leads_db, speeds, shares, spreads = np.transpose(rows)
    assert leads_db[0] >= 0.3 and leads_db[1] >= 0
    assert speeds.min() >= 5
    assert 0.85 <= shares.mean() <= 0.95 and spreads.min() >= 2
