import contextlib
import json

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

import labapp
from labapp.formats.frames import open_stack
from labapp.formats.stack import Selection
from tests.app.lab_files import FRAMES, read_all, save_animated, save_sif, save_spe


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("stack", data=FRAMES.transpose(0, 2, 1)).attrs["MATLAB_class"] = "uint16"
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file")


def save_folder(path, suffix):
    path.mkdir()
    (path / "Thumbs.db").write_text("")
    for index, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(path / f"frame{index}{suffix}")


def save_npy(path, array=FRAMES):
    with path.open("wb") as stream:
        np.save(stream, array)


def save_page_by_page(path):
    for frame in FRAMES:
        tifffile.imwrite(path, frame, append=True)


def save_with_thumbnail(path):
    tifffile.imwrite(path, np.zeros((8, 8, 3), np.uint8), subfiletype=1, metadata=None)
    tifffile.imwrite(path, FRAMES, append=True, metadata=None)


SAVERS = {
    "plain": lambda path: tifffile.imwrite(path, FRAMES),
    "big-endian": lambda path: tifffile.imwrite(path, FRAMES, byteorder=">"),
    "bigtiff": lambda path: tifffile.imwrite(path, FRAMES, bigtiff=True),
    "lzw": lambda path: tifffile.imwrite(path, FRAMES, compression="lzw"),
    "imagej": lambda path: tifffile.imwrite(
        path, FRAMES, imagej=True, truncate=True, metadata={"axes": "TYX"}
    ),
    "imagej-unnamed": lambda path: tifffile.imwrite(path, FRAMES, imagej=True),
    "ome": lambda path: tifffile.imwrite(path, FRAMES, ome=True, metadata={"axes": "TYX"}),
    "pages": save_page_by_page,
    "npy": save_npy,
    "mat": lambda path: savemat(path, {"stack": FRAMES.transpose(1, 2, 0), "gain": 3}, appendmat=False),
    "mat73": save_mat73,
    "hdf5": lambda path: save_hdf5(path, **{"a/b": FRAMES, "times": np.arange(11)}),
    "tiffs": lambda path: save_folder(path, ".TIF"),
    "animated": save_animated,
    "negative": lambda path: tifffile.imwrite(path, 65535 - FRAMES, photometric="miniswhite"),
    "grey-as-rgb": lambda path: tifffile.imwrite(path, np.stack([FRAMES] * 3, -1), photometric="rgb"),
    "grey-as-planes": lambda path: tifffile.imwrite(
        path, np.stack([FRAMES] * 3, 1), photometric="rgb", planarconfig="separate"
    ),
    "thumbnail": save_with_thumbnail,
    "fits": lambda path: fits.writeto(path, FRAMES),
    "fits-extensions": lambda path: fits.HDUList([fits.PrimaryHDU(), *map(fits.ImageHDU, FRAMES)]).writeto(
        path
    ),
    "fits-compressed": lambda path: fits.CompImageHDU(FRAMES).writeto(path),
    "sif": save_sif,
    "spe2": save_spe,
    "spe3": lambda path: save_spe(path, light_field=True),
    "pngs": lambda path: save_folder(path, ".png"),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_every_format_gives_the_same_frames(tmp_path, kind):
    SAVERS[kind](tmp_path / "frames.dat")
    if kind == "imagej-unnamed":  # tifffile calls that axis channels, and so does ImageJ
        with pytest.raises(labapp.LabError, match="--frame-axis 0"):
            read_all(tmp_path / "frames.dat")
    selection = {"frame_axis": 0} if kind == "imagej-unnamed" else {}
    assert np.array_equal(read_all(tmp_path / "frames.dat", **selection), FRAMES)


def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path):
    square, channels = FRAMES[:, :, :16], np.stack([FRAMES // 2, FRAMES], 1)
    save_npy(tmp_path / "last", square.transpose(1, 2, 0))
    save_hdf5(tmp_path / "two", dark=FRAMES // 9, light=FRAMES)
    tifffile.imwrite(tmp_path / "channels", channels, imagej=True, metadata={"axes": "TCYX"})
    tifffile.imwrite(tmp_path / "colour", FRAMES[:3].transpose(1, 2, 0), photometric="rgb")
    tifffile.imwrite(tmp_path / "planar", FRAMES[:3], photometric="rgb", planarconfig="separate")
    save_npy(tmp_path / "colours", np.stack([FRAMES // 3, FRAMES // 2, FRAMES], -1))
    named = [fits.ImageHDU(FRAMES[0], name="SCI"), fits.ImageHDU(FRAMES[1], name="ERR")]
    fits.HDUList([fits.PrimaryHDU(), *named]).writeto(tmp_path / "named")
    fits.writeto(tmp_path / "rgb", FRAMES[:3], fits.Header({"CTYPE3": "RGB"}))
    for name, option, selection, expected in (
        ("planar", "colours of one picture", {"channel": 1}, FRAMES[1:2]),
        ("planar", "--frame-axis 0", {"frame_axis": 0}, FRAMES[:3]),
        ("colours", "--channel", {"channel": 2}, FRAMES),
        ("named", "--dataset from: SCI", {"dataset": "sci"}, FRAMES[:1]),
        ("rgb", "--channel", {"channel": 2}, FRAMES[2:3]),
        ("last", "--frame-axis", {"frame_axis": 2}, square),
        ("two", "--dataset from: dark", {"dataset": "/light"}, FRAMES),
        ("channels", "--channel", {"channel": 1}, FRAMES),
        ("colour", "--channel", {"channel": 2}, FRAMES[2:3]),
    ):
        with pytest.raises(labapp.LabError, match=option):
            read_all(tmp_path / name)
        assert np.array_equal(read_all(tmp_path / name, **selection), expected)


@pytest.mark.parametrize(
    "kind", ["plain", "lzw", "imagej", "ome", "npy", "mat", "hdf5", "animated", "fits", "sif", "spe2", "spe3"]
)
@given(share=st.floats(0, 0.97))
def test_a_file_cut_short_gives_all_frames_or_an_error(tmp_path, kind, share):
    SAVERS[kind](tmp_path / "whole")
    content = (tmp_path / "whole").read_bytes()
    (tmp_path / "whole").unlink()
    (tmp_path / "cut").write_bytes(content[: int(share * len(content))])
    with contextlib.suppress(labapp.LabError):
        assert np.array_equal(read_all(tmp_path / "cut"), FRAMES)


def test_giant_frames_are_refused_before_they_are_read(tmp_path):
    tifffile.imwrite(tmp_path / "tiff", shape=(8, 10_000), dtype=np.uint8)
    Image.new("1", (14_000, 14_000)).save(tmp_path / "png", "PNG")
    with h5py.File(tmp_path / "hdf5", "w") as file:
        file.create_dataset("frames", (10**6, 10**6), np.uint16, chunks=True)
    for name in ("tiff", "png", "hdf5"):
        with pytest.raises(labapp.LabError, match="sides of 8 to 8192"):
            read_all(tmp_path / name)


@pytest.mark.parametrize("kind", SAVERS)
def test_the_stated_type_is_that_of_the_frames(tmp_path, kind):
    SAVERS[kind](tmp_path / "frames")
    with open_stack(tmp_path / "frames", Selection(channels_are_frames=True)) as stack:
        assert stack.frame(1).dtype.name == stack.dtype.name


def test_real_microscope_tiffs(test_data, cli):
    optics, folder = ["--wavelength", "632.8 nm", "--distance", "1mm"], test_data / "measured/tiff"
    assert cli("import", next(folder.glob("*.ome.tif")), *optics, "-o", "stack.h5").status == 0
    facts = json.loads(cli("info", "stack.h5", "--json").out)
    assert (facts["frames"], facts["exposure_s"], facts["em_gain_setting"]) == (20, [0.003], [100])
    assert facts["geometry"]["camera_pitch_m"] == pytest.approx(5.2304e-6)
    assert cli("import", folder / "P1_T0.tif", *optics, "-o", "one.h5").status == 0
    with labapp.Dataset("one.h5") as dataset:
        assert (len(dataset), dataset.frame(0).mean()) == (1, pytest.approx(8882.5, abs=0.05))
        assert dataset.modality.geometry.camera_pitch_m == pytest.approx(5.2304e-6, rel=1e-4)
