import time
from statistics import median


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
