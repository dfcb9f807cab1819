import re
from xml.etree import ElementTree

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

import labapp
from labapp.plugins import Estimate
from labapp.views.figures import save_figure
from labapp.views.page import Page
from labapp.views.panels import Panel


def pdf_width_mm(path):
    return float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", path.read_bytes())[1]) / 72 * 25.4


@pytest.fixture(scope="module")
def result(small, tmp_path_factory):
    def with_error_bars(measurement):
        ramp = np.linspace(0, 1, 32 * 32, dtype=np.float32).reshape(32, 32)
        return Estimate(ramp, phase_errors=ramp / 10, rough=True)

    return labapp.reconstruct(
        small.run, tmp_path_factory.mktemp("result") / "result.h5", method=with_error_bars
    )


def test_a_figure_has_the_stated_width_and_keeps_its_marks_as_text(result, cli, tmp_path):
    for suffix in ("pdf", "svg", "png"):
        assert cli("export", result, "--width", "86mm", "--dpi", 254, "-o", f"figure.{suffix}").status == 0
    assert pdf_width_mm(tmp_path / "figure.pdf") == pytest.approx(86, abs=0.01)
    with Image.open(tmp_path / "figure.png") as picture:
        assert picture.width == 860 and picture.info["dpi"][0] == pytest.approx(254, abs=0.1)
    texts = [each.text for each in ElementTree.parse(tmp_path / "figure.svg").iterfind(".//{*}text")]
    assert texts.count("SIMULATED") == 3 and "FLAGGED" in texts and "phase error, 1 σ (rad)" in texts
    assert "40 to 1000 mm wide" in cli("export", result, "--width", "86m", "-o", "wide.pdf").err
    assert "million pixels" in cli("export", result, "--dpi", 2400, "-o", "fine.png").err


def test_a_figure_shows_the_zoomed_part_at_the_given_contrast_and_titles_as_typed(tmp_path):
    image = np.zeros((40, 40))
    image[:20, 20:] = 1
    panel = Panel("$a^$", image, "rad", (0, 2), 1e-3, spatial=False, window_mm=((0, -20), (20, 0)))
    save_figure(tmp_path / "figure.png", [[panel]], "$b^$", False, Page(50, 100))
    with Image.open(tmp_path / "figure.png") as picture:
        assert np.unique(np.asarray(picture)[45:190, 15:180, 0]).tolist() == [128]


def test_a_film_has_every_frame_with_the_simulated_mark(small, tmp_path):
    labapp.export(small.run, tmp_path / "film.mp4", width_m=0.08, dpi=100, fps=8)
    with av.open(str(tmp_path / "film.mp4")) as film:
        assert film.streams.video[0].average_rate == 8 and "SIMULATED" in film.metadata["title"]
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in film.decode()], int)
    assert len(frames) == 24 and frames.shape[2] == 314
    assert (abs(np.diff(frames, axis=0)).mean((1, 2, 3)) > 1).all()
    assert ((abs(frames[:, :60, :50] - (240, 168, 48)).max(-1) < 40).sum((1, 2)) > 50).all()


def test_ome_tiffs_carry_times_exposures_and_light_levels(small, result, tmp_path):
    with labapp.Dataset(small.run) as dataset:
        times_s = dataset.times_s
        exposures_s = [dataset.conditions(index)[0].exposure_s for index in range(24)]
    for source, channels in ((small.run, 1), (result, 2)):
        with tifffile.TiffFile(labapp.export(source, tmp_path / f"{channels}.tif")) as tiff:
            ome = ElementTree.fromstring(tiff.ome_metadata)
        planes = [each for each in ome.iterfind(".//{*}Plane") if each.get("TheC") == str(channels - 1)]
        assert [float(each.get("DeltaT")) for each in planes] == pytest.approx(times_s, abs=1e-4)
        assert [float(each.get("ExposureTime")) for each in planes] == exposures_s
        levels = ome.find(".//{*}MapAnnotation[@Namespace='labapp/photons_per_pixel']")
        assert [float(each.text) for each in levels.iterfind(".//{*}M")][11:13] == pytest.approx(
            [10, 1000], rel=0.02
        )


def test_imported_frames_are_given_no_times(tmp_path):
    frames = np.random.default_rng(0).poisson(100, (2, 16, 16)).astype(np.uint16)
    run = labapp.import_frames(frames, tmp_path / "run.h5", wavelength_m=5e-7, pixel_m=1e-6, distance_m=1e-4)
    with tifffile.TiffFile(labapp.export(run, tmp_path / "run.tif")) as tiff:
        assert not re.search("DeltaT|TimeIncrement|AcquisitionDate|photons", tiff.ome_metadata)
