"""What specimens are like: mostly level, on mostly empty ground, and never brighter than the beam."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

# Tuned on synthetic scenes. The sparsities are per width of the first fringe.
_PHASE_SPARSITY = 0.4
_AMPLITUDE_SPARSITY = 3.0
BULK = 50.0  # in corners: larger values are drawn to the ground ever less
EDGE = 60.0  # in corners: larger steps cost ever less
_WIDEST_PX = 24.0
OTHER_SIGN = 8.0
_STIFFNESS = 2.0
_ROUNDING = 3.0


@dataclass(frozen=True)
class Prior:
    """Of (1 or 2, rows, columns) images on a periodic grid: the phase, and 1 - amplitude."""

    weight: float  # against half the squared residual, in units of the beam's intensity
    corner: float  # absolute values are rounded off below this
    fresnel_px: float
    planes: int
    texture: float = 0.0  # steps below this are the specimen's grain, to be smoothed and not levelled
    delay: float = 0.0  # the phase that goes with a unit of absorption, and so costs nothing more
    skew: float = 0.0  # towards 1 or -1, phase of the other sign costs more

    @property
    def sparsities(self) -> Tensor:
        return torch.tensor([_PHASE_SPARSITY, _AMPLITUDE_SPARSITY])[:, None, None] / min(
            self.fresnel_px, _WIDEST_PX
        )

    @property
    def _step(self) -> float:
        return max(self.corner, self.texture)

    @property
    def stiffness(self) -> float:
        """Several planes can tell that a thick specimen has focused the light within itself."""
        return _STIFFNESS * self.weight / self.corner / self.planes**2

    def cost(self, images: Tensor, slopes: Tensor, inside: Tensor | None) -> float:
        """Adds its derivative to `slopes`. The amplitude is drawn to 1 only `inside` the beam."""
        value = self._other_sign(images[0], slopes[0]) if self.skew else 0.0
        if len(images) == 1:
            return value + self._variation(images, slopes) + self._sparsity(images, slopes)
        excess = images[1] - images[1].clamp(0, 1)
        slopes[1].add_(excess, alpha=self.stiffness)
        value += self.stiffness / 2 * total(excess.square_())
        if self.delay:
            images = torch.stack([images[0] - self.delay * images[1], images[1]])
            before = slopes[0].clone()
        value += self._variation(images, slopes)
        value += self._sparsity(
            images if inside is None else torch.stack([images[0], images[1] * inside]), slopes
        )
        if self.delay:
            slopes[1].add_(before.sub_(slopes[0]), alpha=self.delay)
        return value

    def curvatures(self, laplacian: Tensor) -> Tensor:
        """(2, ...): typical second derivatives, at frequencies where the Laplacian has these gains."""
        curvatures = self.weight * (laplacian / self._step + self.sparsities / self.corner) / _ROUNDING
        curvatures[1] += self.stiffness / 3
        return curvatures

    def _variation(self, images: Tensor, slopes: Tensor) -> float:
        """The images share their edges."""
        down = images.roll(-1, 1).sub_(images)
        across = images.roll(-1, 2).sub_(images)
        value, divisor = self._concave(_products([*down, *across], [*down, *across]), self._step, EDGE)
        down /= divisor
        across /= divisor
        slopes.add_(down.roll(1, 1), alpha=self.weight).add_(across.roll(1, 2), alpha=self.weight)
        slopes.sub_(down.add_(across), alpha=self.weight)
        return self.weight * value

    def _sparsity(self, images: Tensor, slopes: Tensor) -> float:
        """The images share their support: where a specimen absorbs, its phase costs little more."""
        sparsities = self.sparsities[: len(images)]
        weighted = images * (sparsities / sparsities[0]) ** 2
        value, divisor = self._concave(_products(weighted, images), self.corner, BULK)
        weight = self.weight * float(sparsities[0])
        slopes.addcdiv_(weighted, divisor, value=weight)
        return weight * value

    def _other_sign(self, phase: Tensor, slope: Tensor) -> float:
        weight = self.weight * float(self.sparsities[0]) * OTHER_SIGN * abs(self.skew)
        wrong = phase.clamp_max(0) if self.skew > 0 else phase.clamp_min(0)
        length = wrong.square().add_(self.corner**2).sqrt_()
        slope.addcdiv_(wrong, length, value=weight)
        return weight * total(length.sub_(self.corner))

    def _concave(self, squares: Tensor, corner: float, corners: float) -> tuple[float, Tensor]:
        """The sum of knee x log(1 + length / knee), and what divides a component to give its derivative."""
        knee = corners * corner
        length = squares.add_(corner**2).sqrt_()
        growth = length.mul(1 / knee).add_(1 - 1 / corners)
        length *= growth
        return knee * total(growth.log_()), length


def _products(first: Iterable[Tensor], second: Iterable[Tensor]) -> Tensor:
    """Their sum, in the memory of one image."""
    (left, right), *others = zip(first, second, strict=True)
    summed = left * right
    for pair in others:
        summed.addcmul_(*pair)
    return summed


def total(image: Tensor) -> float:
    return float(image.sum(-1).double().sum())
