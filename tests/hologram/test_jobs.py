"""Importing, autofocus and refocusing, as a user meets them."""

import json
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tifffile

import labapp
from labapp.jobs.requests.shared import MethodChoice
from labapp.views.review import review
from labapp_recon.hologram.autofocus import autofocus
from tests.hologram import scenes

OPTICS = {"wavelength_m": 500e-9, "pixel_m": 2e-6}
TYPED = ("--wavelength", "500nm", "--pixel", "2um")
CELLS = scenes.domes(np.random.default_rng(0), 96, 8, (3, 7), margin=15)


def frame_of(specimen, distance_um, pixel_um=2.0, beam=1):
    field = scenes.diffracted(
        np.pad(specimen, 160, constant_values=1) * beam, pixel_um / 2, 0.5, distance_um, 1
    )
    light = scenes.coarse(abs(field[160:-160, 160:-160]) ** 2)
    return np.random.default_rng(1).poisson(4000 * light).astype(np.uint16)


@pytest.mark.parametrize("specimen", [np.exp(0.15j * CELLS), 1 - 0.9 * (CELLS > 0)], ids=["weak", "opaque"])
def test_autofocus_gives_the_distance_and_its_curve(specimen):
    focus = labapp.autofocus(frame_of(specimen, -500), **OPTICS)
    assert focus.distance_m == pytest.approx(500e-6, rel=0.03) and focus.confidence > 1
    assert focus.distances_m[np.argmin(focus.costs)] == pytest.approx(500e-6, rel=0.06)


def test_autofocus_refuses_noise_and_a_volume(cli):
    assert np.isnan(autofocus(scenes.particles_in_a_volume(1, 128, 100)).distance_m)
    np.save("noise.npy", np.random.default_rng(0).poisson(50, (64, 64)))
    refused = cli("import", "noise.npy", *TYPED, "--distance", "auto", "-o", "run.h5")
    assert refused.status == 1 and "Give --distance" in refused.err
    shown = cli("autofocus", "noise.npy", *TYPED, "--json")
    assert shown.status == 1 and json.loads(shown.out)["confidence"] < 1


def test_a_point_source_needs_no_arithmetic(tmp_path):
    """The spherical wave is really propagated: 400 um from source to specimen, and as far again."""
    y, x = (np.indices((512, 512)) - 255.5) * 0.5
    radius = np.sqrt(400**2 + x**2 + y**2)
    beam = np.exp(2j * np.pi * radius / 0.5 - (np.maximum(abs(x), abs(y)) / 110) ** 16)
    field = scenes.diffracted(
        np.pad(np.pad(np.exp(1j * CELLS), 160, constant_values=1) * beam, 256), 0.5, 0.5, 400, 2
    )
    frame = 4000 * scenes.coarse(scenes.coarse(abs(field[320:-320, 320:-320]) ** 2))
    run = labapp.import_frames(
        frame, tmp_path / "run.h5", **OPTICS, distance_m="auto", source_distance_m=400e-6
    )
    assert labapp.info(run)["geometry"]["distance_m"] == pytest.approx(400e-6, rel=0.03)
    with labapp.Result(labapp.reconstruct(run, tmp_path / "result.h5")) as result:
        assert result.pitch_m == pytest.approx(1e-6, rel=0.02)
        assert np.corrcoef(result.phase[0].ravel(), scenes.coarse(CELLS).ravel())[0, 1] > 0.95


def test_a_frame_with_no_light_is_named_and_skipped_and_an_unknown_offset_is_told(cli):
    good = frame_of(np.exp(1j * CELLS), 500)
    tifffile.imwrite("frames.tif", np.stack([0 * good, good]))
    assert cli("import", "frames.tif", *TYPED, "--distance", "500um", "-o", "run.h5").status == 0
    done = cli("reconstruct", "run.h5", "-o", "result.h5")
    assert done.status == 0 and "no light" in done.err and "not to scale" in done.err
    with labapp.Result("result.h5") as result:
        assert result.flagged.tolist() == [True, False]


def test_refocusing_predicts_another_plane_and_writes_a_stack(cli):
    specimen = np.exp((1j - 0.4) * CELLS)
    frames = np.stack([frame_of(specimen, distance) for distance in (200, 500)])
    labapp.import_frames(frames, "run.h5", **OPTICS, distance_m=[200e-6, 500e-6])
    early = []
    assert review(
        labapp.import_frames(frames[1], "one.h5", **OPTICS, distance_m=500e-6),
        0,
        [MethodChoice()],
        early.append,
    ).finished
    assert not early[0].finished and early[0].compared[0].panels

    labapp.reconstruct("run.h5", "result.h5")
    field = labapp.refocus("result.h5", distance_m=-300e-6)
    assert np.corrcoef(np.abs(field).ravel() ** 2, frame_of(specimen, -300).ravel())[0, 1] > 0.95
    with labapp.Result("result.h5") as result:
        assert np.allclose(labapp.refocus(result.estimate(0), distance_m=[-300e-6], **OPTICS)[0], field)
    for name in ("stack.tif", "stack.npy", "stack.png"):
        assert cli("refocus", "result.h5", "--distance", "-300um,300um", "--steps", 3, "-o", name).status == 0
    assert np.allclose(np.load("stack.npy")[0], field)
    with tifffile.TiffFile("stack.tif") as tiff:
        assert tiff.series[0].axes == "ZCYX" and 'PositionZ="-300' in tiff.ome_metadata
        assert np.allclose(tiff.asarray()[0, 0], np.abs(field))
    at_the_camera = np.abs(labapp.refocus("one.h5", distance_m=500e-6)) ** 2
    assert np.corrcoef(at_the_camera.ravel(), frames[1].ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"distance_m": 0}, "no trace"),
        ({"distance_m": 1e-3, "numerical_aperture": -1}, "numerical aperture"),
        ({"distance_m": -1e-3, "source_distance_m": 1e-3}, "point source"),
    ],
)
def test_impossible_optics_are_refused(options, words):
    with pytest.raises(labapp.LabError, match=words):
        labapp.retrieve(np.ones((32, 32)), **OPTICS, **options)


def test_a_hologram_that_would_not_fit_in_memory_is_refused_with_the_figure(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e8))
    with pytest.raises(labapp.LabError, match=r"needs about 0\.\d GB"):
        labapp.retrieve(np.ones((1024, 1024), np.uint8), **OPTICS, distance_m=1e-3)


@pytest.mark.parametrize("shape", [(8, 8), (9, 200), (33, 17)])
@pytest.mark.parametrize("distance_m", [1e-7, 1e-3, 10.0])
def test_an_empty_or_odd_frame_gives_a_finite_picture_and_a_flag(shape, distance_m):
    for frame in (np.full(shape, 100), np.random.default_rng(0).poisson(100, shape)):
        estimate = labapp.retrieve(frame, **OPTICS, distance_m=distance_m, iterations=3)
        assert np.isfinite(estimate.phase).all() and estimate.misfit > 1
