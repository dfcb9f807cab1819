"""Where labapp keeps what must outlive a process: its logs, and notes of the benches that are open."""

import os
from pathlib import Path

import platformdirs


def state_folder() -> Path:
    return Path(os.environ.get("LABAPP_STATE") or platformdirs.user_state_path("labapp"))


def notes_folder() -> Path:
    return state_folder() / "open-benches"
