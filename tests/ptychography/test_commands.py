import csv
import json
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

import labapp

MISTAKES = {
    "simulate --preset birds -o new.h5": "Unknown preset",
    "simulate --fraction 3 -o new.h5": "Write 1 % as 0.01",
    "simulate --fraction nan -o new.h5": "Write 1 % as 0.01",
    "simulate --noise 10 -o new.h5": "Write 1 % as 0.01",
    "simulate --overlap 65 -o new.h5": "such as 0.65",
    "simulate --aperture 100 -o new.h5": "2 to 56 pixels",
    "simulate --grid 1000 -o new.h5": "one stack may hold",
    "simulate --mask run.h5 -o new.h5": "cannot be read",
    "simulate -o run.h5": "already exists",
    "reconstruct run.h5 --method poisson-tv -o new.h5": "not a method for aperture-scan",
    "reconstruct run.h5 --method deep-ptych -o new.h5": "draws 56 x 56 grey images, but these are 16 x 16",
    "reconstruct run.h5 --method iera --published -o new.h5": "applies only to deep-ptych",
    "reconstruct run.h5 --tile 128 -o new.h5": "is not for aperture-scan",
    "reconstruct run.h5 --absorbing -o new.h5": "is not for aperture-scan",
    "reconstruct run.h5 --model run.h5 -o new.h5": "not a labapp generator",
    "evaluate run.h5": "Run `labapp reconstruct`",
    "export run.h5 -o new.hdf5": "discarded samples",
    "train --method vae -o new": "either a ptychographic dataset or --objects",
    "train --method vae --objects builtin --size 256 -o new": "16 to 128 pixels",
    "train --method dcgan --objects builtin --loss mse -o new": "--loss does not apply",
    "train --objects builtin --latents 9 -o new": "--latents does not apply",
    "train run.h5 -o new": "too few objects",
    "compare --objects builtin --fractions 0,01 -o new": "with a decimal point",
    "compare --objects builtin --methods magic -o new": "Unknown method",
}
SMALL = labapp.ApertureScan(16, 6.0, grid=5)


@pytest.mark.parametrize(("command", "cause"), MISTAKES.items())
def test_mistakes_are_named_and_leave_nothing(cli, tmp_path, command, cause):
    labapp.simulate("run.h5", scan=SMALL, count=1, fraction=0.5)
    ran = cli(*shlex.split(command))
    assert ran.status == 1 and cause in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]


def test_a_ptychographic_method_is_refused_for_defocused_frames(cli, small):
    assert "not a method for defocus" in cli("reconstruct", small.run, "--method", "epry", "-o", "new.h5").err


def test_from_digits_to_scores(cli, digits):
    simulate = [
        "simulate",
        "--preset",
        "digits",
        "--objects",
        digits,
        "--count",
        2,
        "--fraction",
        0.01,
        "--seed",
        1,
    ]
    assert cli(*simulate, "-o", "run.h5").status == cli(*simulate, "-o", "again.h5").status == 0
    with h5py.File("run.h5") as file, h5py.File("again.h5") as again:
        frames, mask, objects = (file[f"entry/data/{name}"][()] for name in ("frames", "mask", "objects"))
        np.testing.assert_array_equal(frames, again["entry/data/frames"])
    assert frames.shape == mask.shape == (2, 81, 56, 56) and mask.dtype == bool
    assert not frames[~mask].any() and mask[0].sum() == 2540 and (mask[0] != mask[1]).any()
    assert objects.shape == (2, 56, 56) and objects.max() == 1
    assert cli("reconstruct", "run.h5", "--method", "deep-ptych", "-o", "result.h5").status == 0
    scores = json.loads(cli("evaluate", "result.h5", "--json").out)
    assert scores["overall"]["psnr_db"] > 27 and scores["data"].startswith("SIMULATED")
    facts = json.loads(cli("info", "run.h5", "--json").out)
    assert (facts["kind"], facts["layout"], facts["fraction_kept"]) == (
        "dataset",
        "aperture-scan",
        pytest.approx(0.01, 1e-3),
    )


def test_the_truth_is_never_read(cli):
    labapp.simulate("run.h5", scan=SMALL, count=1)
    labapp.reconstruct("run.h5", "with.h5")
    with h5py.File("run.h5", "r+") as file:
        del file["entry/data/objects"]
    with (
        labapp.Result("with.h5") as one,
        labapp.Result(labapp.reconstruct("run.h5", "without.h5")) as other,
    ):
        np.testing.assert_array_equal(one.amplitude[0], other.amplitude[0])


def test_colours_keep_their_order(cli):
    np.savez("orange.npz", images=np.broadcast_to(np.uint8([255, 102, 0]), (1, 20, 20, 3)))
    simulated = cli(
        "simulate",
        "--preset",
        "faces",
        "--objects",
        "orange.npz",
        "--size",
        16,
        "--fraction",
        0.1,
        "-o",
        "run.h5",
    )
    assert simulated.status == cli("reconstruct", "run.h5", "--method", "iera", "-o", "result.h5").status == 0
    for name in ("run.tif", "run.png", "result.tif", "result.png"):
        assert cli("export", Path(name).with_suffix(".h5"), "-o", name).status == 0
    assert tifffile.imread("result.tif").mean((1, 2)) == pytest.approx([1, 0.4, 0], abs=0.01)
    assert tifffile.imread("run.tif").shape == (81, 3, 16, 16)


def test_a_mask_of_ones_own(cli):
    allowed = np.zeros((25, 1, 1), bool)
    allowed[10:15] = True
    np.save("mask.npy", allowed)
    with labapp.Dataset(labapp.simulate("run.h5", scan=SMALL, count=1, fraction=0.5, mask="mask.npy")) as run:
        mask = run.measurement(0).mask[0]
    assert mask.sum() == mask[10:15].sum() == 5 * 16 * 16 // 2


def test_a_scan_exported_for_ptylab_stays_simulated_and_the_same(cli):
    labapp.simulate("run.h5", scan=labapp.ApertureScan(32, 8.0, overlap=0.625, grid=7), count=1)
    assert (
        cli("export", "run.h5", "-o", "peer.hdf5").status
        == cli("import", "peer.hdf5", "-o", "back.h5").status
        == 0
    )
    facts = labapp.info(labapp.reconstruct("back.h5", "result.h5"))
    assert facts["data"].startswith("SIMULATED") and facts["residual"] < 0.002


def test_a_stopped_reconstruction_goes_on(cli):
    labapp.simulate("run.h5", scan=SMALL, count=3)
    seen = []

    def progress(stage, done, total):
        seen.append(done)
        if seen == [0, 1, 2]:
            raise labapp.CancelledError

    with pytest.raises(labapp.CancelledError):
        labapp.reconstruct("run.h5", "result.h5", progress=progress)
    labapp.reconstruct("run.h5", "result.h5", progress=progress)
    assert seen == [0, 1, 2, 2, 3]
    assert labapp.evaluate("result.h5").overall.pcc > 0.95


def test_an_image_that_the_generator_cannot_draw_is_flagged(cli):
    np.savez("white.npz", images=np.full((1, 56, 56), 200, np.uint8))
    labapp.simulate("run.h5", objects="white.npz", fraction=0.01)
    assert "1 FLAGGED" in cli("reconstruct", "run.h5", "--method", "deep-ptych", "-o", "result.h5").err


def test_damage_is_found(cli):
    labapp.simulate("run.h5", scan=SMALL, count=2)
    with h5py.File("run.h5") as file:
        offset = file["entry/data/frames"].id.get_chunk_info(1).byte_offset
    with Path("run.h5").open("r+b") as file:
        file.seek(offset + 100)
        file.write(b"oops")
    assert list(labapp.verify("run.h5").damaged) == [1]
    assert "damaged" in cli("reconstruct", "run.h5", "-o", "result.h5").err


def test_the_papers_table_and_curves(cli, digits):
    cases = ["--methods", "iera,deep-ptych", "--fractions", "0.01,0.03", "--noises", "0.1"]
    ran = cli("compare", "--objects", digits, "--count", 1, *cases, "-o", "report")
    assert "| Method | 1 % kept | 3 % kept | 10 % noise |" in ran.out
    assert {path.name for path in Path("report").iterdir()} == {
        "table.md",
        "table.csv",
        "curves.png",
        "examples.png",
    }
    with Path("report/table.csv").open() as file:
        iera = [float(row["psnr_db"]) for row in csv.DictReader(file) if row["method"] == "iera"]
    assert iera[1] > iera[0] > iera[2]
    assert "already exists" in cli("compare", "--objects", digits, "--count", 1, *cases, "-o", "report").err
