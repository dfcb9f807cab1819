import zipfile

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from labapp.formats.objects import open_objects
from labapp_recon.errors import LabError
from tests.app.lab_files import with_palette
from tests.support import smooth_objects

GREYS = smooth_objects(1, 32)[0]
GREY = Image.fromarray(GREYS)
TWELVE_BITS = np.rint(GREYS * (4095 / 255)).astype(np.uint16)


def turned_by_exif(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    GREY.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=100)


SAVERS = {
    "a.png": GREY.save,
    "A.PNG": GREY.convert("RGB").save,
    "palette.png": GREY.convert("P").save,
    "alpha.png": GREY.convert("RGBA").save,
    "deep.png": Image.fromarray(GREYS.astype(np.uint16) * 257).save,
    "deep.tif": Image.fromarray(GREYS.astype(np.uint16) * 257).save,
    "float.TIFF": Image.fromarray(GREYS.astype(np.float32) / 255).save,
    "größe 日本.bmp": GREY.save,
    "turned.jpg": turned_by_exif,
    "turned.png": turned_by_exif,
    "large.png": GREY.resize((320, 320), Image.Resampling.BICUBIC).save,
    "wide.png": Image.fromarray(np.pad(GREYS, ((0, 0), (9, 9)))).save,
    "twelve.png": Image.fromarray(TWELVE_BITS).save,
    "twelve.tif": Image.fromarray(TWELVE_BITS).save,
    "twelve-colour.png": lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([TWELVE_BITS] * 3))),
    "planar.tif": lambda path: tifffile.imwrite(
        path, np.stack([TWELVE_BITS] * 3), photometric="rgb", planarconfig="separate"
    ),
    "negative.tif": lambda path: tifffile.imwrite(
        path, 65535 - GREYS.astype(np.uint16) * 257, photometric="miniswhite"
    ),
    "palette.tif": with_palette(GREYS).save,
    "alpha.tif": GREY.convert("LA").save,
    "cmyk.tif": GREY.convert("CMYK").save,
    "misnamed.jpg": lambda path: GREY.save(path, "PNG"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_images_as_people_save_them(tmp_path, name):
    SAVERS[name](tmp_path / name)
    (found,) = open_objects(tmp_path, (32, 32))
    assert np.abs(found.astype(int) - GREYS).max() <= (4 if name in ("turned.jpg", "large.png") else 0)


def test_folders_and_zips_give_the_same_natural_order_and_skip_litter(tmp_path):
    folder, names = tmp_path / "objects", ["a/img2.png", "a/IMG10.png", "b/1.png"]
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(folder / name)
    (folder / "__MACOSX").mkdir()
    for litter in ("Thumbs.db", "a/._img2.png", "__MACOSX/1.png", "notes.txt"):
        (folder / litter).write_bytes(b"litter")
    with zipfile.ZipFile(tmp_path / "objects.zip", "w") as archive:
        for path in sorted(folder.rglob("*"), reverse=True):
            archive.write(path, path.relative_to(folder))
    for source in (folder, tmp_path / "objects.zip"):
        objects = open_objects(source, (8, 8))
        assert (objects.names, [greys[0, 0] for greys in objects]) == (names, [0, 1, 2])


def test_each_page_is_an_object_and_a_set_has_one_scale(tmp_path):
    greys = np.stack([GREYS // 20, GREYS, GREYS.T, GREYS // 2, GREYS[::-1]])
    deep = np.rint(greys * (4095 / 255)).astype(np.uint16)
    (tmp_path / "folder").mkdir()
    tifffile.imwrite(tmp_path / "folder/a.tif", deep[0])
    tifffile.imwrite(tmp_path / "folder/b.tif", deep[1:3], compression="zlib")
    tifffile.imwrite(tmp_path / "folder/c.tif", deep[3:])
    with zipfile.ZipFile(tmp_path / "pages.zip", "w") as archive:
        for path in (tmp_path / "folder").iterdir():
            archive.write(path, path.name)
    tifffile.imwrite(tmp_path / "pages.tif", deep)
    first, *rest = map(Image.fromarray, greys)
    first.save(tmp_path / "pages.png", save_all=True, append_images=rest)
    np.savez(tmp_path / "pages.npz", images=deep)
    for source in (tmp_path / "folder", *tmp_path.glob("pages.*"), deep, greys / 255):
        objects = open_objects(source, (32, 32))
        assert np.array_equal(objects[::-1], greys[::-1]) and len(set(objects.names)) == 5
        assert np.array_equal(open_objects(source, (32, 32), count=1), greys[:1])


def test_a_bilevel_mask_spans_the_greys(tmp_path):
    Image.fromarray(GREYS > 128).save(tmp_path / "mask.tif")
    assert np.array_equal(open_objects(tmp_path, (32, 32))[0], 255 * (GREYS > 128))


def test_what_is_neither_path_nor_array_is_refused():
    with pytest.raises(LabError, match="as a path"):
        open_objects(3, (8, 8))


def test_builtin_objects_repeat_and_use_the_range():
    first, again, other = (open_objects("builtin", (64, 48), 6, seed) for seed in (0, 0, 1))
    assert all(greys.shape == (64, 48) and np.ptp(greys) > 100 for greys in first)
    assert np.array_equal(first[5], again[5]) and not np.array_equal(first[5], other[5])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.zeros((2, 8, 8))}, "no array called 'images'"),
        ({"images": np.zeros((8, 8))}, "must be .objects, rows, columns."),
        ({"images": np.full((1, 8, 8), 3.14)}, "unclear scale"),
        ({"images": np.array([None])}, "cannot be read"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "o.npz", **arrays)
    with pytest.raises(LabError, match=cause):
        open_objects(tmp_path / "o.npz", (8, 8))


def test_a_giant_image_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (12_000, 12_000)).save(tmp_path / "giant.png")
    with pytest.raises(LabError, match="exceeds limit"):
        open_objects(tmp_path, (8, 8))[0]
