"""`labapp init`, `check` and `acquire` on benches that are not wholly simulated."""

import json
import os
import sys
import zipfile

import h5py
import numpy as np
import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from labapp.bench_file import load_bench
from labapp.cli.app import main
from labapp_drivers.clock import SystemClock
from labapp_drivers.simulated.protocol_labsim import Cable
from tests.drivers.small_bench import small_bench_text
from tests.drivers.support import DEMO_CAMERA, ROTATOR, SLIDER, bench_text, bench_with, cable_to
from tests.support import run_labapp


@pytest.fixture
def labapp(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and gives its error, or 0, and its standard output."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["labapp", *command.split()])
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capsys.readouterr()
        assert end.value.code in (0, 1) and "Traceback" not in err
        return err[err.index("Error: ") :] if end.value.code else 0, out

    return run


def test_init_keeps_an_existing_file(labapp, tmp_path):
    assert labapp("init b.toml --preset Misaligned --seed 7")[0] == 0
    assert "already exists" in labapp("init b.toml --preset hardware")[0]
    assert "choose from standard" in labapp("init c.toml --preset real")[0]
    assert load_bench(tmp_path / "b.toml").simulation.seed == 7


@pytest.mark.parametrize(
    "command", ["check", "acquire --objects builtin --count 2 -o run.h5", "acquire --photons 1.1 -o run.h5"]
)
def test_the_hardware_preset_with_no_hardware(labapp, tmp_path, command):
    labapp("init b.toml --preset hardware")
    message, _ = labapp(f"{command} --bench b.toml")
    assert message.startswith("Error: 5 of the bench's devices did not connect")
    for device in (
        "camera (micro-manager)",
        "slm (screen)",
        "filter (ell14)",
        "shutter (ell6)",
        "meter (pm101)",
    ):
        assert f"\n  {device}: " in message
    assert "--simulate camera,slm,filter,shutter,meter" in message
    assert [path.name for path in tmp_path.iterdir()] == ["b.toml"]


def test_the_advice_to_simulate_works_and_is_recorded(labapp, tmp_path):
    (tmp_path / "b.toml").write_text(
        bench_text(meter='driver = "pm101"\nport = "labsim://none"', real=["meter"])
    )
    message, report = labapp("check --bench b.toml")
    assert "--simulate meter " in message and "camera: SIMULATED" in report
    assert "cannot open the port" in labapp("acquire --bench b.toml --count 1 -o run.h5")[0]
    assert labapp("acquire --bench b.toml --count 1 --simulate meter -o run.h5")[0] == 0
    with h5py.File(tmp_path / "run.h5") as file:
        assert json.loads(file["entry/instrument/devices"][()])["meter"]["simulated"] is True


def test_a_dataset_from_the_demo_camera(labapp, tmp_path):
    text = small_bench_text().replace("[camera]\nsimulated = true\n", DEMO_CAMERA)
    (tmp_path / "b.toml").write_text(text.replace("[slm]", "[slm]\nsettle_ms = 0"))
    status, report = labapp("check --bench b.toml --json")
    assert (status, json.loads(report)["ok"]) == (0, True)
    assert labapp("acquire --bench b.toml --objects builtin --count 5 -o run.h5")[0] == 0
    with h5py.File(tmp_path / "run.h5") as file:
        frames, camera = (
            file["entry/data/frames"][:],
            json.loads(file["entry/instrument/devices"][()])["camera"],
        )
        assert file["entry/data/frames_done"][()] == 5
        assert np.isnan(file["entry/data/photons"][:]).all(), "no calibration, so no photon count"
        assert "camera" in file["entry/title"].asstr()[()], "its pictures are no measurement"
    assert (frames.shape, frames.dtype) == ((5, 126, 128), np.uint16)
    assert len({frame.tobytes() for frame in frames}) == 5
    assert frames.mean() == pytest.approx(100 + 50 * 2, rel=0.02), (
        "its offset, and 50 photons per ms for 2 ms"
    )
    assert camera["model"].startswith("DemoCamera") and camera["simulated"]


def test_check_warns_of_a_camera_that_would_spoil_weak_light(labapp, tmp_path):
    camera = DEMO_CAMERA.replace("bit_depth = 14", "bit_depth = 8")
    camera = camera.replace('Mode = "Noise"', "DropPixels = 1")
    (tmp_path / "b.toml").write_text(small_bench_text().replace("[camera]\nsimulated = true\n", camera))
    warnings = " ".join(json.loads(labapp("check --bench b.toml --json")[1])["warnings"])
    assert "noise is clipped" in warnings and "8-bit" in warnings


def test_check_finds_the_ports(labapp, tmp_path, monkeypatch):
    config = bench_with()
    cables = [cable_to(config, "meter")[0], cable_to(config, "filter", "shutter")[0]]
    for cable in cables:
        cable.clock = SystemClock()
    silent = Cable(SystemClock())
    ports = [ListPortInfo(cable.url, skip_link_detection=True) for cable in (*cables, silent)]
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    rotator = f"{ROTATOR}\nport = '{cables[1].url}'"
    (tmp_path / "b.toml").write_text(bench_text([rotator], SLIDER, real=["filter", "shutter", "meter"]))
    message, report = labapp("check --bench b.toml")
    assert all(port.device in report for port in ports) and "filter: ok, Thorlabs ELL14" in report
    assert "check --search" in message and silent._unread == "", "no port is spoken to unasked"
    message, _ = labapp("check --bench b.toml --search")
    assert f'Thorlabs ELL6 00000000 answers: set port = "{cables[1].url}"' in message
    assert f'PM101 SIMULATED answers: set port = "{cables[0].url}"' in message


@pytest.mark.parametrize("name", ["report.txt", "report.zip"])
def test_a_bug_report_holds_all_that_a_maintainer_asks_for(cli, tmp_path, name):
    text = bench_text(meter=f"driver = 'pm101'\nport = '{tmp_path / 'no-port'}'  # Jürgen's", real=["meter"])
    (tmp_path / "bench.toml").write_text(text.replace("[camera]\n", '[camera]\nprofile = "andor"\n'), "utf-8")
    cli("acquire", "--bench", "mistyped.toml", "-o", "run.h5")
    checked = cli("check", "--bench", "bench.toml", "--report", name)
    assert checked.status == 1 and "Compute device: " in checked.out
    if name.endswith(".zip"):
        with zipfile.ZipFile(name) as archive:
            report = "".join(archive.read(part).decode() for part in archive.namelist())
    else:
        report = (tmp_path / name).read_text("utf-8")
    expected = (
        "\npymmcore-plus 0.",
        "# Jürgen's",
        '"CoolerMode": "Fan on at shutdown"',
        "cannot open the port",
        "sent b'0in'",
        "received b'0IN0E",
        "There is no bench file mistyped.toml",
    )
    assert [fact for fact in expected if fact not in report] == []
    assert "exists" in cli("check", "--bench", "bench.toml", "--report", name).err


def test_output_is_utf_8_whatever_the_pipe_s_code_page(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = run_labapp("init", tmp_path / "π e⁻.toml", env=environment, encoding="utf-8")
    assert printed.returncode == 0 and "π e⁻.toml" in printed.stderr
