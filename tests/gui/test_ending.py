"""However the window ends, the bench is safe before any device is closed."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import labapp


@pytest.mark.parametrize("job", ["check", "calibrate", "live", "acquire", "train", "review"])
def test_sigterm_in_each_tab_s_job(job, small, tmp_path):
    dataset = tmp_path / "reviewed.h5"
    dataset.write_bytes(small.run.read_bytes())
    ended = subprocess.run(
        [sys.executable, "-m", "tests.gui.terminated_window", job, tmp_path, small.bench, dataset],
        capture_output=True,
        text=True,
        timeout=300,
        cwd=Path(__file__).parents[2],
    )
    assert ended.returncode == 128 + signal.SIGTERM, ended.stderr
    assert "Traceback" not in ended.stderr and "NOT SAFE" not in ended.stderr
    at_signal, *at_closing = ended.stdout.splitlines()
    assert job == "check" or at_signal == "signal True True"
    assert at_closing == ["closing False False"] * 5
    if job == "acquire":
        [run] = tmp_path.glob("simulated*.h5")
        assert labapp.info(run)["frames"] and not labapp.verify(run).damaged
