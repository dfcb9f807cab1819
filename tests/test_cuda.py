import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(
    not torch.cuda.is_available() and (sys.platform != "linux" or torch.backends.cuda.is_built()),
    reason="There is no GPU, and its stand-in needs torch's CPU build for Linux",
)
def test_every_cuda_path():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/cuda_jobs.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
