"""Where training examples come from."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labapp_recon.defocus.learning.augment import augmented, perturbed
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import CameraNoise, simulate_charge
from labapp_recon.noise.conditions import Conditions
from labapp_recon.patterns import pattern

VALIDATION_BATCH = 5
_STEPS_PER_BENCH = 24  # building optics takes as long as a training step


@dataclass(frozen=True)
class Batch:
    problem: Problem
    observation: Observation
    phase_rad: Tensor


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

    def only(self, photons: float) -> "Examples":
        """Those at one of `levels`."""

    def draw(self, step: int, size: int, seed: int) -> Batch:
        """A training batch that depends only on the arguments, so that a resumed run repeats."""

    def validation(self, photons: float, limit: int | None = None) -> Iterator[Batch]:
        """Objects that `draw` never shows, at one of `levels`."""

    def test(self, photons: float) -> Iterator[Batch]:
        """Objects that neither `draw` nor `validation` shows."""


def central_level(examples: Examples) -> float:
    """The level nearest to one photon per pixel, where validation curves and tolerances are measured."""
    return min(examples.levels, key=lambda photons: abs(math.log(photons)))


def phase_of(greys: NDArray[np.uint8] | NDArray[np.floating], problem: Problem) -> Tensor:
    scale = problem.modulation.phase_range_rad / 255
    return torch.from_numpy(greys.astype(np.float32)).to(problem.device) * scale


@dataclass(frozen=True)
class SimulatedExamples:
    """Fresh frames of given objects, computed on the solver's binned grid with nothing recorded.

    Half of the batches use one of `listed_levels` (one listed twice, twice as often), and the rest a level
    near one. With `vary_bench`, every other one also sees another distance, beam and SLM.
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
            f"generated share {self.generated_share:g}, {'varied' if self.vary_bench else 'fixed'} bench"
        )

    def only(self, photons: float) -> "SimulatedExamples":
        return replace(self, listed_levels=(photons,))

    def draw(self, step: int, size: int, seed: int) -> Batch:
        rng = np.random.default_rng([seed, step])
        photons = float(rng.choice(self.listed_levels))
        if rng.random() < 0.5:
            jittered = photons * math.exp(rng.normal(0, 0.7))
            photons = min(max(float(f"{jittered:.2g}"), self.levels[0]), self.levels[-1])
        geometry, modulation = self.geometry, self.modulation
        if self.vary_bench and step % 2:
            bench_rng = np.random.default_rng([seed, step // _STEPS_PER_BENCH, 1])
            geometry, modulation = perturbed(geometry, modulation, bench_rng)
        greys = [
            pattern(int(rng.integers(10**6, 10**9)), geometry.object_shape)
            if rng.random() < self.generated_share
            else augmented(self.training_objects, rng)
            for _ in range(size)
        ]
        return self._simulate(
            Problem(geometry, modulation, Conditions(photons, self.noise_at(photons))), greys, rng
        )

    def validation(self, photons: float, limit: int | None = None) -> Iterator[Batch]:
        return self._in_order(self.validation_objects[:limit], photons)

    def test(self, photons: float) -> Iterator[Batch]:
        return self._in_order(self.test_objects, photons)

    def _in_order(self, objects: Sequence[NDArray[np.uint8]], photons: float) -> Iterator[Batch]:
        problem = Problem(self.geometry, self.modulation, Conditions(photons, self.noise_at(photons)))
        for start in range(0, len(objects), VALIDATION_BATCH):
            yield self._simulate(
                problem, list(objects[start : start + VALIDATION_BATCH]), np.random.default_rng(start)
            )

    @staticmethod
    def _simulate(problem: Problem, greys: Sequence[NDArray[np.generic]], rng: np.random.Generator) -> Batch:
        phase_rad = phase_of(np.stack(greys).astype(np.float32), problem)
        return Batch(problem, simulated_observation(problem, phase_rad, rng), phase_rad)


def simulated_observation(problem: Problem, phase_rad: Tensor, rng: np.random.Generator) -> Observation:
    """Each bin is drawn once, as one large pixel, which is four times quicker than drawing a frame."""
    pixels = problem.optics.binning**2
    photons = problem.conditions.photons
    noise = problem.noise
    true_intensity = problem.optics.intensity(problem.transmittance(phase_rad))

    def measure() -> Tensor:
        binned = replace(
            noise,
            read_noise_e=noise.read_noise_e * problem.optics.binning,
            background_e=noise.background_e * pixels,
            smear_fraction=0.0,
        )
        means = true_intensity.cpu().numpy() * np.float32(photons * pixels)
        counts = torch.from_numpy(simulate_charge(means, binned, rng)).to(problem.device)
        return (counts / (noise.counts_per_photon * pixels) - noise.background_e) / photons

    def count() -> Tensor:
        # Solvers see the statistic only through sums over thousands of bins, so Gaussian noise serves.
        mean, _ = problem.likelihood.mean(true_intensity)
        normal = torch.from_numpy(rng.standard_normal(mean.shape, dtype=np.float32)).to(problem.device)
        return mean + normal * (problem.likelihood.variance(mean) / pixels).sqrt_()

    return Observation(measure, count, float(pixels))
