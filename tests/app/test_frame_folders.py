"""Folders of frames, and series that span files."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from labapp_recon.errors import LabError
from tests.app.lab_files import FRAMES, read_all, save_mm_stack, save_ndtiff, stated

WITH_GAPS = [0, 1, 2, 5, 6, 7, 8, 12, 13, 14, 20]


def save_ome_series(folder, times, per_file, described_in=None):
    """The names run against the time, so only the description gives the order."""
    folder.mkdir(parents=True)
    names = [f"part{99 - number}.ome.tif" for number in range(0, len(FRAMES), per_file)]
    planes = "".join(
        f'<TiffData FirstT="{time}" IFD="{index % per_file}" PlaneCount="1">'
        f'<UUID FileName="{names[index // per_file]}">urn:uuid:{names[index // per_file]}</UUID></TiffData>'
        for index, time in enumerate(times)
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="24" '
        f'SizeY="16" SizeC="1" SizeZ="1" SizeT="{max(times) + 1}">{planes}</Pixels></Image>'
    )

    def description(name):
        body = image if described_in in (None, name) else f'<BinaryOnly MetadataFile="{described_in}"/>'
        return f'<?xml version="1.0"?><OME UUID="urn:uuid:{name}">{body}</OME>'

    for number, name in enumerate(names):
        frames = FRAMES[number * per_file :][:per_file]
        tifffile.imwrite(
            folder / name, frames, description=description(name), metadata=None, photometric="minisblack"
        )
    if described_in not in (None, *names):
        (folder / described_in).write_text(description(described_in))


SERIES = {
    "ome": save_ome_series,
    "ome-master": lambda *layout: save_ome_series(*layout, described_in="part99.ome.tif"),
    "ome-companion": lambda *layout: save_ome_series(*layout, described_in="run.companion.ome"),
    "ndtiff": save_ndtiff,
    "micro-manager": save_mm_stack,
}


def save_named(folder, names, frames=FRAMES):
    for name, frame in zip(names, frames, strict=False):
        Image.fromarray(frame).save(folder / name)


@pytest.mark.parametrize("kind", SERIES)
@pytest.mark.parametrize("times", [list(range(11)), WITH_GAPS])
@pytest.mark.parametrize("per_file", [1, 4, 11])
def test_a_series_is_read_whole_and_in_its_own_order(tmp_path, kind, times, per_file):
    SERIES[kind](tmp_path / "run/Default", times, per_file)
    assert np.array_equal(read_all(tmp_path / "run"), FRAMES)
    if times == WITH_GAPS:
        assert "never recorded" in stated(tmp_path / "run", "notes")[0][0]


@pytest.mark.parametrize("kind", SERIES)
def test_a_stranger_beside_a_series_is_refused(tmp_path, kind):
    SERIES[kind](tmp_path / "run", WITH_GAPS, 4)
    tifffile.imwrite(tmp_path / "run/second_MMStack.ome.tif", FRAMES)
    with pytest.raises(LabError, match=r"more than one series.*second_MMStack"):
        read_all(tmp_path / "run")


@pytest.mark.parametrize(("kind", "lost"), [("ome", "part95.ome.tif"), ("ndtiff", "run_NDTiffStack_1.tif")])
def test_a_lost_file_is_not_taken_for_a_gap(tmp_path, kind, lost):
    SERIES[kind](tmp_path / "run", WITH_GAPS, 4)
    (tmp_path / "run" / lost).unlink()
    with pytest.raises(LabError, match=lost):
        read_all(tmp_path / "run")


@pytest.mark.parametrize(
    "names",
    [
        ["t1.png", "t2.png", "t9.png", "t10.png"],
        ["img-1.tif", "IMG-2.TIFF", "img-10.tif"],
        ["frame.png", "frame (2).png", "frame (10).png"],
        ["z_-20um.tif", "z_-2.5um.tif", "z_0um.tif", "z_7um.tif"],
        ["r1_c1.png", "r1_c2.png", "r2_c1.png"],
        ["run1.png", "run2.png", "run10.png"],
        ["blank.png", "cell.png"],
    ],
)
def test_names_give_the_order_and_sidecars_are_left_alone(tmp_path, names):
    save_named(tmp_path, names)
    for sidecar in ("metadata.txt", "leds.csv", "leds.npy", "._t1.png"):
        (tmp_path / sidecar).write_text("1")
    assert np.array_equal(read_all(tmp_path), FRAMES[: len(names)])


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["cell_1.png", "cell_2.png", "dark.png"], "cell*"),
        (["a1.png", "a2.png", "b1.png", "b2.png"], "A*"),
        (["run1_1.png", "run1_2.png", "run2_1.png", "run2_2.png"], "run1_*"),
        (["t0_channel0.tif", "t1_channel0.tif", "t0_channel1.tif"], "*channel0.tif"),
        (["1.tif", "2.tif", "1.png", "2.png"], "*.tif"),
    ],
)
def test_a_second_series_is_refused_until_one_is_chosen(tmp_path, names, pattern):
    save_named(tmp_path, names)
    with pytest.raises(LabError, match=r"more than one series.*--dataset"):
        read_all(tmp_path)
    assert np.array_equal(read_all(tmp_path, dataset=pattern), FRAMES[:2])


def test_a_file_unlike_the_rest_is_named_before_any_frame_is_read(tmp_path):
    save_named(tmp_path, ["1.png", "2.png", "3.png"], [FRAMES[0], FRAMES[1], FRAMES[2].astype(np.uint8)])
    with pytest.raises(LabError, match=r"3\.png one frame of 16 x 24 in uint8"):
        stated(tmp_path, "count")
