"""A process that is killed with the EM gain on."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from labapp.bench_file import load_bench, parse_bench
from labapp.benches import open_bench
from labapp_drivers.state import notes_folder
from labapp_drivers.watchdog import Watchdog, recover
from tests.drivers.support import DEMO_CAMERA, bench_text

PROGRAM = """
import sys, time
sys.path.insert(0, sys.argv[1])
from labapp.bench_file import load_bench
from labapp.benches import open_bench

with open_bench(load_bench(sys.argv[1] + "/bench.toml")) as bench:
    bench.unblock_beam()
    print(bench.set_em_gain(300), flush=True)
    time.sleep(600)
"""


@pytest.fixture
def state(tmp_path, monkeypatch):
    """Installs the lasting devices and writes their bench file. Reads their gain and their shutter."""
    record = tmp_path / "lasting-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: lasting\nVersion: 1.0\n")
    entries = (
        f"{role}.lasting = tests.drivers.lasting_devices:{role.upper()}" for role in ("camera", "shutter")
    )
    (record / "entry_points.txt").write_text("\n".join(["[labapp.drivers]", *entries]))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LABAPP_STATE", str(tmp_path / "state"))
    text = bench_text(shutter='driver = "lasting"\nfile = "shutter.txt"', real=["shutter"])
    camera = '[camera]\ndriver = "lasting"\nfile = "gain.txt"\n'
    (tmp_path / "bench.toml").write_text(text.replace("[camera]\nsimulated = true\n", camera), "utf-8")
    return lambda: tuple((tmp_path / name).read_text() for name in ("gain.txt", "shutter.txt"))


@pytest.fixture
def left_on(state, tmp_path):
    """As after a power cut: the watchdog has died too."""
    devices = load_bench(tmp_path / "bench.toml").devices
    Watchdog({name: devices[name] for name in ("camera", "shutter")}).dismiss(is_safe=False)
    (tmp_path / "gain.txt").write_text("300")
    (tmp_path / "shutter.txt").write_text("open")


def test_the_watchdog_cuts_the_gain_and_the_next_start_tells(state, tmp_path):
    command = [sys.executable, "-c", PROGRAM, tmp_path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]
    ) as process:
        try:
            assert process.stdout.readline() == "300\n"
            assert recover() == [] and state() == ("300", "open"), "a bench in use is left alone"
        finally:
            process.kill()
    deadline_s = time.monotonic() + 120
    while state() != ("1", "closed") or not (messages := recover()):
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
    assert "watchdog cut the EM gain" in messages[0] and recover() == []


def test_otherwise_the_next_start_cuts_it_first(state, left_on, cli):
    printed = cli("init", "other.toml").err
    assert state() == ("1", "closed") and printed.startswith("Warning: labapp did not end in order")


def test_a_camera_that_cannot_be_reopened_is_said_to_be_in_danger(state, left_on, tmp_path):
    (tmp_path / "gain.busy").touch()
    [message] = recover()
    assert "it is busy. THE EM GAIN MAY STILL BE ON" in message and state() == ("300", "closed")


def test_a_micro_manager_camera_is_reopened_from_its_note(state):
    text = bench_text().replace(
        "[camera]\nsimulated = true\n", DEMO_CAMERA + "names = { em_gain = 'Gain' }\n"
    )
    Watchdog({"camera": parse_bench(text).devices["camera"]}).dismiss(is_safe=False)
    assert "has now been cut" in recover()[0]


def test_an_orderly_end_leaves_no_note(state, tmp_path):
    with open_bench(load_bench(tmp_path / "bench.toml")):
        assert len(list(notes_folder().glob("*.json"))) == 1
    assert list(notes_folder().iterdir()) == []
