"""Training examples read from a dataset a batch at a time, so that its size does not matter."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from labapp.storage.dataset import Dataset
from labapp.storage.split import Split
from labapp_recon.defocus.learning.examples import VALIDATION_BATCH, Batch, phase_of
from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation

_MOST_DRAWS = 100


class RecordedExamples:
    any_bench = False

    def __init__(
        self, dataset: Dataset, geometry: Geometry, modulation: Modulation, photons: float | None = None
    ) -> None:
        if dataset.objects is None:
            raise LabError(
                f"{dataset.path} does not hold the true objects, so nothing can be learned from it."
            )
        if np.isnan(dataset.photons_requested).any():
            raise LabError(
                f"{dataset.path} has no photon levels. Calibrate the bench, and acquire with --photons."
            )
        self._dataset, self.geometry, self.modulation = dataset, geometry, modulation
        wanted = (photons is None) | (dataset.photons_requested == photons)
        self._training = np.flatnonzero(wanted & (dataset.split == Split.TRAINING))
        validated = dataset.photons_requested[wanted & (dataset.split == Split.VALIDATION)]
        self.levels: Sequence[float] = np.unique(validated).tolist()
        if not (len(self._training) and self.levels):
            raise LabError(
                f"{dataset.path} has too few objects to hold some back for validation; 3 is the least."
            )
        # Consecutive frames with one camera state and light level get the same number.
        states = dataset.read("data/camera_state_crc32")[: len(dataset)]
        self._blocks = np.cumsum(np.r_[False, (np.diff(states) != 0) | (np.diff(dataset.level_index) != 0)])
        self.training_count = len(self._training)
        self.description = f"{wanted.sum()} frames, {dataset.origin}, of dataset {dataset.identifier}"

    @property
    def seen_objects(self) -> list[int]:
        fingerprints = self._dataset.fingerprints[self._dataset.split != Split.TEST]
        return [int(each) for each in fingerprints if each >= 0]

    @property
    def content_crc32(self) -> int:
        return 0  # a dataset's identifier and count name its content, which checksums guard

    def only(self, photons: float) -> RecordedExamples:
        return RecordedExamples(self._dataset, self.geometry, self.modulation, photons)

    def draw(self, step: int, size: int, seed: int) -> Batch:
        """The frames of a batch share one reference, and so one light level and one noise."""
        rng = np.random.default_rng([seed, step])
        blocks = self._blocks[self._training]
        for _ in range(_MOST_DRAWS):
            block = self._training[blocks == rng.choice(blocks)]
            drawn = rng.choice(block, size, replace=len(block) < size).tolist()
            if whole := list(filter(self._dataset.is_whole, drawn)):
                return self._batch(np.resize(whole, size).tolist())
        raise LabError(
            f"The training frames of {self._dataset.path} are damaged. `labapp verify` lists them."
        )

    def validation(self, photons: float, limit: int | None = None) -> Iterator[Batch]:
        return self._held_back(Split.VALIDATION, photons, limit)

    def test(self, photons: float) -> Iterator[Batch]:
        return self._held_back(Split.TEST, photons, None)

    def _held_back(self, part: Split, photons: float, limit: int | None) -> Iterator[Batch]:
        dataset = self._dataset
        chosen = np.flatnonzero((dataset.split == part) & (dataset.photons_requested == photons))[:limit]
        whole = list(filter(dataset.is_whole, chosen.tolist()))
        if len(chosen) and not whole:
            raise LabError(
                f"The {part.name.lower()} frames at {photons:g} photons in {dataset.path} are damaged. "
                "`labapp acquire --resume` records them again."
            )
        for _, members in groupby(whole, self._blocks.__getitem__):
            block = list(members)
            for start in range(0, len(block), VALIDATION_BATCH):
                yield self._batch(block[start : start + VALIDATION_BATCH])

    def _batch(self, indices: list[int]) -> Batch:
        dataset = self._dataset
        frames = np.stack([dataset.frame(index) for index in indices])
        problem, _ = DefocusMeasurement(
            self.geometry, self.modulation, frames[0], *dataset.conditions(indices[0])
        ).prepared()
        greys = np.stack([dataset.object(index) for index in indices])
        return Batch(problem, problem.observe(frames), phase_of(greys, problem))
