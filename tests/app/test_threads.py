"""The budget of threads, seen from a program that calls labapp."""

import json
import subprocess
import sys

import pytest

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
