"""Training examples read from a dataset a batch at a time, so that its size does not matter."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from labapp.solving import conditions_of
from labapp.storage.dataset import Dataset
from labapp.storage.split import Split
from labapp_recon.defocus.learning.examples import VALIDATION_BATCH, Batch, phase_of
from labapp_recon.defocus.problem import Problem
from labapp_recon.errors import LabError


class RecordedExamples:
    def __init__(self, dataset: Dataset, photons: float | None = None) -> None:
        if not dataset.has_objects:
            raise LabError(
                f"{dataset.path} does not hold the true objects, so nothing can be learned from it."
            )
        if np.isnan(dataset.photons_requested).any():
            raise LabError(
                f"{dataset.path} has no photon levels. Calibrate the bench, and acquire with --photons."
            )
        self._dataset = dataset
        self.geometry = dataset.geometry
        self.modulation = dataset.modulation
        wanted = (photons is None) | (dataset.photons_requested == photons)
        self._training = np.flatnonzero(wanted & (dataset.split == Split.TRAINING))
        validated = dataset.photons_requested[wanted & (dataset.split == Split.VALIDATION)]
        self.levels: Sequence[float] = np.unique(validated).tolist()
        if not (len(self._training) and self.levels):
            raise LabError(
                f"{dataset.path} has too few objects to hold some back for validation; 3 is the least."
            )
        self._blocks = dataset.blocks()
        self.training_count = len(self._training)
        self.description = f"{wanted.sum()} frames, {dataset.origin}, of dataset {dataset.identifier}"

    def only(self, photons: float) -> "RecordedExamples":
        return RecordedExamples(self._dataset, photons)

    def draw(self, step: int, size: int, seed: int) -> Batch:
        """The frames of a batch share one reference, and so one light level and one noise."""
        rng = np.random.default_rng([seed, step])
        blocks = self._blocks[self._training]
        block = self._training[blocks == rng.choice(blocks)]
        return self._batch(rng.choice(block, size, replace=len(block) < size).tolist())

    def validation(self, photons: float, limit: int | None = None) -> Iterator[Batch]:
        return self._held_back(Split.VALIDATION, photons, limit)

    def test(self, photons: float) -> Iterator[Batch]:
        return self._held_back(Split.TEST, photons, None)

    def _held_back(self, part: Split, photons: float, limit: int | None) -> Iterator[Batch]:
        dataset = self._dataset
        chosen = np.flatnonzero((dataset.split == part) & (dataset.photons_requested == photons))[:limit]
        for _, members in groupby(chosen.tolist(), self._blocks.__getitem__):
            block = list(members)
            for start in range(0, len(block), VALIDATION_BATCH):
                yield self._batch(block[start : start + VALIDATION_BATCH])

    def _batch(self, indices: list[int]) -> Batch:
        dataset = self._dataset
        first = indices[0]
        frames = np.stack([dataset.frame(index) for index in indices])
        problem = Problem(
            self.geometry,
            self.modulation,
            conditions_of(frames[0], dataset.photons[first], dataset.reference(first)),
        )
        return Batch(
            problem,
            problem.observe(frames),
            phase_of(np.stack([dataset.object(index) for index in indices]), problem),
        )
