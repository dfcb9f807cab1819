"""The default method on light that it did not compute, and on real frames."""

import numpy as np
import pytest
import tifffile
import torch

from labapp_recon.geometry import plane_wave_geometry
from labapp_recon.hologram.autofocus import autofocus
from labapp_recon.hologram.measurement import HologramMeasurement
from labapp_recon.hologram.planes import Planes
from labapp_recon.hologram.poisson_tv import poisson_tv
from labapp_recon.hologram.projections import approximant, gerchberg_saxton
from labapp_recon.measurement import Estimate
from labapp_recon.noise.conditions import Conditions
from tests.hologram import scenes


def pcc(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


@pytest.mark.parametrize("specimen", scenes.SPECIMENS)
def test_every_kind_of_specimen_comes_out_of_one_frame(specimen):
    scene = scenes.scene(1, specimen, defects=(), planes=1, photons=3000, side=128, area_px2=120)
    estimate = poisson_tv(scene.measurement)
    assert scene.score(estimate) > (0.85 if specimen is scenes.tissue else 0.9)
    assert scene.measurement.evidence(estimate)["misfit"] < 1


@pytest.mark.parametrize("defect", scenes.DEFECTS)
def test_a_defect_of_the_camera_or_the_lamp_does_not_reach_the_phase(defect):
    scene = scenes.scene(7, scenes.thin_cells, (defect,), planes=1, photons=2000, side=112, area_px2=60)
    estimate = poisson_tv(scene.measurement)
    assert scene.score(estimate) > 0.93
    if defect == "aperture":
        assert not estimate.phase[:3, :3].any() and estimate.amplitude[:3, :3].mean() < 0.15
    elif defect != "offset":
        assert np.polyfit(scene.phase.ravel(), estimate.phase.ravel(), 1)[0] == pytest.approx(1, abs=0.15)


def test_planes_that_drifted_under_a_wandering_lamp_give_a_thick_cells_height():
    scene = scenes.scene(8, scenes.thick_cells, ("lamp",), planes=3, photons=2000, side=112, area_px2=100)
    pictures = []
    estimate = poisson_tv(scene.measurement, preview=pictures.append)
    assert np.abs(estimate.phase - scene.phase).mean() < 0.05 * np.ptp(scene.phase)
    assert scene.measurement.evidence(estimate)["misfit"] < 1
    assert pictures[0].phase.shape == estimate.phase.shape


def test_projections_improve_on_the_approximant():
    scene = scenes.scene(2, scenes.thin_cells, defects=(), planes=1, photons=1e4, side=128, area_px2=120)
    first = scene.score(approximant(scene.measurement))
    assert 0.3 < first < scene.score(gerchberg_saxton(scene.measurement)) - 0.1


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"stated": 1.5}, "better focus"), ({"photons": 1.0}, "noise")],
    ids=["distance", "dim"],
)
def test_a_frame_that_cannot_come_out_right_is_flagged_with_the_cause(fault, words):
    options = {"defects": (), "planes": 1, "photons": 3000, "side": 112, "area_px2": 80} | fault
    measurement = scenes.scene(5, scenes.thin_cells, **options).measurement
    evidence = measurement.evidence(poisson_tv(measurement))
    assert evidence["misfit"] > 1 and words in measurement.remarks(evidence)[0]


def test_any_methods_estimate_is_judged():
    scene = scenes.scene(5, scenes.thin_cells, (), planes=2, photons=3000, side=112, area_px2=80)
    right, wrong = (Estimate(phase.astype(np.float32)) for phase in (scene.phase, -scene.phase))
    assert scene.measurement.evidence(right)["misfit"] < 1 < scene.measurement.evidence(wrong)["misfit"]


def test_four_planes_of_the_real_cell_predict_two_others_and_one_gives_its_shape(test_data):
    folder = test_data / "measured/cell-through-focus"
    background = tifffile.imread(folder / "background.tif").astype(np.float32)

    def measured(name, *distances_m):
        geometry = plane_wave_geometry(532e-9, 0.32e-6, distances_m[0], background.shape)
        conditions = [Conditions(flat=background / background.mean())] * len(distances_m)
        return HologramMeasurement(geometry, Planes(distances_m), tifffile.imread(folder / name), conditions)

    four = measured("planes.tif", 205e-6, 55e-6, -45e-6, -245e-6)
    estimate = poisson_tv(four)
    check = measured("check-planes.tif", 255e-6, -395e-6)
    predicted = check.forward(torch.tensor(estimate.phase), torch.tensor(estimate.amplitude)).numpy()
    window = np.s_[60:200, 40:210]
    shifts = [(down, across) for down in range(-5, 6) for across in range(-5, 6)]
    for model, frame in zip(predicted / background, check.frames / background, strict=True):
        model, frame = scenes.coarse(model), scenes.coarse(frame)
        assert max(pcc(np.roll(model, shift, (0, 1))[window], frame[window]) for shift in shifts) > 0.9
    assert 7 < np.quantile(estimate.phase, 0.999) < 9.5

    alone = HologramMeasurement(four.geometry, Planes((-245e-6,)), four.frames[3:], four.conditions[3:])
    assert pcc(poisson_tv(alone).phase, estimate.phase) > 0.85
    assert autofocus(alone).distance_m == pytest.approx(245e-6, rel=0.06)
