import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

_TUNING_PREFIXES = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "ONEDNN_", "ATEN_", "PYTHONDONT")
NO_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}  # as on most desktop processors


def seconds(work, repeats=1):
    """The median, after one call that is not counted if there are several."""
    times_s = []
    for _ in range(repeats + (repeats > 1)):
        started_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - started_s)
    return median(times_s[repeats > 1 :])


def seconds_per_step(job, stage):
    """From the first report of a stage to its last, so that imports and set-up are left out."""
    reports = []
    job(
        lambda name, done, total: (
            reports.append((done, time.perf_counter())) if name.startswith(stage) else None
        )
    )
    return (reports[-1][1] - reports[0][1]) / (reports[-1][0] - reports[0][0])


def as_installed(**variables):
    """This environment without any variable that sets threads, instructions or caching, and with these."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_TUNING_PREFIXES)}
    return kept | variables


def command_seconds(*arguments, **variables):
    """Wall time of the installed command, start-up included."""
    command = [shutil.which("labapp", path=Path(sys.executable).parent), *map(str, arguments)]
    command += ["--overwrite"] * ("-o" in arguments)
    started_s = time.perf_counter()
    done = subprocess.run(command, env=as_installed(**variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started_s


@contextmanager
def one_busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()
