"""Sets labapp up in `.venv` beside this file, then runs it. Needs only Python.

python start.py            the window
python start.py test       the tests; further arguments go to pytest
python start.py COMMAND    any `labapp` command, such as selftest
"""

import ctypes
import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Debian's and Ubuntu's packages, by the library that each provides.
LIBRARIES = {
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libfontconfig.so.1": "libfontconfig1",
    "libfreetype.so.6": "libfreetype6",
    "libdbus-1.so.3": "libdbus-1-3",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libX11.so.6": "libx11-6",
}
DISPLAY_LIBRARIES = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    **{
        f"libxcb-{name}.so.{version}": f"libxcb-{name}{version}"
        for version, names in {
            0: ("cursor", "image", "randr", "render", "render-util", "shape", "shm", "xfixes"),
            1: ("keysyms", "sync", "util", "xkb"),
            4: ("icccm",),
        }.items()
        for name in names
    },
}


def missing_packages() -> list[str]:
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    missing = []
    for library, package in {**LIBRARIES, **(DISPLAY_LIBRARIES if has_display else {})}.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(package)
    return missing


def install_system_packages() -> None:
    if sys.platform != "linux" or not (packages := missing_packages()):
        return
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if shutil.which("apt-get") and (not as_root or shutil.which("sudo")):
        print("Installing Qt's system libraries.", file=sys.stderr)
        for arguments in (["update"], ["install", "-y", "--no-install-recommends", *packages]):
            subprocess.run([*as_root, "apt-get", "-qq", *arguments], stdout=subprocess.DEVNULL, check=False)
    if packages := missing_packages():
        sys.exit(
            "Qt needs system libraries that could not be installed. On Debian or Ubuntu, run:\n\n"
            f"    sudo apt-get update && sudo apt-get install {' '.join(packages)}\n"
        )


def install(testing: bool) -> None:
    """Does nothing if this very set of requirements is already there."""
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(requirements + os.fsencode(ROOT)).hexdigest()
    stamps = [ENVIRONMENT / name for name in ("installed-tests", "installed")[: 1 if testing else 2]]
    if any(stamp.exists() and stamp.read_text() == digest for stamp in stamps):
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", file=sys.stderr)
    wanted = ".[test]" if testing else "."
    for command in (
        [sys.executable, "-m", "venv", str(ENVIRONMENT)],
        [str(PYTHON), "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", wanted],
    ):
        if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
            sys.exit(f"Setting up failed at: {' '.join(command)}")
    stamps[-1].write_text(digest)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("labapp needs Python 3.11 or newer.")
    testing = arguments[:1] == ["test"]
    install_system_packages()
    install(testing)
    command = ["pytest", *arguments[1:]] if testing else ["labapp", *arguments]
    with subprocess.Popen([PYTHON, "-m", *command], cwd=ROOT if testing else None) as process:
        signal.signal(
            signal.SIGINT, signal.SIG_IGN
        )  # Ctrl-C reaches labapp, which must get time to end safely
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
