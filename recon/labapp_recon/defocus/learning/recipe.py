"""Everything that decides a training run, apart from its examples."""

import math
from dataclasses import dataclass

from labapp_recon.errors import LabError

TRAINED_METHODS = ("plt-phenn", "unrolled")


@dataclass(frozen=True)
class Recipe:
    """`loss`, `vgg`, `feature_weight`, `warm_up` and `end_to_end` concern `plt-phenn` alone."""

    method: str = "plt-phenn"
    loss: str = "relu1_2"  # mse, npcc, or a VGG layer: reluI_J or poolI
    vgg: str = "vgg16"
    feature_weight: float | None = None  # given: the mixed loss, MSE + this x the feature loss
    warm_up: float = 0.7  # the share of steps that use MSE before a VGG loss takes over
    end_to_end: bool = False
    steps: int | None = None  # None: 20 passes over the examples, within 100 to 6000 steps
    batch_size: int = 4
    learning_rate: float | None = None  # None: 2e-3, or 3e-4 when fine-tuning
    polynomial_degree: int = 6
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in TRAINED_METHODS:
            raise LabError(f"{self.method!r} cannot be trained; choose {' or '.join(TRAINED_METHODS)}.")
        if (
            (self.steps or 0) < 0
            or self.batch_size < 1
            or not (self.learning_rate is None or 0 < self.learning_rate < 1)
        ):
            raise LabError(
                "Steps must be 0 or more, the batch 1 or more, and the learning rate between 0 and 1."
            )
        if not 0 <= self.warm_up < 1:
            raise LabError(f"The warm-up is a share of the steps, from 0 to below 1, not {self.warm_up}.")
        if not 1 <= self.polynomial_degree <= 10:
            raise LabError(f"The polynomial's degree must be 1 to 10, not {self.polynomial_degree}.")
        if self.feature_weight is not None and not (self.uses_vgg and 0 < self.feature_weight < math.inf):
            raise LabError("A mixed loss needs a positive feature weight and a VGG layer as its loss.")

    @property
    def uses_vgg(self) -> bool:
        return self.method == "plt-phenn" and self.loss not in ("mse", "npcc")
