"""The fit flag must not cry wolf: sharp edges mimic a wrong distance, and `plt-phenn` leaves detail out."""

import numpy as np
import pytest

import labapp
from labapp_recon.patterns import pattern

pytestmark = pytest.mark.benchmark

TEXTS_AND_TARGETS = (1, 3, 6, 8, 11, 13)


def test_text_and_targets_on_the_standard_bench_are_not_flagged(tmp_path):
    objects = np.stack([pattern(index, (256, 256)) for index in TEXTS_AND_TARGETS])
    run = labapp.acquire(tmp_path / "run.h5", objects=objects, photons=(1.1, 100), seed=0)
    flagged = {}
    for method in ("unrolled", "plt-phenn"):
        with labapp.Result(labapp.reconstruct(run, tmp_path / f"{method}.h5", method=method)) as result:
            indices = np.flatnonzero(result.flagged).tolist()
            flagged[method] = [" ".join(result.notes(index)) for index in indices]
            print(f"\n{method}: flagged", result.flagged.astype(int), set(flagged[method]))
    assert not flagged["unrolled"]
    assert all("The bench is sound" in note for note in flagged["plt-phenn"])
