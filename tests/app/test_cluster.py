import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import labapp
from tests.ptychography.led_stacks import sines_of, specimen, stack_of
from tests.ptychography.test_led_files import OFFSETS_M, write_ptylab

# Dask leaves sockets for the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and two worker processes."""
    if sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"):
        pytest.skip("Dask waits for Windows' coarse clock to repeat a reading, which Wine's never does")
    from distributed import Client

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
        return subprocess.Popen(
            command, stderr=subprocess.DEVNULL, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )

    processes = [
        start("scheduler", "--port", "0"),
        *(start("worker", "--no-nanny", "--nthreads", "1") for _ in "12"),
    ]
    try:
        with Client(scheduler_file=tmp_path / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def phases(small, output, **options):
    with labapp.Result(labapp.reconstruct(small.run, output, method="gerchberg-saxton", **options)) as result:
        return result.phase[:], result.flagged


def test_a_worker_killed_in_mid_run_costs_nothing(small, tmp_path, cluster):
    address, worker = cluster

    def kill_midway(stage, done, total):
        if done == 8:
            worker.kill()

    shared, flagged = phases(
        small, tmp_path / "shared.h5", iterations=10, scheduler=address, progress=kill_midway
    )
    local, flagged_here = phases(small, tmp_path / "local.h5", iterations=10)
    assert worker.poll() is not None and len(shared) == 24
    assert np.allclose(shared, local, atol=1e-3) and np.array_equal(flagged, flagged_here)

    write_ptylab(tmp_path / "leds", stack_of(specimen((128, 192)), (64, 96), sines_of(OFFSETS_M)) ** 2)
    stack, fields = labapp.import_led_stack(tmp_path / "leds", tmp_path / "leds.h5"), []
    for scheduler in (address, None):
        options = {"tile_px": 64, "fixed_leds": True, "iterations": 3, "overwrite": True}
        labapp.reconstruct(stack, tmp_path / "field.h5", scheduler=scheduler, **options)
        with labapp.Result(tmp_path / "field.h5") as result:
            fields.append(result.amplitude[0])
    assert np.allclose(*fields, rtol=1e-3)

    stages, source = set(), labapp.Simulation(small.objects, bench=small.bench)
    labapp.sweep(
        source,
        tmp_path / "sweep",
        ["mse"],
        labapp.Recipe(steps=2),
        scheduler=address,
        progress=lambda stage, *_: stages.add(stage),
    )
    assert stages == {"Reading objects", "Training on the cluster"}
    assert (tmp_path / "sweep/scores.csv").exists()


def test_the_number_of_cores_does_not_change_the_result(small, tmp_path):
    before, found = torch.get_num_threads(), []
    for cores in (1, 3):
        torch.set_num_threads(cores)
        found.append(phases(small, tmp_path / f"{cores}.h5", iterations=5)[0])
        assert torch.get_num_threads() == cores
    torch.set_num_threads(before)
    assert np.array_equal(*found)
