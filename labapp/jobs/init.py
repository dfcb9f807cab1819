"""Writes a preset's bench file."""

from pathlib import Path

from labapp.bench_file import preset_text
from labapp.files import atomic_output
from labapp.jobs.requests.bench import Init


def run(request: Init) -> Path:
    text = preset_text(request.preset.lower(), request.seed or 0)
    with atomic_output(Path(request.path), request.overwrite) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return Path(request.path)
