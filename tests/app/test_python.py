"""labapp from a notebook."""

import inspect
import subprocess
import sys
from importlib.metadata import EntryPoint

import numpy as np
import pytest
import torch
import typer

import labapp
from labapp.cli.app import app
from labapp.plugins import Estimate, Method
from labapp_recon.methods import method_names
from labapp_recon.metrics import pcc
from tests.modalities.cases import cells, hologram_frames

OPTICS = {"wavelength_m": 532e-9, "pixel_m": 1e-6}
FRAME = np.full((16, 16), 100)


def by_autograd(measurement, iterations=60):
    """A user's own solver, which knows only the frames and their forward model."""
    frames = torch.tensor(measurement.frames, dtype=torch.float32)
    phase = torch.full(measurement.shape, 1.5, requires_grad=True)
    optimiser = torch.optim.Adam([phase], 0.1)
    for _ in range(iterations):
        optimiser.zero_grad()
        (measurement.forward(phase) - frames).square().sum().backward()
        optimiser.step()
    return phase


def test_every_command_has_its_function():
    names = {"import": "import_frames", "gui": "open_window"}
    for name in typer.main.get_command(app).commands:
        function = getattr(labapp, names.get(name, name))
        assert function.__doc__ and "progress" in inspect.signature(function).parameters


def test_a_bench_is_written_checked_and_worked_by_an_operator(small, tmp_path):
    assert set(labapp.check(labapp.init(tmp_path / "b.toml", preset="misaligned")).devices) >= {
        "camera",
        "slm",
    }
    assert not labapp.check(labapp.init(tmp_path / "h.toml", preset="hardware"), simulate="all").failures

    class Hand:
        def __init__(self):
            self.asked = set()

        def confirm(self, prompt):
            self.asked.add(prompt.action)

        def read_number(self, prompt):
            raise AssertionError(prompt)

    text = small.bench.read_text().partition("[shutter]")
    (tmp_path / "card.toml").write_text(text[0] + '[shutter]\ndriver = "manual"\n')
    labapp.acquire(tmp_path / "run.h5", bench=tmp_path / "card.toml", count=1, operator=(hand := Hand()))
    assert hand.asked >= {labapp.Action.BLOCK_BEAM, labapp.Action.UNBLOCK_BEAM}


def test_arrays_in_and_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    distances_m = np.array([50e-6, -90e-6])
    frames = hologram_frames(cells(2), distances_m)
    one = labapp.retrieve(torch.tensor(frames[:2]), **OPTICS, distance_m=distances_m)
    assert pcc(one.phase, cells(2)[0]) > 0.95 and one.amplitude.shape == (64, 64) and one.misfit < 1
    both = labapp.retrieve(list(frames), **OPTICS, distance_m=distances_m, method="approximant")
    assert both.phase.shape == (2, 64, 64) and both.misfit.shape == (2,) and not list(tmp_path.iterdir())
    with pytest.raises(labapp.LabError, match="3 frames, which is not one for each of 2 distances"):
        labapp.retrieve(frames[:3], **OPTICS, distance_m=distances_m)


def test_a_users_function_is_stored_and_scored(small, tmp_path):
    run = labapp.acquire(
        tmp_path / "run.h5", bench=small.bench, objects=small.objects, count=2, photons=1000, seed=0
    )
    found = labapp.evaluate(labapp.reconstruct(run, tmp_path / "r.h5", method=by_autograd, iterations=80))
    assert found.method == "by_autograd" and found.overall.pcc > 0.6


def test_a_users_network_gives_an_estimate_and_is_compared(tmp_path):
    class Grey(torch.nn.Module):
        def forward(self, measurement):
            return Estimate(amplitude=torch.full(measurement.shape, 0.5), details={"steps": np.array(3)})

    scan = labapp.ApertureScan(16, 6.0, grid=3)
    cells = labapp.compare(
        tmp_path / "report",
        objects="builtin",
        count=1,
        scan=scan,
        methods=["iera", Grey()],
        fractions=[0.5],
        noises=[],
    )
    assert [cell.method for cell in cells] == ["iera", "Grey"] and cells[0].psnr_db > cells[1].psnr_db
    run = labapp.simulate(tmp_path / "run.h5", scan=scan, count=2)
    with labapp.Result(labapp.reconstruct(run, tmp_path / "r.h5", method=Grey())) as result:
        assert result.stack("reconstruction/steps")[:].tolist() == [3, 3] and result.phase is None


SCANS_ONLY = Method("any name", by_autograd, takes="aperture-scan")


def test_an_announced_method_is_listed_and_run(small, cli, monkeypatch):
    announced = [
        EntryPoint(name, f"{__name__}:{value}", "labapp.methods")
        for name, value in (("mine", "by_autograd"), ("scans", "SCANS_ONLY"), ("broken", "absent"))
    ]
    monkeypatch.setattr("labapp_recon.methods.entry_points", lambda group: announced)
    assert "mine" in method_names("defocus")
    assert "by mine" in cli("reconstruct", small.run, "--method", "Mine", "--iterations", 1, "-o", "r.h5").err
    assert "not a method for defocus" in cli("reconstruct", small.run, "--method", "scans", "-o", "s.h5").err
    assert "does not load" in cli("reconstruct", small.run, "--method", "broken", "-o", "s.h5").err


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        (None, "must return an array"),
        (np.zeros((3, 3)), r"shape \(32, 32\); it gave \(3, 3\)"),
        (np.full((32, 32), np.nan), "not numbers"),
        (Estimate(amplitude=np.ones((32, 32))), "must give the phase"),
    ],
)
def test_what_a_users_function_returns_is_checked(small, tmp_path, outcome, cause):
    with pytest.raises(labapp.LabError, match=cause):
        labapp.reconstruct(small.run, tmp_path / "r.h5", method=lambda measurement: outcome)
    assert not list(tmp_path.iterdir())


def _arguments(small):
    return {
        "acquire": {"output": "a.h5", "bench": small.bench, "count": 1},
        "resume": {"output": small.run},
        "calibrate": {"output": "c.json", "bench": small.bench},
        "check": {"bench": small.bench},
        "init": {"path": "b.toml"},
        "import_frames": {"file": FRAME, "output": "a.h5", **OPTICS, "distance_m": 1e-4},
        "retrieve": {"frames": FRAME, **OPTICS, "distance_m": 1e-4},
        "reconstruct": {"dataset": small.run, "output": "r.h5"},
        "simulate": {"output": "a.h5"},
        "export": {"file": small.run, "output": "a.png"},
        "evaluate": {"result": "r.h5"},
        "info": {"file": small.run},
        "verify": {"file": small.run},
        "selftest": {},
        "train": {"source": small.run, "output": "m"},
        "train_generator": {"output": "g", "objects": "builtin"},
        "sweep": {"source": small.run, "folder": "s"},
        "compare": {"folder": "c", "objects": "builtin"},
    }


@pytest.mark.parametrize("wrong", [object(), {1: 2j}, b"\xff"], ids=["object", "dict", "bytes"])
def test_a_wrong_type_anywhere_is_a_lab_error(small, tmp_path, monkeypatch, wrong):
    monkeypatch.chdir(tmp_path)
    for name, arguments in _arguments(small).items():
        function = getattr(labapp, name)
        for parameter in inspect.signature(function).parameters:
            with pytest.raises(labapp.LabError):
                function(**arguments | {parameter: wrong})
                pytest.fail(f"{name} took {parameter}={wrong!r}")
    for reader in (labapp.Dataset, labapp.Result, labapp.Dataset(small.run).__getitem__):
        with pytest.raises(labapp.LabError):
            reader(wrong)
    assert not list(tmp_path.iterdir())


def test_a_users_own_modules_shadow_nothing(small, tmp_path):
    for name in ("calibration", "drivers", "recon"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user's own was imported')")
    (tmp_path / "script.py").write_text(
        f"import labapp, labapp.plugins\nlabapp.acquire('a.h5', bench={str(small.bench)!r}, count=1)"
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert labapp.info(tmp_path / "a.h5")["frames"] == 1
