import zipfile

import numpy as np
import pytest
from PIL import Image

from labapp.formats.objects import open_objects
from labapp_recon.errors import LabError
from tests.support import smooth_objects

GREYS = smooth_objects(1, 32)[0]
GREY = Image.fromarray(GREYS)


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
