"""The camera's scale and gains from recorded stacks."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from labapp.formats.camera_stacks import STACK_READER
from labapp_calibration.existing import stacks
from labapp_recon.errors import LabError

ELECTRONS_PER_COUNT = 2.5


def camera_from_stacks(folder):
    return stacks.camera_from_stacks(folder, STACK_READER)


def save_tiff(path, frames):
    tifffile.imwrite(path, frames, photometric="minisblack")


def save_numbered(pattern):
    def save(path, frames):
        for number, frame in enumerate(frames):
            file = path.parent / pattern.format(stack=path.stem, number=number)
            file.parent.mkdir(exist_ok=True)
            Image.fromarray(frame).save(file)

    return save


def save_animated(path, frames):
    first, *rest = map(Image.fromarray, frames)
    first.save(path.with_suffix(".png"), save_all=True, append_images=rest)


def record(path, electrons, stages=0, frames=8, seed=0, save=save_tiff):
    """A register of real stages, each of which copies an electron with a chance of 4 %."""
    rng = np.random.default_rng([seed, stages, int(electrons)])
    charge = rng.poisson(electrons, (frames, 48, 48))
    for _ in range(stages):
        charge = charge + rng.binomial(charge, 0.04)
    counts = (charge + rng.normal(0, 12, charge.shape)) / ELECTRONS_PER_COUNT + 200
    save(path, counts.round().clip(0, 16383).astype(np.uint16))


@pytest.fixture
def folder(tmp_path):
    record(tmp_path / "Dark_Gain0.TIF", 0)
    for level in (50, 3000, 20000, 90000):
        record(tmp_path / f"light{level}_Gain0.tif", level)
    return tmp_path


def test_scale_and_gain_come_back_and_saturation_is_left_out(folder):
    record(folder / "dark_gain20.tif", 0)
    record(folder / "light50_Gain20.tif", 50, stages=75)
    camera, notes = camera_from_stacks(folder)
    assert camera.electrons_per_count.value == pytest.approx(ELECTRONS_PER_COUNT, rel=0.03)
    assert camera.read_noise_e == pytest.approx(12, rel=0.04)
    assert camera.gain(20).true_gain.value == pytest.approx(1.04**75, rel=0.02)
    assert camera.gain(20).method == "ratio of means"
    assert notes == ["light90000_Gain0.tif: saturated"]


@pytest.mark.parametrize(
    "save",
    [
        save_animated,
        save_numbered("{stack}_{number:03}.png"),
        save_numbered("{stack} ({number}).tif"),
        save_numbered("{stack}/{number}.png"),
        lambda path, frames: tifffile.imwrite(path, frames, imagej=True),
    ],
)
def test_stacks_give_the_same_camera_however_they_are_saved(tmp_path, save):
    for name, saver in (("tiff", save_tiff), ("other", save)):
        (tmp_path / name).mkdir()
        for stack, electrons, stages in (
            ("dark_gain1", 0, 0),
            ("dark_gain20", 0, 0),
            ("light50_gain1", 50, 0),
            ("light3000_gain1", 3000, 0),
            ("light20000_gain1", 20000, 0),
            ("light50_gain20", 50, 75),
        ):
            record(tmp_path / name / f"{stack}.tif", electrons, stages, frames=12, save=saver)
    assert camera_from_stacks(tmp_path / "other") == camera_from_stacks(tmp_path / "tiff")


def test_single_frames_of_different_levels_are_no_stack(folder):
    for number, electrons in enumerate((500, 5000, 9000)):
        record(folder / f"gain1_level{number}.tif", electrons, frames=1)
    camera, notes = camera_from_stacks(folder)
    assert "gain1_level0.tif: the files numbered like it differ in light" in notes
    assert camera.electrons_per_count.value == pytest.approx(ELECTRONS_PER_COUNT, rel=0.03)


def test_names_that_match_over_light_that_does_not_fall_back_on_the_noise(folder):
    record(folder / "dark_gain20.tif", 0)
    record(folder / "light3000_Gain20.tif", 50, stages=75)
    gain = camera_from_stacks(folder)[0].gain(20)
    assert "photon transfer" in gain.method
    assert gain.true_gain.value == pytest.approx(1.04**75, rel=0.08)


def test_what_is_missing_or_broken_is_named(folder):
    record(folder / "light_100x.tif", 5, stages=20)
    with pytest.raises(LabError, match="no dark frames at gain 100"):
        camera_from_stacks(folder)
    (folder / "dark_100x.tif").write_bytes(b"not a picture")
    with pytest.raises(LabError, match=r"dark_100x\.tif is not a TIFF"):
        camera_from_stacks(folder)
    (folder / "empty").mkdir()
    with pytest.raises(LabError, match="no usable lit stack at gain 1"):
        camera_from_stacks(folder / "empty")


def test_a_real_emccd(test_data):
    camera, _ = camera_from_stacks(test_data / "measured/emccd")
    assert camera.electrons_per_count.value == pytest.approx(3.85, rel=0.05)
    assert [gain.true_gain.value for gain in camera.gains] == pytest.approx(
        [1, 4.8, 23.0, 90.1, 262], rel=0.01
    )
    assert camera.gain(100).excess_noise_squared.value == pytest.approx(1.95, rel=0.03)
    assert [camera.gain(setting).offset_counts for setting in (1, 300)] == pytest.approx([588, 566], abs=0.5)
