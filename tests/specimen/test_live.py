from dataclasses import replace

import numpy as np

from labapp.bench.calibrations import calibration_for
from labapp.benches import open_bench, simulator_of
from labapp.modalities.specimen import Specimen
from labapp_recon.specimen.poisson_tv import poisson_tv
from tests.specimen.support import bench_with, rms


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
