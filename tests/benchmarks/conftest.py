import os
from pathlib import Path

import pytest

from labapp_recon.threads import budgeted
from tests.benchmarks.seeds import SEEDS, SeededBench

# As the window and a script's first job load it, so that OpenMP waits as it does for users.
with budgeted():
    import torch  # noqa: F401


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    """The ten benches of a kind."""
    root = Path(os.environ.get("LABAPP_BENCHMARK_FOLDER") or tmp_path_factory.mktemp("seeds"))
    return lambda kind: [SeededBench(root, kind, seed) for seed in SEEDS]
