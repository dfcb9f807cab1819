"""Training examples from a recorded dataset, or from a calibrated bench's simulator."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labapp.files import StrPath, name_of
from labapp.formats.objects import BUILTIN, open_objects
from labapp.jobs.requests.learning import Simulation
from labapp.storage.dataset import Dataset
from labapp.storage.split import Split, split_objects
from labapp.units import checked_levels
from labapp_recon.errors import LabError

if TYPE_CHECKING:
    from labapp_recon.defocus.learning.examples import Examples

_BUILTIN_TRAINING_COUNT = 2000


Source = StrPath | Simulation
_FILES = ("objects", "validation_objects", "test_objects", "bench", "calibration")


def source_files(source: Source) -> list[object]:
    return [getattr(source, name) for name in _FILES] if isinstance(source, Simulation) else [source]


def absolute(source: Source) -> Source:
    """For a process that works in another folder."""
    if not isinstance(source, Simulation):
        return Path(source).resolve()
    paths: dict[str, Any] = {
        name: Path(path).resolve()
        for name in _FILES
        if (path := getattr(source, name)) not in (None, BUILTIN)
    }
    return replace(source, **paths)


@contextmanager
def open_examples(source: Source) -> "Iterator[Examples]":
    if isinstance(source, Simulation):
        yield _simulated(source)
        return
    with Dataset(source) as dataset:
        yield dataset.modality.training_examples(dataset)


def _simulated(simulation: Simulation) -> "Examples":
    from labapp.modalities.defocus import Defocus
    from labapp_calibration.planning import noise_for
    from labapp_recon.defocus.learning.examples import SimulatedExamples

    levels = checked_levels(simulation.photons)
    if not 0 <= simulation.generated_share <= 1:
        raise LabError(f"The generated share must be 0 to 1, not {simulation.generated_share}.")
    calibration = Defocus.calibration_of(simulation.bench, simulation.calibration)
    shape = calibration.geometry.object_shape
    objects = open_objects(
        simulation.objects, shape, _BUILTIN_TRAINING_COUNT if simulation.objects == BUILTIN else None
    )
    parts = {part: objects.subset(np.flatnonzero(split_objects(len(objects)) == part)) for part in Split}
    for part, given in (
        (Split.VALIDATION, simulation.validation_objects),
        (Split.TEST, simulation.test_objects),
    ):
        if given is not None:
            if Path(given).resolve() == Path(simulation.objects).resolve():
                raise LabError(f"The {part.name.lower()} objects must not be the training objects.")
            parts[part] = open_objects(given, shape)
    if simulation.validation_objects is not None:
        parts[Split.TRAINING] = objects
        parts[Split.TEST] = parts[Split.TEST] if simulation.test_objects else objects.subset([])
    if not parts[Split.VALIDATION]:
        raise LabError(
            f"{simulation.objects} has too few objects to hold some back for validation; 3 is the least."
        )
    identity = repr((calibration.geometry, calibration.modulation, [part.names for part in parts.values()]))
    return SimulatedExamples(
        calibration.geometry,
        calibration.modulation,
        cache(partial(noise_for, calibration)),
        levels,
        parts[Split.TRAINING],
        parts[Split.VALIDATION],
        parts[Split.TEST],
        f"{name_of(simulation.objects)} ({hashlib.sha256(identity.encode()).hexdigest()[:8]})",
        simulation.generated_share,
        simulation.vary_bench,
    )
