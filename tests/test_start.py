"""start.py's choices, with nothing installed."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import start


def test_a_long_folder_gets_an_environment_elsewhere_on_windows():
    short = Path("lab/labapp")
    first, second = (Path("x" * 70, name) for name in "ab")
    assert start.environment_for(short, on_windows=True) == short / ".venv"
    assert start.environment_for(first, on_windows=False) == first / ".venv"
    environments = {start.environment_for(root, on_windows=True) for root in (first, second)}
    assert len(environments) == 2 and {path.parent for path in environments} == {Path.home() / ".labapp"}
    assert start.LONGEST_ENVIRONMENT_PATH + len("/Lib/site-packages/") + 167 < 260


@pytest.mark.parametrize(
    ("python", "refused"),
    [
        (("win32", False), "win32"),
        (("linux-x86_64", True), "free-threaded"),
    ],
)
def test_a_python_without_wheels_is_refused(python, refused):
    assert refused in start.objection_to_python(*python)
    assert not start.objection_to_python("win-amd64", False)


def test_another_python_hands_over_to_the_one_that_is_needed(monkeypatch):
    assert start.suitable_python() == [sys.executable]
    monkeypatch.setattr(start, "PYTHON_VERSION", "3.99")
    with pytest.raises(SystemExit, match=r"need Python 3\.99"):
        start.suitable_python()
    monkeypatch.setattr(start, "succeeds", lambda command: True)
    monkeypatch.setattr(start.shutil, "which", lambda name: name)
    assert start.suitable_python() in (["python3.99"], ["py", "-3.99"])


@pytest.fixture
def computer(tmp_path, monkeypatch):
    computer = SimpleNamespace(card="581.15, 8.6\n", online=True, has_cuda=False, installs=[])

    def run(command, **options):
        if command[0] == "nvidia-smi":
            if computer.card is None:
                raise FileNotFoundError
            return SimpleNamespace(stdout=computer.card)
        if "pip" in command:
            computer.installs.append(command)
            computer.has_cuda = computer.online
        return SimpleNamespace(returncode=int(not computer.has_cuda))

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(start, "ENVIRONMENT", tmp_path)
    return computer


@pytest.mark.parametrize(
    ("card", "builds"),
    [("581.15, 8.6\n", ["cu130"]), ("581.15, 6.1\n", ["cu126"]), ("560.35.03, 8.6\n", ["cu126"]), (None, [])],
)
def test_a_card_gets_its_build_of_torch(computer, capsys, card, builds):
    computer.card = card
    for may_install in (True, False):
        start.use_graphics_card(may_install)
    assert [command[-3].partition("+")[2] for command in computer.installs] == builds
    assert capsys.readouterr().err == ""


def test_the_command_is_printed_until_it_has_been_run(computer, capsys):
    computer.online = False
    for may_install in (True, False):
        start.use_graphics_card(may_install)
        assert start.typed(computer.installs[0]) in capsys.readouterr().err
    computer.has_cuda = True
    start.use_graphics_card(may_install=False)
    assert capsys.readouterr().err == "" and len(computer.installs) == 1
