"""Stored values that are not the counts, and what files state of their camera."""

import json
import struct

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from labapp_recon.errors import LabError
from tests.app.lab_files import FRAMES, read_all, save_animated, save_sif, save_spe, stated, with_palette
from tests.support import smooth_objects

GREYS = smooth_objects(1, 32)[0][:24]
GREY = Image.fromarray(GREYS)
FALSE_COLOURS = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16) * 257

SAVERS = {
    "grey.bmp": GREY.save,
    "colour.bmp": GREY.convert("RGB").save,
    "palette.bmp": with_palette(GREYS).save,
    "palette.png": with_palette(GREYS).save,
    "palette.tif": with_palette(GREYS).save,
    "alpha.png": GREY.convert("LA").save,
    "alpha.tif": GREY.convert("RGBA").save,
    "negative.tif": lambda path: tifffile.imwrite(path, 255 - GREYS, photometric="miniswhite"),
    "imagej.tif": lambda path: tifffile.imwrite(path, GREYS, imagej=True, colormap=FALSE_COLOURS),
    "poster.png": lambda path: save_animated(path, [255 - GREYS, GREYS], default_image=True),
    "grey.jpg": lambda path: GREY.save(path, quality=100),
    "colour.jpg": lambda path: GREY.convert("RGB").save(path, quality=100),
}


@pytest.mark.parametrize("name", SAVERS)
def test_eight_bit_pictures_give_their_greys(tmp_path, name):
    SAVERS[name](tmp_path / name)
    (found,) = read_all(tmp_path / name)
    assert np.abs(found.astype(int) - GREYS).max() <= (2 if name.endswith("jpg") else 0)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_picture_comes_as_a_viewer_shows_it(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    GREY.save(tmp_path / "shown.png", exif=exif)
    GREY.save(tmp_path / f"turned.{suffix}", exif=exif, **({"quality": 100} if suffix == "jpg" else {}))
    with Image.open(tmp_path / "shown.png") as stored:
        shown = np.asarray(ImageOps.exif_transpose(stored), int)
    assert np.abs(read_all(tmp_path / f"turned.{suffix}")[0] - shown).max() <= 2


def chunk(name, content):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(name, content)
    return {"pnginfo": chunks}


def srgb(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def srgb_exif():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 1}
    return {"exif": exif}


SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("encode", "options", "selection"),
    [
        (lambda light: light ** (1 / 2.2), chunk(b"gAMA", struct.pack(">I", 45455)), {}),
        (srgb, chunk(b"sRGB", b"\0"), {}),
        (srgb, {"icc_profile": SRGB_PROFILE}, {}),
        (srgb, srgb_exif(), {}),
        (lambda light: light ** (1 / 1.8), {}, {"gamma": 1.8}),
        (lambda light: light, chunk(b"sRGB", b"\0"), {"gamma": 1}),
    ],
)
def test_frames_come_linear_in_light(tmp_path, dtype, encode, options, selection):
    light = np.linspace(0, 1, 400).reshape(20, 20)
    stored = np.rint(np.iinfo(dtype).max * encode(light)).astype(dtype)
    Image.fromarray(stored).save(tmp_path / "a.png", **options)
    (found,) = read_all(tmp_path / "a.png", **selection)
    assert found / found.max() == pytest.approx(light, abs=5e-3 if dtype == np.uint8 else 1e-4)


def save_micro_manager(path, properties, frame=FRAMES[0], **tags):
    tags |= {"Camera": "Cam", "Other-EMGain": "7"} | {
        f"Cam-{name}": value for name, value in properties.items()
    }
    tifffile.imwrite(path, frame, extratags=[(51123, "s", 0, json.dumps(tags), True)])


@pytest.mark.parametrize(
    ("properties", "em_gain"),
    [
        ({"Gain": "300", "EMSwitch": "On", "Output_Amplifier": "Electron Multiplying"}, 300),
        ({"Gain": "300", "EMSwitch": "On", "Output_Amplifier": "Standard EMCCD gain register"}, 300),
        ({"Gain": "300", "EMSwitch": "Off", "Output_Amplifier": "Electron Multiplying"}, 1),
        ({"Gain": "300", "EMSwitch": "On", "Output_Amplifier": "Conventional"}, 1),
        ({"Gain": "0", "EMSwitch": "On"}, 1),
        ({"Gain": "4", "Easy EM Gain": "200", "ReadoutMode": "EM Port"}, 200),
        ({"Gain": "4", "EMGain": "200", "ReadoutMode": "Normal"}, 1),
        ({"Gain": "3", "MultiplierGain": "50", "Port": "Multiplication Gain"}, 50),
        ({"Gain": "3", "MultiplierGain": "50", "Port": "Normal"}, 1),
        ({"Gain": "3", "EMGain": "54", "ReadoutMode": "10 MHz"}, 54),
        ({"Gain": "3"}, None),
    ],
)
def test_micro_managers_em_gain_is_that_of_the_register_in_use(tmp_path, properties, em_gain):
    save_micro_manager(tmp_path / "a.tif", properties)
    assert stated(tmp_path / "a.tif", "em_gain") == (em_gain,)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (500 + FRAMES[0] // 20, (500, 4095)),
        (FRAMES[0] // 200, (None, 4095)),  # the dark was subtracted
        (16 * (500 + FRAMES[0] // 20), (None, None)),  # shifted to the top of 16 bits
    ],
)
def test_offset_and_saturation_are_believed_unless_the_frame_contradicts_them(tmp_path, frame, expected):
    save_micro_manager(tmp_path / "a.tif", {"Offset": "500"}, frame, BitDepth=12)
    assert stated(tmp_path / "a.tif", "offset_counts", "saturation_counts") == expected


def test_a_folder_states_only_what_all_its_files_state(tmp_path):
    for number, exposure_ms in enumerate((10, 80)):
        save_micro_manager(tmp_path / f"{number}.tif", {"EMGain": "5"}, **{"Exposure-ms": exposure_ms})
    assert stated(tmp_path, "exposure_s", "em_gain") == (None, 5)
    save_micro_manager(tmp_path / "2.tif", {"EMGain": "50"})
    with pytest.raises(LabError, match=r"2\.tif .* at EM gain 50"):
        read_all(tmp_path)


def save_fits(**keywords):
    return lambda path: fits.writeto(path, FRAMES, fits.Header(keywords))


def save_dng(path):
    levels = [
        (50714, "2I", 1, (512, 2), True),
        (50717, "I", 1, 61000, True),
        (50706, "B", 4, b"\1\4\0\0", True),
    ]
    with tifffile.TiffWriter(path) as file:
        file.write(np.zeros((8, 8, 3), np.uint8), subfiletype=1, subifds=1, metadata=None)
        file.write(FRAMES[0], photometric="cfa", extratags=levels, metadata=None)


@pytest.mark.parametrize(
    ("save", "expected"),
    [
        (save_fits(EXPTIME=0.25, GAIN=2.3, PEDESTAL=-100, SATURATE=61000), (0.25, None, 100, 61000)),
        (save_fits(EXPOSURE=0.25, GAIN=200, OUTPTAMP="Electron Multiplying"), (0.25, 200, None, None)),
        (save_fits(GAIN=200, OUTPTAMP="Conventional"), (None, 1, None, None)),
        (save_sif, (0.25, None, None, None)),
        (save_spe, (0.25, None, None, None)),
        (lambda path: save_spe(path, light_field=True), (0.25, 50, None, 65535)),
        (lambda path: save_spe(path, light_field=True, port="LowNoise"), (0.25, 1, None, 65535)),
        (save_dng, (None, None, 256, 61000)),
        (lambda path: tifffile.imwrite(path, FRAMES), (None, None, None, None)),
    ],
)
def test_what_cameras_files_state(tmp_path, save, expected):
    save(tmp_path / "a")
    assert stated(tmp_path / "a", "exposure_s", "em_gain", "offset_counts", "saturation_counts") == expected
    assert np.array_equal(read_all(tmp_path / "a")[0], FRAMES[0])


@pytest.mark.parametrize("light_field", [False, True])
def test_several_regions_are_not_taken_for_one_frame(tmp_path, light_field):
    save_spe(tmp_path / "a.spe", light_field, regions=2)
    with pytest.raises(LabError, match="2 regions"):
        read_all(tmp_path / "a.spe")
