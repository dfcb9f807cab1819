import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import labapp
from tests.drivers.small_bench import small_bench_text
from tests.ptychography.scan_bench import scan_bench_text
from tests.support import smooth_objects

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Each worker has one core."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """The tests neither write to this account's log nor act on its notes of open benches."""
    os.environ["LABAPP_STATE"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def test_data():
    if "LABAPP_TEST_DATA" not in os.environ:
        pytest.skip("LABAPP_TEST_DATA does not name the folder of photographs and real measurements")
    return Path(os.environ["LABAPP_TEST_DATA"])


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A 126 x 128 simulated bench, twelve objects for it, and a dataset of them at two levels. Read only."""
    folder = tmp_path_factory.mktemp("small")
    paths = SimpleNamespace(
        bench=folder / "bench.toml", objects=folder / "objects.npz", run=folder / "run.h5"
    )
    paths.bench.write_text(small_bench_text(), "utf-8")
    np.savez(paths.objects, images=smooth_objects(12, 32))
    labapp.acquire(paths.run, bench=paths.bench, objects=paths.objects, photons=[10, 1000], seed=1)
    return paths


@pytest.fixture(scope="session")
def scan_bench(tmp_path_factory):
    """A misaligned, leaking aperture-scan bench and its calibration. Read only."""
    folder = tmp_path_factory.mktemp("scan")
    (folder / "bench.toml").write_text(scan_bench_text(seed=3), "utf-8")
    calibration = labapp.calibrate(folder / "calibration.json", bench=folder / "bench.toml", seed=3)
    return {"bench": folder / "bench.toml", "calibration": calibration}


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `labapp` in this process, in an empty folder."""
    from labapp.cli.app import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["labapp", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=printed.out, err=printed.err)

    monkeypatch.chdir(tmp_path)
    return run
