"""Holograms with default settings: random scenes, real frames, time and memory."""

import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import ndimage

import labapp
from labapp_recon.hologram.autofocus import autofocus
from labapp_recon.hologram.poisson_tv import poisson_tv
from tests.hologram import scenes

pytestmark = pytest.mark.benchmark

REPORTED_SEEDS = range(10_000, 10_200)  # constants were tuned on seeds below 1,000
PLATE = ("phase-plate/diff_1.tif", {"wavelength_m": 632.8e-9, "pixel_m": 8e-6}, 22.3e-3)
ORGANISMS = ("hologram/inline_example_holo.tif", {"wavelength_m": 630e-9, "pixel_m": 1e-6}, 13e-3)


def test_a_campaign_of_random_specimens_optics_and_defects():
    rows = []
    for seed in REPORTED_SEEDS:
        scene = scenes.scene(seed)
        estimate = poisson_tv(scene.measurement)
        rows.append((scene.score(estimate), scene.measurement.evidence(estimate)["misfit"]))
        if rows[-1][0] < 0.9 or rows[-1][1] > 1:
            print("PCC {:.2f}, misfit {:.2f}:".format(*rows[-1]), scene.name)
    scores, misfits = np.transpose(rows)
    good, silently_wrong = scores >= 0.9, (scores < 0.7) & (misfits <= 1)
    print(
        f"good {good.mean():.1%}, median PCC {np.median(scores):.3f}, wrong yet unflagged "
        f"{silently_wrong.mean():.1%}, good yet flagged {(misfits[good] > 1).mean():.1%}"
    )
    assert good.mean() >= 0.9 and silently_wrong.mean() <= 0.02 and (misfits[good] > 1).mean() <= 0.05


def test_autofocus_is_right_or_refuses():
    measurements = [scenes.scene(seed, planes=1).measurement for seed in REPORTED_SEEDS[:28]]
    errors = np.array(
        [abs(autofocus(each).distance_m / abs(each.geometry.distance_m) - 1) for each in measurements]
    )
    volumes = np.array(
        [autofocus(scenes.particles_in_a_volume(seed)).distance_m for seed in REPORTED_SEEDS[:6]]
    )
    print("relative errors, NaN for a refusal:", np.sort(errors).round(3))
    print(f"volumes refused: {sum(np.isnan(volumes))} of {len(volumes)}")
    assert sum(errors <= 0.06) >= 20 and sum(errors > 0.1) <= 1 and sum(np.isnan(volumes)) >= 5


@pytest.mark.parametrize(("name", "optics", "distance_m"), [PLATE, ORGANISMS])
def test_autofocus_on_real_frames(test_data, name, optics, distance_m):
    focus = labapp.autofocus(test_data / "measured" / name, **optics)
    print(name, focus.distance_m, focus.confidence)
    assert focus.distance_m == pytest.approx(distance_m, rel=0.02)


def test_the_plate_lies_level_and_the_organisms_are_dark(test_data):
    plate, organisms = (
        labapp.retrieve(test_data / "measured" / name, **optics, distance_m=distance_m)
        for name, optics, distance_m in (PLATE, ORGANISMS)
    )
    assert plate.misfit < 1 and organisms.misfit < 1
    assert not plate.phase[:200].any()
    ground = ndimage.percentile_filter(plate.phase[330:640:4, 280:740:4], 70, 21)
    assert ground.std() < 0.15 and np.median(ground) - np.quantile(plate.phase[570:640, 280:740], 0.1) > 0.8
    bodies, _ = ndimage.label(ndimage.gaussian_filter(organisms.amplitude, 4) < 0.6)
    assert 7 <= (np.bincount(bodies.ravel())[1:] > 1500).sum() <= 14
    assert organisms.amplitude[:, :250].std() < 0.05


def large_frame(side):
    """Absorbing cells with detail at every pixel, which is the slowest case."""
    tile = scenes.scene(1, scenes.stained_cells, (), 1, 3000, 128, 60).measurement
    frame = np.pad(tile.frames[0], (0, side - 128), "symmetric").astype(np.uint16)
    optics = tile.geometry
    return frame, {
        "wavelength_m": optics.wavelength_m / optics.medium_index,
        "pixel_m": optics.camera_pitch_m,
        "distance_m": optics.distance_m,
    }


def test_a_megapixel_shows_a_first_picture_early(tmp_path):
    frame, optics = large_frame(1024)
    with labapp.Dataset(labapp.import_frames(frame, tmp_path / "run.h5", **optics)) as dataset:
        measurement = dataset.measurement(0)
    times_s = [time.perf_counter()]
    measurement.evidence(poisson_tv(measurement, preview=lambda _: times_s.append(time.perf_counter())))
    first_s, whole_s = times_s[1] - times_s[0], time.perf_counter() - times_s[0]
    print(f"first picture after {first_s:.2f} s of {whole_s:.1f} s")
    assert first_s < whole_s / 10


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from Linux's accounts")
def test_sixteen_megapixels_stay_within_4_gb():
    script = (
        "import resource, labapp; from tests.benchmarks.test_holograms import large_frame\n"
        "frame, optics = large_frame(4096); labapp.retrieve(frame, **optics, iterations=24)\n"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)"
    )
    peak_bytes = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    print(f"peak {peak_bytes / 1e9:.2f} GB")
    assert peak_bytes < 4e9
