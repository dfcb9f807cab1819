"""Benches that nothing was developed on. Each is calibrated once, and each of its runs recorded once.

They are kept in the folder that LABAPP_BENCHMARK_FOLDER names, if it is set, to be scored again.
"""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import labapp
from labapp.bench_file import parse_bench, preset_text
from labapp_drivers.simulated.scene import Scene

SEEDS = range(101, 111)  # development used seeds below 10


@dataclass(frozen=True)
class SeededBench:
    """`kind` is a preset, or `scan` for the realistic aperture scan."""

    root: Path
    kind: str
    seed: int

    @property
    def text(self):
        if self.kind == "scan":
            return preset_text("aperture-scan", self.seed).replace('"misaligned"', '"realistic"')
        return preset_text(self.kind, self.seed)

    @property
    def config(self):
        return parse_bench(self.text)

    @property
    def folder(self):
        folder = self.root / f"{self.kind}-{self.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def calibration(self):
        return self._made("cal.json", lambda path: labapp.calibrate(path, bench=self.config, seed=self.seed))

    def run(self, name, **options):
        """With another seed, so that it meets another stretch of the laser's drift."""
        request = {"bench": self.config, "calibration": self.calibration, "seed": self.seed + 1000}
        return self._made(name, lambda path: labapp.acquire(path, **request | options))

    def cost(self, name):
        """`cpu_s` and `instruments_s` of making this file."""
        return json.loads((self.folder / f"{name}.cost").read_text())

    def _made(self, name, make):
        path = self.folder / name
        if not (cost := self.folder / f"{name}.cost").exists():
            for unfinished in self.folder.glob(f"{path.stem}[.-]*"):
                unfinished.unlink()
            start_s = time.process_time()
            with mock.patch.object(Scene, "__init__", autospec=True, side_effect=Scene.__init__) as built:
                make(path)
            clock = built.call_args.args[0].clock
            cost.write_text(
                json.dumps({"cpu_s": time.process_time() - start_s, "instruments_s": clock.now()})
            )
        return path
