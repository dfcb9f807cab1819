"""The forward model of an aperture scan: A_l x = M_l F^-1 (P_l F x), and y_l = |A_l x| + noise.

On a bench, x is first lit by the measured beam and passed through the measured lenses.
Inside `recon`, images are (colours, rows, columns) and stacks are (colours, apertures, rows, columns).
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse

from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.apertures import ApertureScan

Floats = NDArray[np.float32]
Fields = NDArray[np.complex64]
Mask = NDArray[np.bool_]

_SPARSE_BELOW = 0.04  # of the samples; above it, whole frames by matrix products are quicker


def colours_first(stored: NDArray[Any], scan: ApertureScan) -> NDArray[Any]:
    return stored[None] if scan.channels == 1 else np.moveaxis(stored, -1, 0)


def as_stored(planes: NDArray[Any]) -> NDArray[Any]:
    return planes[0] if len(planes) == 1 else np.moveaxis(planes, 0, -1)


@dataclass(frozen=True, eq=False)
class Lighting:
    """What a bench does to a sample whichever aperture is open. Each is (rows, columns), or None if ideal."""

    beam: Floats | None = None  # the amplitude that lights each pixel
    wavefront_rad: Floats | None = None  # in the order of an FFT

    def applied(self, image: Floats | Fields) -> Floats | Fields:
        return self._through_lenses(image if self.beam is None else image * self.beam, 1)

    def adjoint(self, image: Fields) -> Fields:
        lit = self._through_lenses(image, -1)
        return np.asarray(lit if self.beam is None else lit * self.beam)

    def undone(self, image: Fields) -> Fields:
        lit = self._through_lenses(image, -1)
        return np.asarray(lit if self.beam is None else lit / self.beam)

    def _through_lenses(self, image: Floats | Fields, direction: int) -> Floats | Fields:
        if self.wavefront_rad is None:
            return image
        return np.asarray(fft.ifft2(fft.fft2(image) * np.exp(direction * 1j * self.wavefront_rad)))


IDEAL_LIGHTING = Lighting()


class _Windows:
    """Each aperture's small square of the spectrum, and the matrix that carries it to the image."""

    def __init__(self, scan: ApertureScan) -> None:
        side = scan.side_px
        reach = (scan.diameter + scan.edge) / 2
        width = min(math.floor(2 * reach) + 1, side)
        lowest = -(side // 2)
        self.corners = (
            np.ceil(scan.centres - reach - 1e-9).astype(np.int64).clip(lowest, lowest + side - width)
        )
        rows, columns = (self.corners[:, axis, None] + np.arange(width) for axis in (0, 1))
        # The order (window row, colour, aperture, window column) makes each axis one matrix product.
        planes = np.arange(scan.channels)[:, None, None] * side**2
        sources = planes + (rows.T % side)[:, None, :, None] * side + columns % side
        pupils = np.broadcast_to(scan.discs(rows, columns).transpose(1, 0, 2)[:, None], sources.shape)
        self.cut = sparse.csr_array(
            (
                (pupils.ravel() * (1 - scan.leak_field)).astype(np.complex64),
                (np.arange(sources.size), sources.ravel()),
            ),
            shape=(sources.size, scan.channels * side**2),
        )
        self.cut.eliminate_zeros()
        self.paste = self.cut.conj().T.tocsr()
        cycles = np.outer(np.arange(side), np.arange(width)) / side
        self.waves = (np.exp(2j * np.pi * cycles) / math.sqrt(side)).astype(np.complex64)


_windows = lru_cache(maxsize=4)(_Windows)


class SampledModel:
    """A and its adjoint at the kept samples alone, listed as `stack[mask]` lists them.

    The fields lack each aperture's carrier wave, which no modulus can see.
    """

    def __init__(self, scan: ApertureScan, mask: Mask, lighting: Lighting = IDEAL_LIGHTING) -> None:
        self.scan = scan
        self.lighting = lighting
        self._windows = _windows(scan)
        side = scan.side_px
        waves = self._windows.waves
        width = self._windows.waves.shape[1]
        colour, self.apertures, row, column = np.nonzero(mask)
        self._lines = scan.channels * scan.count * side
        line = (colour * scan.count + self.apertures) * side + column
        self._kept = row * self._lines + line
        self._pick = self._spread = self._leak = None
        if len(line) < _SPARSE_BELOW * mask.size:
            sources = line[:, None] + np.arange(width) * self._lines
            self._pick = sparse.csr_array(
                (waves[row].ravel(), sources.ravel(), np.arange(len(line) + 1) * width),
                shape=(len(line), width * self._lines),
            )
            self._spread = self._pick.conj().T
        if scan.leak:
            cycles = (self._windows.corners[self.apertures] * np.stack([row, column], 1)).sum(1) / side
            self._leak = sparse.csr_array(
                (
                    (scan.leak_field * np.exp(-2j * np.pi * cycles)).astype(np.complex64),
                    (colour * side + row) * side + column,
                    np.arange(len(line) + 1),
                ),
                shape=(len(line), scan.channels * side**2),
            )

    def fields(self, image: Floats | Fields) -> Fields:
        image = self.lighting.applied(image)
        waves = self._windows.waves
        width = self._windows.waves.shape[1]
        lines = (self._windows.cut @ fft.fft2(image, norm="ortho").ravel()).reshape(-1, width) @ waves.T
        if self._pick is None:
            fields = (waves @ lines.reshape(width, -1)).ravel()[self._kept]
        else:
            fields = self._pick @ lines.ravel()
        return np.asarray(fields if self._leak is None else fields + self._leak @ image.ravel())

    def adjoint(self, fields: Fields) -> Fields:
        waves = self._windows.waves.conj()
        side = self.scan.side_px
        if self._spread is None:
            frames = np.zeros(side * self._lines, np.complex64)
            frames[self._kept] = fields
            lines = waves.T @ frames.reshape(side, -1)
        else:
            lines = self._spread @ fields
        spectrum = self._windows.paste @ (lines.reshape(-1, side) @ waves).ravel()
        image = fft.ifft2(spectrum.reshape(-1, side, side), norm="ortho")
        if self._leak is not None:
            image += (fields.conj() @ self._leak).conj().reshape(image.shape)
        return self.lighting.adjoint(image)


def check_sampling(scan: ApertureScan, fraction: float, noise: float, allowed: Mask | None = None) -> None:
    samples = scan.count * scan.side_px**2 if allowed is None else np.count_nonzero(allowed)
    if not (fraction <= 1 and fraction * samples >= 1):
        raise LabError(
            f"The fraction kept must leave a sample and be at most 1, not {fraction:g}. Write 1 % as 0.01."
        )
    if not 0 <= noise < 1:
        raise LabError(f"The noise is a share of white from 0 to below 1, not {noise:g}. Write 1 % as 0.01.")


def simulate_stack(
    image: Floats,
    scan: ApertureScan,
    fraction: float,
    noise: float,
    rng: np.random.Generator,
    allowed: Mask | None = None,
) -> tuple[Floats, Mask]:
    """Amplitudes and mask, as stored. Each colour keeps its own share of the `allowed` samples."""
    mask = np.zeros((scan.channels, scan.count, scan.side_px, scan.side_px), np.bool_)
    samples = np.arange(mask[0].size) if allowed is None else np.flatnonzero(allowed)
    for plane in mask:
        plane.flat[rng.choice(samples, round(fraction * len(samples)), replace=False, shuffle=False)] = True
    amplitudes = np.zeros(mask.shape, np.float32)
    kept = np.abs(SampledModel(scan, mask).fields(colours_first(image, scan)))
    amplitudes[mask] = kept + noise * rng.standard_normal(len(kept), np.float32)
    return as_stored(amplitudes), as_stored(mask)
