"""Cuts the EM gain that a killed process left on.

While a real camera is connected, a locked note on disk says how to reach it and the shutter, and a second
process waits. If the first dies, the second reopens both. If that fails too, the next start finds the note.
"""

import os
import subprocess
import sys
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from labapp_drivers.guard import Guard, cause_of
from labapp_drivers.imports import import_pymmcore_plus
from labapp_drivers.options import DeviceOptions
from labapp_drivers.registry import Context, find_driver
from labapp_drivers.state import notes_folder

_LOCK_WAIT_S = 30.0
_BY_HAND = "THE EM GAIN MAY STILL BE ON: block the beam, then run `labapp check` or switch the camera off."


class Note(BaseModel):
    format: str = "labapp-open-bench"
    version: int = 1
    opened: datetime
    devices: dict[str, dict[str, Any]]  # the options of the camera, and of a motorised shutter
    cut: datetime | None = None


class Watchdog:
    def __init__(self, devices: Mapping[str, DeviceOptions]) -> None:
        notes_folder().mkdir(parents=True, exist_ok=True)
        self._path = notes_folder() / f"{uuid.uuid4().hex}.json"
        self._lock = _lock_of(self._path)
        self._lock.acquire()
        tables = {name: options.model_dump(mode="json") for name, options in devices.items()}
        self._path.write_text(Note(opened=datetime.now(), devices=tables).model_dump_json(), "utf-8")
        # In a session or console of its own, so that what ends this process does not end it too.
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self._path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # wherever its drivers were found
            start_new_session=True,
            creationflags=flags,
        )

    def dismiss(self, is_safe: bool) -> None:
        """After the devices are closed. If they could not be made safe, the next start tries again."""
        if is_safe:
            self._path.unlink(missing_ok=True)
        self.process.kill()
        self.process.communicate()
        _release(self._lock)


def recover() -> list[str]:
    """Make safe the benches of processes that died. Returns what the operator must be told."""
    messages = []
    for path in sorted(notes_folder().glob("*.json")):
        lock = _lock_of(path)
        with suppress(Timeout, FileNotFoundError):  # its process is alive, or has just ended in order
            lock.acquire(timeout=0)
            try:
                messages.append(_recovered(path.read_bytes()))
                path.unlink()
            finally:
                _release(lock)
    return messages


def _recovered(text: bytes) -> str:
    try:
        note = Note.model_validate_json(text)
    except ValidationError:
        return f"labapp did not end in order while a camera was connected. {_BY_HAND}"
    opening = f"labapp did not end in order after it connected the camera on {note.opened:%Y-%m-%d at %H:%M}."
    if note.cut:
        return f"{opening} Its watchdog cut the EM gain on {note.cut:%Y-%m-%d at %H:%M}."
    if failures := _cut(note):
        causes = " ".join(f"The {name} could not be reopened: {cause}" for name, cause in failures.items())
        return f"{opening} {causes} {_BY_HAND if 'camera' in failures else 'The EM gain is now off.'}"
    return f"{opening} The EM gain may have been on since then, and has now been cut."


def _cut(note: Note) -> dict[str, str]:
    """The shutter first, as it answers at once and a camera may take many seconds. Returns what failed."""
    actions = {
        "shutter": lambda shutter: shutter.set_open(False),
        "camera": lambda camera: camera.set_em_gain(1.0),
    }
    failures = {}
    with ExitStack() as stack:
        for name in filter(note.devices.__contains__, actions):
            try:
                driver = find_driver(name, note.devices[name]["driver"])
                options = driver.options.model_validate(note.devices[name])
                guard = Guard(
                    name, partial(driver.connect, options, Context(name)), options.deadline_s, False
                )
                stack.callback(guard.close)
                guard.call(actions[name])
            except Exception as error:  # vendors' libraries raise whatever they like
                failures[name] = cause_of(error)
    return failures


def _lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)


def _release(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def _stand_watch(path: Path) -> None:
    import_pymmcore_plus()  # now, so as to lose no time later
    sys.stdin.buffer.read()  # the pipe ends with the process that holds it
    with _lock_of(path).acquire(timeout=_LOCK_WAIT_S), suppress(FileNotFoundError):
        note = Note.model_validate_json(path.read_bytes())
        if not _cut(note):
            path.write_text(note.model_copy(update={"cut": datetime.now()}).model_dump_json(), "utf-8")


if __name__ == "__main__":
    _stand_watch(Path(sys.argv[1]))
