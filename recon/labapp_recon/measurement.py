"""What every reconstruction method takes and gives. Imports no torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Image = NDArray[np.float32]
Evidence = Mapping[str, float]  # the figures by which one estimate's fit is judged; the same keys for each
Judge = Callable[[Evidence], float]


@dataclass(frozen=True, eq=False)
class Estimate:
    """One object, as (rows, columns) images with the phase in radians. None: not solved for."""

    phase: Image | None = None
    amplitude: Image | None = None
    phase_errors: Image | None = None  # one standard deviation
    details: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # stored beside the images
    instrument: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # found of the optics; stored once
    settings: Mapping[str, Any] = field(default_factory=dict)  # options as the method settled them, as JSON
    phase_sign_known: bool = True
    tolerance: float = 1.0  # widens the fit's limits, for a method that is known to smooth
    rough: bool = False  # a first look, on which no second fit is spent
    notes: tuple[str, ...] = ()  # sentences for the user
    residual: float = math.nan  # sum (measured - modelled amplitude)^2 / sum measured^2, if the method knows
    misfit: float = math.nan  # above 1, it does not explain its frames. NaN: not judged

    @property
    def images(self) -> dict[str, Image]:
        named = {"phase": self.phase, "amplitude": self.amplitude, "phase_errors": self.phase_errors}
        return {name: image for name, image in named.items() if image is not None}

    @property
    def field(self) -> NDArray[np.complex64]:
        """amplitude x exp(i phase)"""
        if self.phase is None:
            return np.asarray(self.amplitude, np.complex64)
        unit = np.asarray(np.exp(1j * self.phase), np.complex64)
        return unit if self.amplitude is None else np.asarray(self.amplitude * unit, np.complex64)


class Measurement(ABC):
    """One or more exposures of one object, with the optics that formed them."""

    modality: ClassVar[str]
    quantity: ClassVar[str] = "phase"  # what a method's bare array stands for

    @property
    @abstractmethod
    def frames(self) -> NDArray[Any]:
        """(exposures, rows, columns), as measured."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of the object."""

    @property
    def device_name(self) -> str:
        """Where its methods compute."""
        return "CPU"

    def takes_shape(self, shape: tuple[int, ...]) -> bool:
        """Whether an estimate may have this shape."""
        return shape == self.shape

    @abstractmethod
    def forward(self, phase: Tensor, amplitude: Tensor | None = None) -> Tensor:
        """The expected `frames` of the object amplitude x exp(i phase). Autograd can differentiate it."""

    @abstractmethod
    def evidence(self, estimate: Estimate) -> Evidence:
        """How well any method's estimate explains the frames. The default judge reads its `misfit`."""

    def remarks(self, evidence: Evidence) -> list[str]:
        """Sentences for the user that hold for any method, such as why the fit is doubted."""
        return []

    @staticmethod
    def judge() -> Judge:
        """Takes a run's evidence in order, so that faint frames can be judged together."""
        return lambda evidence: evidence["misfit"]
