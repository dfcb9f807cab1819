import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from scipy import ndimage
from scipy.io import loadmat, savemat

import labapp
from labapp.formats.led_table import read_led_table
from labapp.views.review import review
from tests.ptychography.led_stacks import (
    HEIGHT_M,
    NA,
    PIXEL_M,
    WAVELENGTH_M,
    field_error,
    led_offsets_m,
    sines_of,
    specimen,
    stack_of,
)

OFFSETS_M, TRUTH = led_offsets_m(5), specimen((64, 64), grain_px=3)
AMPLITUDES = stack_of(TRUTH, (32, 32), sines_of(OFFSETS_M))
OPTICS = ["--wavelength", "530nm", "--pixel", "1.3um", "--na", NA]
GRID = ["--led-grid", "5x5", "--led-pitch", "4mm", "--led-height", "80mm"]


def write_ptylab(path, frames=AMPLITUDES**2, **changes):
    fields = {"ptychogram": frames, "encoder": OFFSETS_M, "wavelength": [WAVELENGTH_M], "dxd": 4 * PIXEL_M}
    with h5py.File(path, "w") as file:
        fields |= {"zled": HEIGHT_M, "magnification": 4, "NA": NA} | changes
        file.update({name: value for name, value in fields.items() if value is not None})


def error_after(cli, *importing):
    for command in (("import", *importing, "-o", "run.h5"), ("reconstruct", "run.h5", "-o", "result.h5")):
        ran = cli(*command, "--overwrite")
        assert ran.status == 0, ran.err
    with labapp.Result("result.h5") as result:
        assert result.pitch_m == pytest.approx(PIXEL_M / 2)
        return field_error(result.amplitude[0] * np.exp(1j * result.phase[0]), TRUTH)


def test_a_ptylab_file_goes_in_and_out_unchanged(cli):
    write_ptylab("theirs.hdf5")
    assert error_after(cli, "theirs.hdf5") < 0.01
    assert cli("export", "run.h5", "-o", "ours.hdf5").status == 0
    with h5py.File("theirs.hdf5") as theirs, h5py.File("ours.hdf5") as ours:
        for name in theirs:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-6, atol=1e-12)


def test_ptylabs_orientation_is_applied(cli):
    write_ptylab("turned.hdf5", (AMPLITUDES**2)[:, :, ::-1].swapaxes(1, 2), orientation=5)
    assert error_after(cli, "turned.hdf5") < 0.01


def test_matlab_amplitudes_with_a_table(cli):
    savemat("stack.mat", {"low": np.moveaxis(AMPLITUDES, 0, -1), "z": 1e-5})
    np.savetxt("leds.csv", sines_of(OFFSETS_M)[:, ::-1], delimiter=",", header="na_col,na_row", comments="")
    assert (
        "--units intensities or"
        in cli("import", "stack.mat", "--leds", "leds.csv", *OPTICS, "-o", "run.h5").err
    )
    assert error_after(cli, "stack.mat", "--leds", "leds.csv", *OPTICS, "--units", "Amplitudes") < 0.01


def test_tiff_counts_with_a_dark_frame_and_a_grid(cli):
    tifffile.imwrite("stack.tif", np.rint(AMPLITUDES**2 * 50_000 + 400).astype(np.uint16))
    tifffile.imwrite("dark.tif", np.full((32, 32), 400, np.uint16))
    assert error_after(cli, "stack.tif", *GRID, *OPTICS, "--dark", "dark.tif") < 0.01
    for name in ("run", "result"):
        assert cli("verify", f"{name}.h5").status == 0
        for suffix in ("tif", "png", "csv"):
            assert cli("export", f"{name}.h5", "-o", f"{name}.{suffix}").status == 0
    np.testing.assert_array_equal(tifffile.imread("run.tif"), tifffile.imread("stack.tif"))
    assert tifffile.imread("result.tif").shape == (2, 64, 64)
    assert json.loads(cli("info", "result.h5", "--json").out)["residual"] < 0.003


def test_longer_exposures_of_dark_frames_are_divided_out(cli):
    exposures = np.where(np.hypot(*sines_of(OFFSETS_M).T) > NA, 40, 2)
    np.save("stack.npy", AMPLITUDES**2 * exposures[:, None, None])
    table = np.column_stack([OFFSETS_M * 1e3, exposures])
    np.savetxt("leds.txt", table, "%.1f", "\t", header="Y (mm)\tX (mm)\tExposure (ms)", comments="")
    assert (
        error_after(cli, "stack.npy", "--leds", "leds.txt", *GRID[4:], *OPTICS, "--units", "intensities")
        < 0.01
    )


def test_grid_orders():
    def places(order):
        sines = labapp.LedGrid((3, 3), 1e-3, order).leds(1.0).sines
        return [3 * row + column + 4 for row, column in np.rint(sines * 1e3).astype(int).tolist()]

    assert places("raster") == list(range(9))
    assert places("snake") == [0, 1, 2, 5, 4, 3, 6, 7, 8]
    assert places("spiral") == [4, 5, 8, 7, 6, 3, 0, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "x_mm,y_mm\n0,0.5\n4,0.5\n-4,8\n",
        "\ufeffMy board\r\n\r\nY [MM];X [MM]\r\n0,5;0\r\n\r\n0,5;4\r\n8;-4\r\n;\r\n",
        "frame\tLED x (um)\tLED y (um)\n3\t-4000\t8000\n1\t0\t500\n2\t4000\t500\n",
        "x,y\nmm,mm\n0,0.5\n4,0.5\n−4,8\n",
        "x,y\n0 mm,0.5 mm\n4 mm,0.5 mm\n-4 mm,8 mm\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "leds.csv").write_bytes(text.encode())
    expected = sines_of(np.array([(0.5, 0), (0.5, 4), (8, -4)]) / 1e3)
    np.testing.assert_allclose(read_led_table(tmp_path / "leds.csv", HEIGHT_M).sines, expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,0\n0,4\n", "needs the columns"),
        ("x,y\n0,0\n0,4\n", "has no unit"),
        ("x_mm,y_mm\n0,0\n4,\n", "line 3"),
        ("frame,x_mm,y_mm\n0,0,0\n2,4,0\n", "skips or repeats"),
        ("x_mm,y_mm,exposure\n0,0,1\n4,0,0\n", "must be positive"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, text, cause):
    (tmp_path / "leds.csv").write_text(text)
    with pytest.raises(labapp.LabError, match=cause):
        read_led_table(tmp_path / "leds.csv", HEIGHT_M)


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"NA": None}, [], "needs --na"),
        ({"zled": None}, [], "lacks 'zled'"),
        ({"encoder": OFFSETS_M[:9]}, [], "25 frames of 32 x 32, but there are 9 LEDs"),
        ({"encoder": OFFSETS_M + 0.1}, [], "No LED shines"),
        ({"magnification": 1}, [], "too coarse"),
        ({"ptychogram": AMPLITUDES * np.nan}, [], "not numbers"),
        ({}, ["--distance", "3mm"], "--distance does not apply"),
        ({}, ["--units", "volts"], "intensities or amplitudes"),
        ({}, ["--led-grid", "five"], "as in --led-grid 15x15"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(cli, tmp_path, changes, options, cause):
    write_ptylab("theirs.hdf5", **changes)
    ran = cli("import", "theirs.hdf5", *options, "-o", "run.h5")
    assert ran.status == 1 and cause in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["theirs.hdf5"]


def test_a_known_pupil_or_defocus_by_every_door(cli):
    def notes_with(*options):
        ran = cli("reconstruct", "run.h5", "-o", "again.h5", "--overwrite", "--fixed-leds", *options)
        assert ran.status == 0, ran.err
        with labapp.Result("again.h5") as result:
            assert field_error(result.amplitude[0] * np.exp(1j * result.phase[0]), TRUTH) < 0.01
            return " ".join(result.notes(0))

    write_ptylab("theirs.hdf5", stack_of(TRUTH, (32, 32), sines_of(OFFSETS_M), defocus_m=60e-6) ** 2)
    assert error_after(cli, "theirs.hdf5") < 0.01
    squared = np.fft.fftshift(np.fft.fftfreq(100, PIXEL_M)) ** 2
    pupil = np.exp(-1j * np.pi * WAVELENGTH_M * 60e-6 * (squared[:, None] + squared))
    savemat("pupil.mat", {"aberration": pupil, "picture": np.ones((9, 9))})
    np.save("wrong.npy", pupil.conj())
    for known in (("--defocus", "60um"), ("--pupil", "pupil.mat"), ("--pupil", "result.h5")):
        assert not notes_with(*known)
    assert "another pupil" in notes_with("--pupil", "wrong.npy")
    with labapp.Result(labapp.reconstruct("run.h5", "python.h5", pupil=pupil)) as result:
        assert result.process.settings["pupil"] == "array" and not result.flagged[0]
    for options, cause in [
        ({"pupil": np.angle(pupil)}, "complex numbers"),
        ({"pupil": pupil * 0}, "zero there"),
        ({"pupil": pupil, "defocus_m": 1e-5}, "not both"),
        ({"pupil": "run.h5"}, "dataset"),
    ]:
        with pytest.raises(labapp.LabError, match=cause):
            labapp.reconstruct("run.h5", "no.h5", **options)
    pupil_panel, convergence = review(Path("result.h5"), 0).others
    assert np.nanmax(pupil_panel.image) - np.nanmin(pupil_panel.image) == pytest.approx(3.5, abs=0.7)
    assert convergence.abscissa == "sweep" and convergence.image[0, -1] < convergence.image[0, 0]


def test_frames_in_no_order_are_flagged_with_the_cause(cli):
    write_ptylab("theirs.hdf5", np.random.default_rng(0).permutation(AMPLITUDES**2))
    assert cli("import", "theirs.hdf5", "-o", "run.h5").status == 0
    ran = cli("reconstruct", "run.h5", "-o", "result.h5")
    assert "FLAGGED" in ran.out + ran.err and "Check the LED table" in ran.out + ran.err


def measured(folder, frames, table, wavelength_m, pixel_m, units, **options):
    optics = {"wavelength_m": wavelength_m, "pixel_m": pixel_m, "numerical_aperture": 0.1}
    labapp.import_led_stack(folder / frames, "run.h5", leds=folder / table, units=units, **optics, **options)
    return labapp.Result(labapp.reconstruct("run.h5", "result.h5"))


def test_the_blood_smear(cli, test_data):
    files = test_data / "measured" / "fpm-blood", "bloodsmear_green.mat", "bloodsmear_green_leds.csv"
    with measured(*files, 532e-9, 1.845e-6, "amplitudes") as result:
        amplitude, phase_rad = result.amplitude[0], result.phase[0]
        assert result.residual[0] <= 0.008 and not result.flagged[0]
        assert result.process.settings["led_axes"] == "as-given"
    assert amplitude.shape == (512, 512)
    cells = (amplitude > np.quantile(amplitude, 0.15)) & (amplitude < np.quantile(amplitude, 0.5))
    gaps = amplitude > np.quantile(amplitude, 0.85)
    assert phase_rad[cells].mean() > phase_rad[gaps].mean() + 0.15  # cells delay the light


def test_the_aberrated_smears_pupil(cli, test_data):
    folder = test_data / "measured" / "fpm-blood"
    files = folder, "blood_aberration.mat", "blood_aberration_leds.csv"
    with measured(*files, 630e-9, 1.845e-6, "amplitudes", dataset="imlow_HDR") as result:
        assert result.residual[0] <= 0.018 and not result.flagged[0]
        pupil = result.read("reconstruction/pupil")
    ratios = (pupil * loadmat(folder / "blood_aberration.mat")["aberration"].conj())[pupil != 0]
    errors_rad = np.angle(ratios / ratios.mean())
    plane = np.column_stack([*np.nonzero(pupil), np.ones(len(ratios))])  # a tilt only shifts the image
    assert (errors_rad - plane @ np.linalg.lstsq(plane, errors_rad)[0]).std() < 0.2


def test_the_usaf_target_keeps_its_table(cli, test_data):
    files = test_data / "measured" / "fpm-usaf", "lowSeqData260.mat", "leds.csv"
    with measured(*files, 532e-9, 1.15e-6, "intensities") as result:
        assert result.process.settings["led_axes"] == "as-given" and not result.flagged[0]
        assert abs(result.read("reconstruction/illumination") - result.modality.microscope.sines).max() < 0.01
        numerals = ndimage.gaussian_filter(result.amplitude[0], 2)[120:490:2, 10:80:2]
    # They are large enough for the middle LEDs' frames to show them blurred.
    frames = loadmat(files[0] / files[1])["lowSeq"][60:245, 5:40, :4]
    assert np.corrcoef(numerals.ravel(), np.sqrt(frames).mean(2).ravel())[0, 1] > 0.9
