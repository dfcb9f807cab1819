import csv

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import labapp
from tests.support import smooth_objects


def phases(dataset, output, **options):
    with labapp.Result(labapp.reconstruct(dataset, output, **options)) as result:
        return result.phase[:], result.amplitude and result.amplitude[:]


def test_exported_frames_come_back_with_their_gain_their_light_and_their_mark(small, tmp_path):
    labapp.export(small.run, tmp_path / "frames.tif")
    again = labapp.import_frames(tmp_path / "frames.tif", tmp_path / "again.h5", bench=small.bench)
    with labapp.Dataset(small.run) as first, labapp.Dataset(again) as second:
        assert np.array_equal(first.frame(20), second.frame(20))
        assert second.photons == pytest.approx(first.photons, rel=0.1)
        assert second.conditions(20)[0].noise == first.conditions(20)[0].noise
        assert str(second.origin) == str(first.origin) and "SIMULATED" in str(second.origin)


def test_frames_in_photons_reconstruct_like_the_counts_they_came_from(small, tmp_path):
    with labapp.Dataset(small.run) as dataset:
        dark = dataset.stack("references/dark_frames")[0].mean()
        np.save(
            tmp_path / "photons.npy", np.float32([(dataset.frame(index) - dark) / 54 for index in range(2)])
        )
    run = labapp.import_frames(
        tmp_path / "photons.npy", tmp_path / "a.h5", bench=small.bench, units="Photons"
    )
    assert labapp.info(run)["photons_range"] == pytest.approx([10, 10], rel=0.02)
    found, _ = phases(run, tmp_path / "result.h5")
    assert np.corrcoef(found.ravel(), np.load(small.objects)["images"][:2].ravel())[0, 1] > 0.9


def test_an_absorbing_specimen_in_water_with_dark_background_and_region(cli):
    """The frame is made by a plain FFT, on a field twice as wide."""
    rows, columns = np.indices((192, 192)) - 96
    amplitude = 1 - 0.6 * ndimage.gaussian_filter(1.0 * (np.hypot(rows - 6, columns + 9) < 5), 1)
    frequency2 = np.add.outer(*[np.fft.fftfreq(192, 2e-6) ** 2] * 2)
    field = np.fft.ifft2(np.fft.fft2(amplitude) * np.exp(-1j * np.pi * 532e-9 / 1.33 * 4e-4 * frequency2))
    background, dark = 2000 + 20.0 * smooth_objects(1, 192)[0], 300 + 40.0 * (columns % 7)
    for name, image in (("frame", np.abs(field) ** 2 * background), ("background", background), ("dark", 0)):
        tifffile.imwrite(f"{name}.tif", np.uint16(image + dark))
    optics = ["--wavelength", "532nm", "--pixel", "2µm", "--distance", "0.4 mm", "--medium-index", 1.33]
    frames = [
        "frame.tif",
        "--dark",
        "dark.tif",
        "--background",
        "background.tif",
        "--region",
        "48:144, 56:136",
    ]
    assert cli("import", *frames, *optics, "-o", "run.h5").status == 0
    for method in ("gerchberg-saxton", "poisson-tv"):
        _, found = phases("run.h5", f"{method}.h5", method=method, absorbing=True)
        assert np.abs(found[0] - amplitude[48:144, 56:136]).max() < 0.12


def test_a_result_exports_as_stack_table_and_figure(small, tmp_path):
    result = labapp.reconstruct(small.run, tmp_path / "result.h5", method="gerchberg-saxton", iterations=3)
    with (
        labapp.Result(result) as stored,
        tifffile.TiffFile(labapp.export(result, tmp_path / "a.ome.tif")) as tiff,
    ):
        assert np.array_equal(tiff.asarray(), stored.phase[:])
        image = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        assert image["Pixels"]["PhysicalSizeX"] == pytest.approx(36 / 2.3) and "SIMULATED" in image["Name"]
        error = stored.phase[5] / np.pi - stored.objects[5] / 255
    rows = list(csv.DictReader(labapp.export(result, tmp_path / "a.csv").read_text().splitlines()))
    assert (len(rows), rows[5]["data"]) == (24, "SIMULATED")
    assert float(rows[5]["psnr_db"]) == pytest.approx(-10 * np.log10(np.mean(error**2)), abs=1e-3)
    assert labapp.evaluate(result).overall.pcc == pytest.approx(np.mean([float(row["pcc"]) for row in rows]))
    with Image.open(labapp.export(result, tmp_path / "a.png", frame=23)) as figure:
        assert figure.width > 1000
