"""Copies the manual into the package. All else is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class WithManual(build_py):
    def run(self) -> None:
        super().run()
        skipped = shutil.ignore_patterns("*.py", "__pycache__")
        shutil.copytree("docs", Path(self.build_lib, "labapp", "docs"), ignore=skipped, dirs_exist_ok=True)


setup(cmdclass={"build_py": WithManual})
