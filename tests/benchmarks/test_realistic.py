"""Ten realistic benches, each calibrated by the wizard's steps: pictures, flags, specimens and scans."""

import math
from unittest import mock

import numpy as np
import pytest

import labapp
from labapp.bench.calibrations import load_calibration
from labapp.benches import simulator_of, true_bench
from labapp.formats.objects import open_objects
from labapp.jobs.plan import RunPlan, cost_of
from labapp.modalities.defocus_bench import DefocusExposer
from labapp_drivers.simulated.flaws import drawn_flaws
from tests.benchmarks.seeds import SEEDS
from tests.calibration.support import with_defocus, with_speck
from tests.specimen.support import rms, truth_of, with_specimen
from tests.support import with_distance_error

pytestmark = pytest.mark.benchmark

LEVELS = (1.1, 100)
PHOTOGRAPHS = 4  # for each seed, and other ones for the next


def photographs(bench, test_data, count=PHOTOGRAPHS):
    every = open_objects(test_data / "photos" / "test.zip", (256, 256), None, 0)
    return np.stack([every[(bench.seed - SEEDS[0]) * PHOTOGRAPHS + index] for index in range(count)])


def photo_run(bench, test_data):
    return bench.run("photos.h5", objects=photographs(bench, test_data), photons=LEVELS)


def fault_run(bench, test_data):
    """Each measurement meets one fault, a minute after the last. Specks are drawn like the others."""
    truth = true_bench(bench.config)
    others = drawn_flaws(np.random.default_rng([bench.seed, 1]), 0)
    faulty = [
        with_defocus(truth, defocus_factor(bench)),
        with_speck(truth, "dust", others.dust[0]),
        with_speck(truth, "window_specks", others.window_specks[0]),
    ]
    measure = DefocusExposer.measure

    def later(exposer, slot, restart_noise):
        scene = simulator_of(exposer.bench).scene
        scene.clock.sleep(60)
        scene.become(faulty[slot.index])
        return measure(exposer, slot, restart_noise)

    with mock.patch.object(DefocusExposer, "measure", later):
        return bench.run("faults.h5", objects=photographs(bench, test_data, len(faulty)), photons=100)


def cell_run(bench, patterns):
    thick = with_specimen(bench.text, "thick")
    return bench.run(f"cells{patterns}.h5", bench=thick, objects="specimen", patterns=patterns, photons=1.1)


def scan_run(bench, test_data):
    with np.load(test_data / "digits" / "test.npz") as digits:
        return bench.run("digit.h5", objects=digits["images"][bench.seed : bench.seed + 1], photons=1.1)


def defocus_factor(bench):
    return 1.05 if bench.seed % 2 else 0.95


def reconstructed(run, folder, **options):
    return labapp.reconstruct(run, folder / "result.h5", overwrite=True, **options)


def table(title, benches, row):
    print(f"\nseed, {title}")
    rows = []
    for bench in benches:
        rows.append(row(bench))
        print(bench.seed, *(f"{value:.4g}" for value in rows[-1]), flush=True)
    rows = np.array(rows, float)
    for name in ("min", "mean", "max"):
        print(name, *(f"{value:.4g}" for value in getattr(rows, name)(0)))
    return rows


def test_calibration_and_levels(seeded, test_data):
    def row(bench):
        with labapp.Dataset(photo_run(bench, test_data)) as run:
            error = np.abs(run.photons / run.read("simulator/true_photons") - 1).max()
        return *bench.cost("cal.json").values(), 100 * error

    rows = table("calibration's CPU s, instruments' s, worst level in %", seeded("realistic"), row)
    assert np.nanmax(rows[:, 1]) < 8 * 60 and rows[:, 2].max() < 2


def test_pictures_against_the_same_bench_without_flaws(seeded, test_data, tmp_path):
    def row(bench):
        scores = labapp.evaluate(reconstructed(photo_run(bench, test_data), tmp_path), split="all")
        return *(level.psnr_db for level in scores.levels), scores.overall.flagged

    flawed, clean = (
        table(f"{kind}: dB at each level, frames flagged", seeded(kind), row)
        for kind in ("realistic", "misaligned")
    )
    losses_db = (clean - flawed)[:, :2]
    print("loss in dB: mean", losses_db.mean(0).round(2), "worst", losses_db.max(0).round(2))
    assert flawed[:, 2].mean() <= 0.02 * PHOTOGRAPHS * len(LEVELS)
    assert losses_db.mean(0).max() < 0.5


def test_faults_are_flagged_with_their_cause(seeded, test_data, tmp_path):
    def named(run, causes):
        with labapp.Result(reconstructed(run, tmp_path)) as result:
            return [
                result.flagged[index] and cause in " ".join(result.notes(index))
                for index, cause in enumerate(causes)
            ]

    def row(bench):
        side = "is longer" if defocus_factor(bench) > 1 else "is shorter"
        in_run = named(fault_run(bench, test_data), [side, "dust in the beam", "dust on the camera"])
        two = bench.run("two.h5", objects=photographs(bench, test_data, 1), photons=LEVELS)
        return *in_run, *named(with_distance_error(two, 1 / defocus_factor(bench)), [side] * len(LEVELS))

    title = (
        "in a run: defocus, dust in the beam, dust on the camera; by the frame alone: defocus at each level"
    )
    assert table(title, seeded("realistic"), row).mean(0).min() >= 0.9


def test_thick_cells(seeded, tmp_path):
    def row(bench):
        phase_rad, amplitude = truth_of(with_specimen(bench.text, "thick"))
        figures = []
        for run in (cell_run(bench, 4), cell_run(bench, 1)):
            with labapp.Result(reconstructed(run, tmp_path)) as result:
                figures += rms(result.phase[0] - phase_rad), rms(result.amplitude[0] - amplitude)
                figures += result.flagged[0], labapp.info(run)["dose_photons_per_pixel"]
        return figures

    rows = table("for four patterns and for one: rad, amplitude, flagged, dose", seeded("realistic"), row)
    assert rows[:, 0].max() < 0.12 and not rows[:, 2].any() and rows[:, 6].all()


def test_a_faint_digit_on_the_aperture_scan(seeded, test_data, tmp_path):
    def row(bench):
        run = scan_run(bench, test_data)
        scores = [
            labapp.evaluate(reconstructed(run, tmp_path, method=method), split="all").overall
            for method in ("deep-ptych-plus", "masked-fit")
        ]
        calibration = load_calibration(bench.calibration)
        found = calibration.alignment.relay
        true = true_bench(bench.config).relay
        return (
            *(each.psnr_db for each in scores),
            sum(each.flagged for each in scores),
            math.dist(found.zero_order_px, true.zero_order_px),
            100 * abs(found.leak_field / true.leak_field - 1),
            cost_of(RunPlan(count=1), bench.config, calibration).duration_s,
            *bench.cost("digit.h5").values(),
        )

    title = "dB by each method, flagged, zero order off in px, leak in %, s: estimated, CPU, instruments"
    rows = table(title, seeded("scan"), row)
    assert rows[:, 0].min() > 28 + 2 and not rows[:, 2].any()
