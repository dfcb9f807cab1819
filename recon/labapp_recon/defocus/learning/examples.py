"""Where training examples come from."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labapp_recon.defocus.learning.augment import augmented, fitted
from labapp_recon.defocus.learning.benches import drawn_bench, perturbed
from labapp_recon.defocus.learning.exposure import light_error, simulated_observation
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.defocus.validity import Setup
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import CameraNoise
from labapp_recon.noise.conditions import Conditions
from labapp_recon.patterns import pattern

VALIDATION_BATCH = 5
_STEPS_PER_BENCH = 12  # building optics takes as long as a training step
_BENCHES_IN_TURN = 6
_OTHER_BENCH_SHARE = 0.62
_MOST_BATCH_GROWTH = 3  # in objects, where they are smaller


@dataclass(frozen=True)
class Batch:
    problem: Problem
    observation: Observation
    phase_rad: Tensor


@dataclass(frozen=True)
class Scene:
    """A batch before any light has passed through it."""

    bench: Setup
    photons: float
    greys: NDArray[np.uint8]


class Examples(Protocol):
    @property
    def geometry(self) -> Geometry: ...

    @property
    def modulation(self) -> Modulation: ...

    @property
    def levels(self) -> Sequence[float]:
        """The light levels that are validated, in rising order."""

    @property
    def training_count(self) -> int: ...

    @property
    def description(self) -> str:
        """Names the examples exactly enough to tell them from others."""

    @property
    def seen_objects(self) -> Sequence[int]:
        """The fingerprints of the training and validation objects."""

    @property
    def content_crc32(self) -> int:
        """Changes with whatever the description leaves out."""

    @property
    def any_bench(self) -> bool:
        """Whether `draw` shows benches from the whole range."""

    def only(self, photons: float) -> Examples:
        """Those at one of `levels`."""

    def draw(self, step: int, size: int, seed: int) -> Batch:
        """A training batch that depends only on the arguments, so that a resumed run repeats."""

    def validation(self, photons: float, limit: int | None = None) -> Iterator[Batch]:
        """Objects that `draw` never shows, at one of `levels`."""

    def test(self, photons: float) -> Iterator[Batch]:
        """Objects that neither `draw` nor `validation` shows."""


def central_level(examples: Examples) -> float:
    """The level nearest to one photon per pixel, where validation curves and tolerances are measured."""
    return nearest_level(examples, 1)


def nearest_level(examples: Examples, photons: float) -> float:
    return min(examples.levels, key=lambda level: abs(math.log(level / photons)))


def phase_of(greys: NDArray[np.uint8] | NDArray[np.floating], problem: Problem) -> Tensor:
    scale = problem.modulation.phase_range_rad / 255
    return torch.tensor(greys, device=problem.device).float() * scale


@dataclass(frozen=True)
class SimulatedExamples:
    """Fresh frames of given objects, computed on the solver's binned grid with nothing recorded.

    Half of the batches use one of `listed_levels` (one listed twice, twice as often), and the rest a level
    near one. With `vary_bench`, every other one also sees another distance, beam and SLM. With `any_bench`,
    most see a bench from the whole range at any level, and objects of about as many pixels in all.
    """

    geometry: Geometry
    modulation: Modulation
    noise_at: Callable[[float], CameraNoise]
    listed_levels: Sequence[float]
    training_objects: Sequence[NDArray[np.uint8]]
    validation_objects: Sequence[NDArray[np.uint8]]
    test_objects: Sequence[NDArray[np.uint8]]
    source: str  # names the objects and the bench
    generated_share: float = 0.0
    vary_bench: bool = False
    seen_objects: Sequence[int] = ()
    content_crc32: int = 0
    any_bench: bool = False

    @property
    def levels(self) -> Sequence[float]:
        return sorted(set(self.listed_levels))

    @property
    def training_count(self) -> int:
        return len(self.training_objects) * len(self.levels)

    @property
    def description(self) -> str:
        return (
            f"SIMULATED frames of {len(self.training_objects)} objects from {self.source}, "
            f"at {','.join(f'{level:g}' for level in self.listed_levels)} photons, "
            f"generated share {self.generated_share:g}, "
            f"{'any' if self.any_bench else 'varied' if self.vary_bench else 'fixed'} bench"
        )

    def only(self, photons: float) -> SimulatedExamples:
        return replace(self, listed_levels=(photons,))

    def draw(self, step: int, size: int, seed: int) -> Batch:
        return self.exposed(self.scene(step, size, seed), np.random.default_rng([seed, step, 2]))

    def exposed(self, scene: Scene, rng: np.random.Generator) -> Batch:
        problem = Problem(*scene.bench, Conditions(scene.photons, self.noise_at(scene.photons)))
        phase_rad = phase_of(scene.greys, problem)
        is_flawed = (self.vary_bench or self.any_bench) and rng.random() < 0.5
        brightness = 1 + light_error(problem, len(phase_rad), rng) if is_flawed else 1.0
        return Batch(problem, simulated_observation(problem, phase_rad, rng, brightness), phase_rad)

    def scene(self, step: int, size: int, seed: int) -> Scene:
        rng = np.random.default_rng([seed, step])
        photons = float(rng.choice(self.listed_levels))
        if rng.random() < 0.5:
            photons *= math.exp(rng.normal(0, 0.7))
        turn = step // (_STEPS_PER_BENCH * _BENCHES_IN_TURN * 2)
        batch_px = size * math.prod(self.geometry.object_shape)
        bench = self.geometry, self.modulation
        if self.any_bench and rng.random() < _OTHER_BENCH_SHARE:
            bench = _other_bench(seed, turn, int(rng.integers(_BENCHES_IN_TURN)), batch_px)
            if rng.random() < 0.7:
                photons = math.exp(rng.uniform(math.log(self.levels[0]), math.log(self.levels[-1])))
        elif (self.vary_bench or self.any_bench) and step % 2:
            bench = _nearby_bench(bench, seed, step // (4 * _STEPS_PER_BENCH))
        if photons not in self.levels:
            photons = min(max(float(f"{photons:.2g}"), self.levels[0]), self.levels[-1])
        shape = bench[0].object_shape
        size = min(math.ceil(batch_px / math.prod(shape)), _MOST_BATCH_GROWTH * size)
        greys = [
            pattern(int(rng.integers(10**6, 10**9)), shape)
            if rng.random() < self.generated_share
            else fitted(lambda: augmented(self.training_objects, rng), shape, rng).round().astype(np.uint8)
            for _ in range(size)
        ]
        return Scene(bench, photons, np.stack(greys))

    def validation(self, photons: float, limit: int | None = None) -> Iterator[Batch]:
        return self._in_order(self.validation_objects[:limit], photons)

    def test(self, photons: float) -> Iterator[Batch]:
        return self._in_order(self.test_objects, photons)

    def _in_order(self, objects: Sequence[NDArray[np.uint8]], photons: float) -> Iterator[Batch]:
        problem = Problem(self.geometry, self.modulation, Conditions(photons, self.noise_at(photons)))
        for start in range(0, len(objects), VALIDATION_BATCH):
            phase_rad = phase_of(np.stack(list(objects[start : start + VALIDATION_BATCH])), problem)
            yield Batch(
                problem, simulated_observation(problem, phase_rad, np.random.default_rng(start)), phase_rad
            )


@lru_cache(maxsize=2 * _BENCHES_IN_TURN)
def _other_bench(seed: int, turn: int, place: int, most_object_px: int) -> Setup:
    return drawn_bench(np.random.default_rng([seed, turn, place, 3]), most_object_px)


@lru_cache(maxsize=2)
def _nearby_bench(bench: Setup, seed: int, turn: int) -> Setup:
    return perturbed(*bench, np.random.default_rng([seed, turn, 1]))
