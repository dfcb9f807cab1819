import json
import shutil

import h5py
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labapp
from tests.support import flip_byte


@pytest.mark.parametrize(
    ("name", "index", "damaged"),
    [
        ("data/frames", 5, {5: ["frame"]}),
        ("data/objects", 7, {7: ["object"]}),
        ("data/photons", 3, {3: ["references"]}),
        ("data/camera_state", 0, {0: ["references"]}),
        ("references/offset_counts", 1, {index: ["references"] for index in range(12, 24)}),
    ],
)
def test_damage_is_named_and_never_scored(small, cli, tmp_path, name, index, damaged):
    run = shutil.copy(small.run, tmp_path / "run.h5")
    flip_byte(run, f"entry/{name}", index)
    assert labapp.verify(run).damaged == damaged
    done = cli("verify", run)
    assert done.status == 1 and f"frame {min(damaged)}: damaged" in done.out
    done = cli("reconstruct", run, "--method", "approximant", "-o", "result.h5")
    assert "damaged" in done.err
    assert labapp.evaluate("result.h5").left_out == tuple(damaged)


def test_a_damaged_result_is_not_scored(small, cli, tmp_path):
    result = labapp.reconstruct(small.run, tmp_path / "result.h5", method="approximant")
    assert json.loads(cli("verify", result, "--json").out) == {
        "frames": 24,
        "frames_planned": 24,
        "damaged": {},
    }
    flip_byte(result, "entry/reconstruction/phase", 2)
    assert labapp.verify(result).damaged == {2: ["phase"]}
    assert "damaged" in cli("evaluate", result).err


def test_a_changed_geometry_is_noticed(small, tmp_path):
    (tmp_path / "run.h5").write_bytes(
        small.run.read_bytes().replace(b'"distance_m":0.00625', b'"distance_m":0.00725')
    )
    with pytest.raises(labapp.LabError, match="geometry does not match its checksum"):
        labapp.info(tmp_path / "run.h5")


def test_a_newer_format_is_refused_by_name(small, tmp_path):
    with h5py.File(shutil.copy(small.run, tmp_path / "run.h5"), "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(labapp.LabError, match="dataset format 3; this labapp reads 1 to 2"):
        labapp.info(tmp_path / "run.h5")


@given(st.floats(0, 0.999))
def test_a_file_cut_short_is_a_clear_error(small, tmp_path, share):
    content = small.run.read_bytes()
    (tmp_path / "cut.h5").write_bytes(content[: int(share * len(content))])
    with pytest.raises(labapp.LabError, match=r"cut\.h5"):
        labapp.verify(tmp_path / "cut.h5")
