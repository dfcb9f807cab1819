"""The defocus that the rings in a frame's spectrum suggest.

A thin object's frame has a spectrum that rises and falls as cos(2 pi lambda z nu^2), with one sign if it
delays light and the other if it absorbs. Against nu^2 that is a single tone, whose pitch is lambda z.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

_LEAST_RINGS = 3  # fewer cannot be told from the object's own spectrum
_LEAST_PROMINENCE = 6.0  # noise alone reaches about 5
_BANDS_PER_PX = (0.5, 0.35, 0.25, 0.18, 0.125, 0.09, 0.06, 0.045, 0.03)
_SAMPLES = 8192


def ring_areas_px2(frame: NDArray[np.floating]) -> list[tuple[float, float]]:
    """Values of lambda z / pixel^2 with their prominence, best first. Equal beads give rings of their own."""
    rows, columns = frame.shape
    window = np.outer(signal.windows.tukey(rows, 0.2), signal.windows.tukey(columns, 0.2))
    power = np.abs(fft.rfft2((frame - frame.mean()) * window, (2 * rows, 2 * columns))) ** 2
    cycles2 = fft.fftfreq(2 * rows)[:, None] ** 2 + fft.rfftfreq(2 * columns) ** 2
    log_power = np.log(power + 1e-12 * power.max() + 1e-300)
    areas_px2 = np.geomspace(
        _LEAST_RINGS / _BANDS_PER_PX[0] ** 2, max(rows, columns) / _BANDS_PER_PX[-1], 20_000
    )
    # How far out the rings last is unknown, so several bands vote.
    votes = [
        _prominence(cycles2, log_power, band, areas_px2) * (areas_px2 * band <= max(rows, columns))
        for band in _BANDS_PER_PX
    ]
    prominence = np.linalg.norm(votes, axis=0)
    peaks, _ = signal.find_peaks(prominence, _LEAST_PROMINENCE, distance=200)
    return [
        (float(areas_px2[peak]), float(prominence[peak])) for peak in peaks[np.argsort(-prominence[peaks])]
    ]


def _prominence(
    cycles2: NDArray[np.floating],
    log_power: NDArray[np.floating],
    band: float,
    areas_px2: NDArray[np.floating],
) -> NDArray[np.floating]:
    """Up to the frequency `band`: how far the tone of each lambda z / pixel^2 stands above its neighbours."""
    inside = cycles2 < band**2
    if inside.sum() < 200:
        return np.zeros_like(areas_px2)
    position = cycles2[inside] / band**2
    ring = (position * _SAMPLES).astype(np.intp)
    count = np.bincount(ring, minlength=_SAMPLES)
    total = np.bincount(ring, log_power[inside], _SAMPLES)
    log_position = np.log((np.arange(_SAMPLES) + 0.5) / _SAMPLES + 1e-3)
    trend = np.polynomial.Chebyshev.fit(log_position, total / np.maximum(count, 1), 6, w=np.sqrt(count))
    ripple = (total - count * trend(log_position)) * signal.windows.tukey(_SAMPLES, 0.1)
    padding = 16
    strength = np.abs(fft.rfft(ripple, padding * _SAMPLES))
    rings = np.arange(len(strength)) / padding
    surroundings = np.interp(
        rings, rings[::padding], ndimage.median_filter(strength[::padding], 25, mode="mirror")
    )
    prominence = strength / np.maximum(surroundings, 2 * np.sqrt(count.sum())) * (rings >= _LEAST_RINGS)
    return np.asarray(np.interp(areas_px2 * band**2, rings, prominence, right=0))
