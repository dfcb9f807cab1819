"""Power spectra of a set of pictures, and the grid that a feature loss can print on them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

_BIN_SPREAD_DB = 5.57  # of the logarithm of one periodogram bin
_LEAST_SIGMAS = 6
_NEIGHBOURS = 13
_HARMONICS_DB = 12  # a harmonic may outdo its fundamental by this much
_BROAD_BINS = 5  # the pictures' own peak around zero frequency

Spectrum = NDArray[np.float64]


def mean_spectrum_db(pictures: NDArray[np.floating]) -> Spectrum:
    """The mean of the logarithms, so that no one picture dominates. Zero frequency is at [0, 0]."""
    window = np.outer(*(signal.windows.hann(side, sym=False) for side in pictures.shape[1:]))
    total_db = np.zeros(pictures.shape[1:])
    for picture in pictures:
        power = np.abs(fft.fft2((picture - picture.mean()) * window)) ** 2 / np.square(window).sum()
        total_db += 10 * np.log10(power + 1e-20)
    return total_db / len(pictures)


def profiles(spectrum_db: Spectrum) -> dict[str, tuple[Spectrum, Spectrum]]:
    """Cycles per pixel and power along three lines from zero frequency."""
    rows, columns = spectrum_db.shape
    along_rows, along_columns = np.arange(rows // 2 + 1), np.arange(columns // 2 + 1)
    diagonal = spectrum_db[along_rows, along_rows * columns // rows]
    return {
        "horizontal": (along_columns / columns, spectrum_db[0, along_columns]),
        "vertical": (along_rows / rows, spectrum_db[along_rows, 0]),
        "diagonal": (along_rows / rows, diagonal),
    }


@dataclass(frozen=True)
class Grid:
    cycles_per_px: float  # along the axis on which it is finer
    strength_db: float  # above the neighbouring frequencies


def find_grid(spectrum_db: Spectrum, picture_count: int) -> Grid | None:
    """The fundamental: the coarsest of the powerful peaks that chance cannot explain."""
    # Pictures have ridges along both axes; a peak must stand out along its row and its column.
    surroundings_db = np.maximum(
        *(
            ndimage.median_filter(spectrum_db, size, mode="wrap")
            for size in ((1, _NEIGHBOURS), (_NEIGHBOURS, 1))
        )
    )
    prominence_db = spectrum_db - surroundings_db
    rows, columns = (np.abs(fft.fftfreq(side)) for side in spectrum_db.shape)
    cycles_per_px = np.maximum.outer(rows, columns)
    peaks = (prominence_db > _LEAST_SIGMAS * _BIN_SPREAD_DB / math.sqrt(picture_count)) & (
        cycles_per_px > _BROAD_BINS / min(spectrum_db.shape)
    )
    if not peaks.any():
        return None
    peaks &= spectrum_db > spectrum_db[peaks].max() - _HARMONICS_DB
    peaks &= cycles_per_px < cycles_per_px[peaks].min() + _BROAD_BINS / min(spectrum_db.shape)
    strongest = np.where(peaks, spectrum_db, -np.inf).argmax()
    return Grid(float(cycles_per_px.flat[strongest]), float(prominence_db.flat[strongest]))
