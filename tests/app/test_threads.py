"""The budget of threads, seen from a program that calls labapp."""

import json
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import labapp
from labapp_recon import threads
from tests.benchmarks.timing import as_installed

HOST = """
import json, os, sys
import numpy, threadpoolctl
import labapp

def state():
    pools = threadpoolctl.ThreadpoolController().select(threading_layer="pthreads").info()
    variables = {name: value for name, value in os.environ.items() if "OMP_" in name or "BLAS" in name}
    return {"blas": sorted(pool["num_threads"] for pool in pools), "variables": variables}

def nested(*_):
    labapp.info("run.h5")
    during.append(state())

threadpoolctl.threadpool_limits(3)
before, during = state(), []
labapp.simulate("run.h5", count=1, scan=labapp.ApertureScan(16, 6.0, grid=3))
labapp.reconstruct("run.h5", "result.h5", method="masked-fit", iterations=2, progress=nested)
try:
    labapp.reconstruct("run.h5", "run.h5")
except labapp.LabError:
    print(json.dumps([before, during[-1], state(), "torch" in sys.modules]))
"""


def states_of_host(folder, **variables):
    done = subprocess.run(
        [sys.executable, "-c", HOST], cwd=folder, env=as_installed(**variables), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    before, *others = json.loads(done.stdout)
    if not before["blas"]:
        pytest.skip("This NumPy has no OpenBLAS with threads of its own")
    return before, *others


def test_a_job_gives_blas_one_thread_and_leaves_its_host_as_it_was(tmp_path):
    before, during, after, loaded_torch = states_of_host(tmp_path, OMP_NUM_THREADS="2")
    assert during["blas"] == [1, 1] and during["variables"]["OMP_WAIT_POLICY"] == "PASSIVE"
    assert after["variables"] == before["variables"]
    assert after["blas"] == [2, 3]  # SciPy's, which the job loaded, and NumPy's
    assert not loaded_torch


def test_the_users_variables_stand(tmp_path):
    _, during, _, _ = states_of_host(tmp_path, OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="ACTIVE")
    assert during["blas"] == [1, 3] and during["variables"]["OMP_WAIT_POLICY"] == "ACTIVE"


def test_importing_frames_does_not_load_torch(small, tmp_path):
    script = f"""
import sys, labapp
labapp.import_frames(labapp.export({str(small.run)!r}, "frames.tif"), "run.h5", bench={str(small.bench)!r})
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_a_solver_gives_up_the_cores_that_others_use_and_takes_them_back(monkeypatch):
    busy_cores, seen = [3], []
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    monkeypatch.setattr(threads._other_programs, "busy_cores", lambda: busy_cores[0])

    def method(measurement, progress):
        for busy_cores[0] in (2, 0, 9):
            seen.append(torch.get_num_threads())
            progress("Solving", 0, 0)
        seen.append(torch.get_num_threads())
        return np.zeros(measurement.shape)

    frame = np.random.default_rng(0).poisson(1000, (32, 32))
    with threads.torch_threads(3):
        labapp.retrieve(frame, wavelength_m=5e-7, pixel_m=1e-6, distance_m=1e-5, method=method)
        assert seen == [1, 2, 3, 1] and torch.get_num_threads() == 3


def test_our_own_work_does_not_count_as_another_programs(monkeypatch):
    looks = iter([(10.0, 100.0, 1.0), (10.1, 0, 0), (12.0, 106.1, 5.0)])  # clock, everyone's CPU, ours
    others, found = threads._OtherPrograms(), []
    for now_s, all_s, ours_s in looks:
        clocks = SimpleNamespace(monotonic=partial(float, now_s), process_time=partial(float, ours_s))
        monkeypatch.setattr(threads, "time", clocks)
        monkeypatch.setattr("psutil.cpu_times", partial(SimpleNamespace, user=all_s - 1, system=1))
        found.append(others.busy_cores())
    assert found == [0, 0, 1]
