"""One file that tells a maintainer all about a bench that does not work."""

import json
import platform
import sys
import zipfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from labapp.bench.log_file import log_files
from labapp.bench_file import BenchConfig
from labapp.files import atomic_output

_LOGGED_DAYS = 3
_LONGEST_LOG_CHARACTERS = 1_000_000


def write_bug_report(
    path: Path, config: BenchConfig, findings: Mapping[str, Any], traffic: Sequence[str], overwrite: bool
) -> None:
    """Plain text under headings, or an archive if the name ends in .zip."""
    parts = {
        "versions.txt": _versions(),
        "bench.toml": config.text,
        "check.json": json.dumps(findings, indent=2, ensure_ascii=False),
        "serial.txt": "\n".join(traffic),
        **{
            log.name: log.read_text("utf-8", "replace")[-_LONGEST_LOG_CHARACTERS:]
            for log in log_files()[-_LOGGED_DAYS:]
        },
    }
    with atomic_output(path, overwrite, [config.source]) as scratch:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, text in parts.items():
                    archive.writestr(name, text)
        else:
            scratch.write_text(
                "".join(f"==> {name} <==\n{text}\n\n" for name, text in parts.items()), "utf-8"
            )


def _versions() -> str:
    packages = sorted({f"{package.name} {package.version}" for package in distributions()}, key=str.lower)
    return "\n".join(
        [
            f"Written {datetime.now().astimezone():%Y-%m-%d %H:%M %z}",
            platform.platform(),
            f"Python {sys.version}",
            *packages,
        ]
    )
