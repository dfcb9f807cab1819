"""The flaws of a real bench's light, which no solver is told of: their sizes, and the maps that they make."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

_DUST_DISTANCE_M = 0.06  # before the SLM's image


@dataclass(frozen=True)
class Speck:
    place: tuple[float, float]  # from the middle, in radii of the beam or half-sides of the sensor
    radius: float  # likewise
    opacity: float


@dataclass(frozen=True)
class Flaws:
    ripple: float = 0.0  # of the beam's amplitude, RMS
    dust: tuple[Speck, ...] = ()  # in the beam
    aberration_waves: tuple[float, ...] = (0.0,) * 4  # at the beam's edge: two astigmatisms, two comas
    polish_rad: float = 0.0
    fringe_contrast: float = 0.0  # from the sensor's window
    fringe_cycles_per_px: tuple[float, float] = (0.0, 0.0)
    window_specks: tuple[Speck, ...] = ()
    response_spread: float = 0.0  # from pixel to pixel, RMS
    crosstalk_px: tuple[float, float] = (0.0, 0.0)  # the sigmas of a Gaussian blur of the SLM's phase
    flicker: float = 0.0  # of the SLM's phase within each refresh, as a share of it
    source_blur_px: float = 0.0  # partial coherence, as a sigma on the camera
    drift_px: tuple[float, float] = (0.0, 0.0)  # how far the beam's pointing swings, on the camera
    seed: int = 0


def drawn_flaws(rng: np.random.Generator, seed: int) -> Flaws:
    def between(low: float, high: float) -> float:
        return float(rng.uniform(low, high))

    def vector(length: float) -> tuple[float, float]:
        angle = between(0, 2 * math.pi)
        return length * math.cos(angle), length * math.sin(angle)

    def specks(count: int, smallest: float, largest: float) -> tuple[Speck, ...]:
        return tuple(
            Speck(vector(math.sqrt(between(0, 0.8))), between(smallest, largest), between(0.4, 1))
            for _ in range(count)
        )

    return Flaws(
        ripple=between(0.03, 0.05),
        dust=specks(int(rng.integers(8, 17)), 0.005, 0.015),
        aberration_waves=(*vector(between(0.15, 0.3)), *vector(between(0.15, 0.3))),
        polish_rad=between(0.03, 0.05),
        fringe_contrast=between(0.05, 0.1),
        fringe_cycles_per_px=vector(1 / between(25, 80)),
        window_specks=specks(int(rng.integers(4, 9)), 0.005, 0.015),
        response_spread=between(0.007, 0.013),
        crosstalk_px=(between(0.4, 0.55), between(0.4, 0.55)),
        flicker=between(0.01, 0.03),
        source_blur_px=between(0.2, 0.5),
        drift_px=vector(between(0.1, 0.3)),
        seed=seed,
    )


def beam_flaws(
    flaws: Flaws, rows: NDArray[np.float64], columns: NDArray[np.float64], area: float
) -> NDArray[np.complex128]:
    """What multiplies the ideal beam's field. Lengths are in the beam's radii from its centre, and `area`
    is the wavelength over the square of that radius, in 1/m."""
    rng = np.random.default_rng([flaws.seed, 0x6265616D])
    y = rows[:, None]
    x = columns[None]
    step = float(rows[1] - rows[0])
    shape = len(rows), len(columns)
    coma = 3 * (x**2 + y**2) - 2
    waves = np.tensordot(flaws.aberration_waves, [x**2 - y**2, 2 * x * y, coma * x, coma * y], 1)
    phase_rad = 2 * np.pi * waves + flaws.polish_rad * _rough(rng, shape, 0.03 / step)
    frequency2 = fft.fftfreq(shape[0], step)[:, None] ** 2 + fft.fftfreq(shape[1], step) ** 2
    shadows = fft.fft2(_shadows(flaws.dust, y, x)) * np.exp(
        -1j * np.pi * area * _DUST_DISTANCE_M * frequency2
    )
    ripple = 1 + flaws.ripple * _rough(rng, shape, 0.06 / step)
    return np.asarray(fft.ifft2(shadows) * ripple * np.exp(1j * phase_rad))


def pixel_response(flaws: Flaws, shape: tuple[int, int]) -> NDArray[np.float32]:
    rng = np.random.default_rng([flaws.seed, 0x706978])
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    cycles = rows * flaws.fringe_cycles_per_px[0] + columns * flaws.fringe_cycles_per_px[1]
    fringes = 1 + flaws.fringe_contrast * np.sin(2 * np.pi * cycles + _rough(rng, shape, min(shape) / 8))
    shadows = _shadows(flaws.window_specks, 2 * rows / shape[0] - 1, 2 * columns / shape[1] - 1)
    spread = 1 + flaws.response_spread * rng.standard_normal(shape)
    return np.asarray(fringes * (0.4 + 0.6 * shadows) * spread, np.float32)


def _shadows(
    specks: tuple[Speck, ...], y: NDArray[np.float64], x: NDArray[np.float64]
) -> NDArray[np.float64]:
    passed = np.ones((y.size, x.size))
    for speck in specks:
        down = np.exp(-(((y - speck.place[0]) / speck.radius) ** 2))
        across = np.exp(-(((x - speck.place[1]) / speck.radius) ** 2))
        passed *= 1 - speck.opacity * down * across
    return passed


def _rough(rng: np.random.Generator, shape: tuple[int, int], width_px: float) -> NDArray[np.float64]:
    """Smooth noise with an RMS of 1."""
    spectrum = ndimage.fourier_gaussian(fft.rfft2(rng.standard_normal(shape)), width_px, shape[1])
    spectrum[0, 0] = 0
    noise = fft.irfft2(spectrum, shape)
    return np.asarray(noise / noise.std())
