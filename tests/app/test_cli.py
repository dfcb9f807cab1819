import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import labapp
from labapp.units import parse_levels, parse_quantity
from tests.support import run_labapp, with_distance_error

MISTAKES = {
    "acquire --objects missing -o new.h5": "missing does not exist",
    "acquire --objects empty -o new.h5": "holds no PNG",
    "acquire --objects broken --bench bench.toml -o new.h5": "a.png cannot be read",
    "acquire --objects junk.h5 -o new.h5": "cannot be read as a zip",
    "acquire --photons -1 -o new.h5": "must be a positive number",
    "acquire --photons nan -o new.h5": "must be a positive number",
    "acquire --photons 0,5 -o new.h5": "Write decimals with a point",
    "acquire --photons 1e9 --bench bench.toml -o new.h5": "out of reach",
    "acquire --count 0 -o new.h5": "count of objects must be 1",
    "acquire --repeats 0 -o new.h5": "at least one frame",
    "acquire --count 1000000 --repeats 9 -o new.h5": "more than the 2,000,000",
    "acquire --validation 80 --test 30 -o new.h5": "at most 100 %",
    "acquire -o run.h5": "already exists",
    "acquire -o nowhere/new.h5": "does not exist",
    "acquire -o empty": "is a folder",
    "acquire --bench bench.toml -o bench.toml --overwrite": "is an input",
    "acquire --objects broken -o broken/a.png --overwrite": "is an input",
    "acquire --resume -o new.h5": "no dataset new.h5",
    "acquire --resume -o junk.h5": "not a file that labapp wrote",
    "reconstruct missing.h5 -o new.h5": "does not exist",
    "reconstruct junk.h5 -o new.h5": "not a file that labapp wrote",
    "reconstruct run.h5 --method magic -o new.h5": "Unknown method",
    "reconstruct run.h5 --method plt-phenn -o new.h5": "poisson-tv will work",
    "reconstruct run.h5 --model junk.h5 -o new.h5": "not a labapp model",
    "reconstruct run.h5 --model missing -o new.h5": "missing",
    "reconstruct run.h5 --method unrolled --iterations 3 -o new.h5": "applies only to",
    "reconstruct run.h5 -o run.h5 --overwrite": "is an input",
    "evaluate run.h5": "Run `labapp reconstruct`",
    "info junk.h5": "not a file that labapp wrote",
    "import junk.h5 -o new.h5": "not a TIFF",
    "import run.h5 -o new.h5": "needs no import",
    "import junk.h5 --wavelength 632.8 -o new.h5": "its unit",
    "import junk.h5 --wavelength 5kg -o new.h5": "not a unit that converts",
    "import junk.h5 --wavelength 632.8nm -o new.h5": "--distance must be given",
    "export run.h5 -o new.xyz": "can be exported as",
    "export run.h5 --frame 99 -o new.png": "no frame 99",
    "train -o new.safetensors": "Name a dataset",
    "train run.h5 --loss relu9_9 -o new.safetensors": "Unknown loss",
    "train run.h5 --steps 0 -o new.safetensors": "name a model to start from",
    "sweep run.h5 --losses mse,relu1_2+x -o new": "Cannot read the weight",
    "sweep run.h5 -o broken": "holds other files",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_gets_one_message_and_changes_nothing(small, cli, tmp_path, command):
    for folder in ("empty", "broken"):
        (tmp_path / folder).mkdir()
    for junk in ("junk.h5", "broken/a.png"):
        (tmp_path / junk).write_text("not what its name says")
    for path in (small.run, small.bench):
        shutil.copy(path, tmp_path)

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before, done = files(), cli(*command.split())
    assert done.status == 1 and done.err.count("Error:") == 1 and MISTAKES[command] in done.err
    assert files() == before


def test_reconstruct_and_evaluate(small, cli):
    done = cli("reconstruct", small.run, "-o", "result.h5")
    assert done.status == 0 and "unrolled model is not valid here" in done.err and not done.out
    scores = json.loads(cli("evaluate", "result.h5", "--json").out)
    assert scores["method"] == "poisson-tv" and "SIMULATED" in scores["data"]
    assert [(level["photons"], level["flagged"]) for level in scores["levels"]] == [(10, 0), (1000, 0)]
    assert 0.9 < scores["levels"][0]["pcc"] < scores["levels"][1]["pcc"]


def test_selftest_passes_and_can_fail(cli, monkeypatch):
    assert json.loads(cli("selftest", "--json").out)["passed"]
    monkeypatch.setattr("labapp_recon.polynomial.Polynomial.__call__", lambda self, raw: raw.mT.contiguous())
    monkeypatch.setattr("labapp.jobs.selftest._SELFTEST_OBJECTS", 1)
    done = cli("selftest")
    assert done.status == 1 and "FAIL plt-phenn PCC" in done.out


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_the_picture_is_saved(cli, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert cli("gui", "--folder", tmp_path).status == 0
    assert sorted(path.suffix for path in tmp_path.glob("simulated-*")) == [".h5", ".png"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("check", "a rotator with `home = true`"),
        ("calibrate", "the SLM, the beam"),
        ("calibrate", "the earlier calibration's side"),
    ],
)
def test_help_tells_what_a_command_does(cli, command, words):
    assert words in " ".join(cli(command, "--help").out.replace("│", " ").split())


def test_help_imports_nothing_heavy():
    script = "import sys, labapp.cli.app; print(*{'torch', 'PyQt6', 'numpy', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize(
    "text", ["8um", "8 µm", "8μm", " 0.008 mm ", "8e-6m", "8000nm", "8 micron", "8UM", "8000 NM"]
)
def test_lengths_as_people_type_them(text):
    assert parse_quantity(text, "m", "--pixel") == pytest.approx(8e-6)


@given(st.text() | st.from_regex(r"[-+\d.,e ]{1,8}[a-zµ]{0,4}", fullmatch=True))
def test_typed_values_give_a_number_or_a_clear_error(text):
    for parse in (lambda: [parse_quantity(text, "m", "--pixel")], lambda: parse_levels(text)):
        try:
            assert all(abs(value) < float("inf") for value in parse())
        except labapp.LabError as error:
            assert str(error).endswith(".")


def test_the_fit_flag_tells_a_wrong_distance_from_the_right_one(small, cli, tmp_path):
    run = labapp.acquire(
        tmp_path / "run.h5", bench=small.bench, objects=small.objects, count=4, photons=1000, seed=0
    )
    assert "FLAGGED" not in cli("reconstruct", run, "-o", "right.h5").err
    assert "4 FLAGGED" in cli("reconstruct", with_distance_error(run, 1.3), "-o", "wrong.h5").err


def test_a_command_that_optimises_ends_quietly(small, tmp_path):
    done = run_labapp("reconstruct", small.run, "--iterations", 1, "-o", tmp_path / "result.h5")
    assert done.returncode == 0 and "leak" not in done.stderr
