"""Sets labapp up in an environment of its own, then runs it. Needs only Python.

python start.py            the window
python start.py test       the tests; further arguments go to pytest
python start.py COMMAND    any `labapp` command, such as selftest
"""

from __future__ import annotations  # so that an old Python gets as far as being refused

import ctypes
import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
IN_PARALLEL = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]

# h5py has no wheels for a later one yet.
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
# Windows allows a path 259 characters, and torch needs 167 of them below Lib\site-packages.
LONGEST_ENVIRONMENT_PATH = 64


def environment_for(root: Path, on_windows: bool) -> Path:
    beside = root / ".venv"
    if not on_windows or len(str(beside)) <= LONGEST_ENVIRONMENT_PATH:
        return beside
    return Path.home() / ".labapp" / hashlib.sha256(os.fsencode(root)).hexdigest()[:8]


ENVIRONMENT = environment_for(ROOT, os.name == "nt")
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


def suitable_python() -> list[str]:
    """The command for the Python that labapp's libraries need, whichever one runs this script."""
    if sysconfig.get_python_version() == PYTHON_VERSION:
        return [sys.executable]
    command = ["py", f"-{PYTHON_VERSION}"] if os.name == "nt" else [f"python{PYTHON_VERSION}"]
    if not (shutil.which(command[0]) and succeeds([*command, "-c", ""])):
        sys.exit(
            f"labapp's libraries need Python {PYTHON_VERSION}. Install it beside this one, and start again."
        )
    return command


def objection_to_python(platform: str, free_threaded: bool) -> str:
    if platform in ("win32", "win-arm64", "linux-i686"):
        found = f"a Python for {platform}"
    elif free_threaded:
        found = "a free-threaded Python"
    else:
        return ""
    return f"labapp's libraries have no wheels for {found}. Use the ordinary 64-bit Python {PYTHON_VERSION}."


def install(testing: bool) -> bool:
    """Returns whether it had to: it does nothing if this very set of requirements is already there."""
    names = "pyproject.toml", "constraints.txt", ".python-version"
    requirements = b"".join((ROOT / name).read_bytes() for name in names)
    digest = hashlib.sha256(requirements + os.fsencode(ROOT)).hexdigest()
    stamps = [ENVIRONMENT / name for name in ("installed-tests", "installed")[: 1 if testing else 2]]
    if any(stamp.exists() and stamp.read_text() == digest for stamp in stamps):
        return False
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", file=sys.stderr)
    wanted = ".[test]" if testing else "."
    made_with = ENVIRONMENT / "pyvenv.cfg"
    outdated = made_with.exists() and f"version = {PYTHON_VERSION}." not in made_with.read_text("utf-8")
    for command in (
        [*suitable_python(), "-m", "venv", *(["--clear"] if outdated else []), str(ENVIRONMENT)],
        [str(PYTHON), "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", wanted],
    ):
        if not succeeds(command):
            sys.exit(f"Setting up failed at: {typed(command)}")
    stamps[-1].write_text(digest)
    return True


def succeeds(command: list[str]) -> bool:
    return subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode == 0


def typed(command: list[str]) -> str:
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)


def cuda_build() -> str | None:
    """The build of torch that suits this computer's NVIDIA card and its driver, if it has one."""
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout
        driver, capability = answer.splitlines()[0].split(",")
        return "cu130" if int(driver.split(".")[0]) >= 580 and float(capability) >= 7.5 else "cu126"
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None


def use_graphics_card(may_install: bool) -> None:
    """The usual wheel of torch for Windows has no CUDA, and that for Linux needs a recent driver."""
    works = ENVIRONMENT / "cuda-works"
    if (works.exists() and not may_install) or not (build := cuda_build()):
        return
    trial = [str(PYTHON), "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    torch = next(
        line for line in (ROOT / "constraints.txt").read_text().split() if line.startswith("torch==")
    )
    index = f"https://download.pytorch.org/whl/{build}"
    command = [str(PYTHON), "-m", "pip", "install", f"{torch}+{build}", "--index-url", index]
    if succeeds(trial) or (may_install and succeeds(command) and succeeds(trial)):
        works.touch()
    else:
        works.unlink(missing_ok=True)
        print(
            f"The NVIDIA card is not used. To use it, update its driver and run:\n\n    {typed(command)}\n",
            file=sys.stderr,
        )


def main(arguments: list[str]) -> int:
    free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    if objection := objection_to_python(sysconfig.get_platform(), free_threaded):
        sys.exit(objection)
    testing = arguments[:1] == ["test"]
    install_system_packages()
    use_graphics_card(may_install=install(testing))
    command = ["pytest", *(arguments[1:] or IN_PARALLEL)] if testing else ["labapp", *arguments]
    with subprocess.Popen([PYTHON, "-m", *command], cwd=ROOT if testing else None) as process:
        signal.signal(
            signal.SIGINT, signal.SIG_IGN
        )  # Ctrl-C reaches labapp, which must get time to end safely
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
