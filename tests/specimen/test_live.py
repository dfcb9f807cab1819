from dataclasses import replace

import numpy as np
import pytest

from labapp.bench.calibrations import calibration_for
from labapp.benches import open_bench, simulator_of
from labapp.modalities.specimen import Specimen
from labapp_calibration.light import BY_HAND_INTERVAL_S
from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import standard_noise
from labapp_recon.noise.conditions import Conditions
from labapp_recon.specimen.gathering import Gathering
from labapp_recon.specimen.poisson_tv import poisson_tv
from tests.drivers.support import bench_text
from tests.specimen.support import bench_with, rms, with_specimen


def test_a_still_specimen_sharpens_and_one_that_changes_leaves_no_ghost():
    config = bench_with("still", shrink=4)
    calibration = calibration_for(config)
    modality = Specimen.on_bench(config, calibration)
    with open_bench(config, seed=1) as bench, modality.recording(bench, config, calibration) as exposer:
        scene = simulator_of(bench).scene

        def picture_after(frames):
            for _ in range(frames):
                measurement = exposer.watch(None, 4.4).measurement()
            return [poisson_tv(measurement).phase for _ in range(2)][-1], measurement

        old_rad = scene.truth.specimen.images()[0]
        first_rad, _ = picture_after(4)
        later_rad, gathered = picture_after(12)
        assert rms(later_rad - old_rad) < 0.75 * rms(first_rad - old_rad)
        np.testing.assert_allclose([each.conditions.photons for each in gathered.exposures], 4.4, rtol=0.05)
        scene.truth = replace(scene.truth, specimen=replace(scene.truth.specimen, seed=5))
        scene.set_specimen_in_beam(True)
        layers = np.stack([old_rad, scene.truth.specimen.images()[0], np.ones_like(old_rad)], -1)
        old_share, new_share, _ = np.linalg.lstsq(layers.reshape(-1, 3), picture_after(4)[0].ravel())[0]
        assert abs(old_share) < 0.1 and new_share > 0.8


def test_a_card_that_stays_out_between_frames_is_put_in_for_fresh_darks():
    config = with_specimen(bench_text(shutter=None), "still")
    calibration = calibration_for(config)
    modality = Specimen.on_bench(config, calibration)
    with open_bench(config, seed=1) as bench, modality.recording(bench, config, calibration) as exposer:
        before = exposer.watch(None, 4.4).conditions
        exposer._control._calibrated.interval_s = 0  # the standard bench would never need any
        bench.clock.sleep(BY_HAND_INTERVAL_S)
        after = exposer.watch(None, 4.4).conditions
    assert after is not before
    assert np.mean(after.offset_counts) == pytest.approx(np.mean(before.offset_counts), abs=2)


def test_a_pixel_that_saturated_in_one_frame_is_no_data_in_their_sum():
    noise = standard_noise(1.0)
    gathering = Gathering(np.zeros((1, 32, 32), np.uint8))
    for spot_counts in (300, noise.saturation_counts, 300):
        counts = np.full((126, 128), 300, np.uint16)
        counts[40:46, 40:46] = spot_counts
        frame = DefocusMeasurement(
            bench_with("still").geometry, Modulation(), counts, Conditions(1.0, noise, em_gain_setting=1)
        )
        (total,) = gathering.add(frame).exposures
    observation = total.prepared()[1]
    assert gathering.frames == 3 and observation.pixels.sum() == 126 * 128 - 36
