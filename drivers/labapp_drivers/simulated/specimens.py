"""Cells for the simulated operator to put into the SLM's plane."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

SpecimenKind = Literal["still", "drifting", "thick", "absorbing", "wide"]

_CELLS = 6  # in an area as large as the object's window
_ORGANELLES = 4
_ORBIT, _ORBIT_S = 0.05, 60.0  # a drifting specimen circles by this share of the window


@dataclass(frozen=True)
class _Build:
    heights_rad: tuple[float, float] = (-1.0, 2.0)
    absorption: float = 0.1  # the most of the amplitude that a cell takes
    width: int = 1  # in windows


_BUILDS: dict[SpecimenKind, _Build] = {
    "still": _Build(),
    "drifting": _Build(),
    "thick": _Build((-3.0, 7.0), 0.3),
    "absorbing": _Build(absorption=0.7),
    "wide": _Build(width=2),
}


@dataclass(frozen=True)
class Cells:
    """Rounded cells with organelles. Images lie on the SLM's pixels, centred on the object's window."""

    kind: SpecimenKind
    window_shape: tuple[int, ...]
    seed: int

    def shift(self, now_s: float) -> tuple[float, float]:
        """In sides of the window."""
        angle = 2 * math.pi * now_s / _ORBIT_S
        return (_ORBIT * math.sin(angle), _ORBIT * math.cos(angle)) if self.kind == "drifting" else (0, 0)

    def images(self, now_s: float = 0.0) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The phase in radians, and the amplitude."""
        build = _BUILDS[self.kind]
        rng = np.random.default_rng([self.seed, 0x63656C6C])
        rows, columns = (
            (np.arange(side * build.width) - (side * build.width - 1) / 2) / side - shift
            for side, shift in zip(self.window_shape, self.shift(now_s), strict=True)
        )
        places = columns + 1j * rows[:, None]
        phase_rad = np.zeros(places.shape)
        absorbed = np.zeros(places.shape)
        count = _CELLS * build.width**2
        for height_rad in np.linspace(*build.heights_rad, count):
            radius = rng.uniform(0.1, 0.2)
            centre = complex(*rng.uniform(-1, 1, 2)) * (build.width / 2 - _ORBIT - radius)
            local = (places - centre) / radius * np.exp(1j * rng.uniform(0, math.pi))
            inside = np.clip(1 - local.real**2 - (local.imag / rng.uniform(0.65, 1)) ** 2, 0, None)
            body = inside ** rng.uniform(0.5, 1.5)
            for spot in rng.uniform(-0.5, 0.5, (_ORGANELLES, 2)):
                grain = np.exp(-(abs(local - complex(*spot)) ** 2) / rng.uniform(0.08, 0.25) ** 2)
                body *= 1 + rng.uniform(-0.15, 0.15) * grain
            body /= max(body.max(), 1e-9)
            phase_rad += height_rad * body
            absorbed = np.maximum(absorbed, rng.uniform(0.4, 1) * build.absorption * body)
        return phase_rad, 1 - absorbed

    def behind(self, window: NDArray[np.complex64], now_s: float) -> NDArray[np.complex64]:
        """The transmittance of the cells and of a window of the SLM, which has 1 around it."""
        cells = _transmittance(self, now_s)
        shape = np.maximum(window.shape, cells.shape)
        shape += (shape - window.shape) % 2
        product = np.ones(tuple(shape), np.complex64)
        for layer in (window, cells):
            top, left = (shape - layer.shape) // 2
            product[top : top + layer.shape[0], left : left + layer.shape[1]] *= layer
        return product


@lru_cache(maxsize=1)
def _transmittance(cells: Cells, now_s: float) -> NDArray[np.complex64]:
    phase_rad, amplitude = cells.images(now_s)
    return np.asarray(amplitude * np.exp(1j * phase_rad), np.complex64)
