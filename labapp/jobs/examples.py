"""Training examples from a recorded dataset, or from a calibrated bench's simulator."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath, name_of
from labapp.formats.objects import BUILTIN, Objects, open_objects
from labapp.jobs.requests.learning import Simulation
from labapp.jobs.requests.shared import OnDamage, log_damage
from labapp.storage.checked import checksum
from labapp.storage.dataset import Dataset
from labapp.storage.split import Split, fingerprint, split_by_content
from labapp.units import checked_levels
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent

if TYPE_CHECKING:
    from labapp_recon.defocus.learning.examples import Examples

_BUILTIN_TRAINING_COUNT = 2000
_BUILTIN_TRAINING_SEED = 2**40  # far from any that a recording has


Source = StrPath | Simulation
_FILES = ("objects", "validation_objects", "test_objects", "bench", "calibration")


def source_files(source: Source) -> list[object]:
    return [getattr(source, name) for name in _FILES] if isinstance(source, Simulation) else [source]


def _is_builtin(objects: object) -> bool:
    return isinstance(objects, str) and objects == BUILTIN


def absolute(source: Source) -> Source:
    """For a process that works in another folder."""
    if not isinstance(source, Simulation):
        return Path(source).resolve()
    paths: dict[str, Any] = {
        name: Path(path).resolve()
        for name in _FILES
        if isinstance(path := getattr(source, name), str | os.PathLike) and not _is_builtin(path)
    }
    return replace(source, **paths)


@contextmanager
def open_examples(
    source: Source, progress: Progress = silent, on_damage: OnDamage = log_damage
) -> Iterator[Examples]:
    if isinstance(source, Simulation):
        yield _simulated(source, progress)
        return
    with Dataset(source) as dataset:
        yield dataset.modality.training_examples(dataset)
        report_damage(dataset, on_damage)


def report_damage(dataset: Dataset, on_damage: OnDamage) -> None:
    for index in sorted(index for index, whole in dataset.found_whole.items() if not whole):
        on_damage(
            f"{dataset.modality.noun.capitalize()} {index} of {dataset.path} is damaged, and was left out."
        )


def _simulated(simulation: Simulation, progress: Progress) -> Examples:
    from labapp.modalities.defocus import Defocus
    from labapp_calibration.planning import noise_for
    from labapp_recon.defocus.learning.examples import SimulatedExamples

    levels = checked_levels(simulation.photons)
    if not 0 <= simulation.generated_share <= 1:
        raise LabError(f"The generated share must be 0 to 1, not {simulation.generated_share}.")
    calibration = Defocus.calibration_of(simulation.bench, simulation.calibration)
    shape = calibration.geometry.object_shape
    objects = (
        open_objects(BUILTIN, shape, _BUILTIN_TRAINING_COUNT, _BUILTIN_TRAINING_SEED)
        if _is_builtin(simulation.objects)
        else open_objects(simulation.objects, shape)
    )
    parts, fingerprints = _split(simulation, objects, shape, progress)
    if not parts[Split.VALIDATION]:
        raise LabError(
            f"{name_of(simulation.objects)} has too few different objects to hold some back; 3 is the least."
        )
    identity = repr((calibration.geometry, calibration.modulation, [parts[part].names for part in Split]))
    content = repr((fingerprints, [noise_for(calibration, photons) for photons in levels]))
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
        [each for each in fingerprints[Split.TRAINING] + fingerprints[Split.VALIDATION] if each >= 0],
        checksum(content.encode()),
        simulation.any_bench,
    )


def _split(
    simulation: Simulation, objects: Objects, shape: tuple[int, int], progress: Progress
) -> tuple[dict[Split, Objects], dict[Split, list[int]]]:
    """Each part's objects and their fingerprints. No training object is a copy of one that is held back."""

    def fingerprints_of(objects: Objects) -> NDArray[np.int64]:
        found = []
        for greys in objects:
            found.append(fingerprint(greys))
            progress("Reading objects", len(found), len(objects))
        return np.array(found)

    # Drawing all the builtin patterns would take a minute, and no recording holds them.
    own = -1 - np.arange(len(objects)) if _is_builtin(simulation.objects) else fingerprints_of(objects)
    split = split_by_content(own.tolist())
    if simulation.validation_objects is not None:
        split[:] = Split.TRAINING
    parts = {}
    fingerprints: dict[Split, list[int]] = {}
    for part, given in (
        (Split.TEST, simulation.test_objects),
        (Split.VALIDATION, simulation.validation_objects),
        (Split.TRAINING, None),
    ):
        source = objects if given is None else open_objects(given, shape)
        keys = own if given is None else fingerprints_of(source)
        wanted = split == part if given is None else np.ones(len(keys), bool)
        chosen = np.flatnonzero(wanted & ~np.isin(keys, list(chain(*fingerprints.values()))))
        if wanted.any() and not len(chosen):
            raise LabError(
                f"The {part.name.lower()} objects must not be the same as those held back from them."
            )
        parts[part] = source.subset(chosen)
        fingerprints[part] = keys[chosen].tolist()
    return parts, fingerprints
