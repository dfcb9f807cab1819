"""Finds aberrations and the board's place from the bright-field frames, without a reconstruction.

For a weak specimen, the spectrum of the frame whose unscattered light passes the pupil P at k is

    F(q) = P*(k) P(k + q) O(q) + P(k) P*(k - q) O*(-q)

Each frequency q has two unknowns and an equation for each frame, so least squares eliminate O.
What is left over depends only on the pupil and the LEDs, and is quick to evaluate.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs
from labapp_recon.ptychography.microscope.leds import moved_board, thinned
from labapp_recon.ptychography.microscope.pupils import (
    MODE_COUNT,
    ZernikePupil,
    defocus_scan_rad,
    zernike_modes,
)
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.scan.forward import Floats

LEAST_FRAMES = 4
LINEAR_RADIUS_PX = 44  # of the pupil, in the spectrum of a region that suits the fit
_MOST_FRAMES = 24
_FREQUENCIES = 1000
_BAND = (0.08, 1.6)  # in pupil radii; uneven light lies below it
_EDGE_WIDTH = 0.06  # in pupil radii
_RIDGE = np.float32(0.02)
_STEP_RAD = 0.02  # of a finite difference
_MOST_MOVE = 0.5  # of the board, in pupil radii or radians, and of the NA
_MOST_ITERATIONS = 12

Vector = NDArray[np.float64]
Sideband = tuple[Floats, Floats]  # the pupil's modulus (frames, frequencies) and its modes, at k + q or k - q


class BrightField:
    """`amplitudes` is (LEDs, rows, columns), and `bright` the numbers of the wholly bright frames."""

    def __init__(self, amplitudes: Floats, microscope: Microscope, bright: NDArray[np.intp]) -> None:
        self._microscope = microscope
        self._leds = thinned(bright, _MOST_FRAMES)
        frames = amplitudes[self._leds]
        rows, columns = frames.shape[1:]
        tapers = (
            ndimage.uniform_filter1d(np.hanning(side) > 0.05, side // 7, output="f4")
            for side in (rows, columns)
        )
        contrasts = frames / (frames.mean((1, 2), keepdims=True) + np.float32(1e-30)) - 1
        spectra = fft.rfft2(contrasts * np.outer(*tapers)).reshape(len(frames), -1)
        cycles_per_px = np.stack(np.meshgrid(fft.fftfreq(rows), fft.rfftfreq(columns), indexing="ij"), -1)
        sines = cycles_per_px.reshape(-1, 2) * microscope.wavelength_m / microscope.pixel_m
        radii = np.hypot(*sines.T) / microscope.numerical_aperture
        power = np.square(np.abs(spectra), dtype=np.float64).mean(0) + 1e-20
        # Frequencies are drawn where the signal stands above the noise, and then count alike.
        odds = (power / (power + 3 * np.quantile(power, 0.1))) ** 2 / (radii + 0.3)
        odds *= (radii > _BAND[0]) & (radii < _BAND[1])
        count = min(_FREQUENCIES, int(np.count_nonzero(odds)))
        drawn = np.random.default_rng(0).choice(len(odds), count, replace=False, p=odds / odds.sum())
        self._frequencies = sines[drawn]
        self._spectra = (spectra[:, drawn] / np.sqrt(power[drawn] * count * len(frames))).astype(np.complex64)

    def misfit(self, setup: Setup, modes_rad: Vector) -> float:
        """The share of the frames' detail that no weak specimen explains."""
        return _power(self._errors(self._sidebands(setup), modes_rad))

    def aberrations(self, setup: Setup) -> ZernikePupil:
        """Fitted from the best of a range of defocus about the setup's own pupil."""
        sidebands = self._sidebands(setup)
        starts = setup.modes_rad + defocus_scan_rad(self._microscope)
        start_rad = min(starts, key=lambda modes_rad: _power(self._errors(sidebands, modes_rad)))
        modes_rad = _least_squares(lambda modes_rad: self._errors(sidebands, modes_rad), start_rad)
        return ZernikePupil(modes_rad, setup.numerical_aperture)

    def aligned(self, setup: Setup, start_rad: Vector) -> Setup:
        """Fits the board's shift, turn and height, and the NA, together with the aberrations."""

        def moved(unknowns: Vector) -> Setup:
            row, column, turn, spread, opening = _MOST_MOVE * np.tanh(unknowns[MODE_COUNT:] / 2)
            aperture = setup.numerical_aperture * (1 + opening)
            sines = moved_board(setup.sines, np.array([row, column]) * aperture, turn, spread)
            pupil = ZernikePupil(unknowns[:MODE_COUNT], aperture)
            return replace(setup, sines=sines, numerical_aperture=aperture, pupil=pupil)

        def errors(unknowns: Vector) -> Floats:
            return self._errors(self._sidebands(moved(unknowns)), unknowns[:MODE_COUNT])

        return moved(_least_squares(errors, np.pad(start_rad, (0, 5))))

    def _sidebands(self, setup: Setup) -> list[Sideband]:
        unscattered: Pairs = -setup.sines[self._leds, None] / setup.numerical_aperture
        sidebands = []
        for sign in (1, -1):
            places = (unscattered + sign * self._frequencies / setup.numerical_aperture).astype(np.float32)
            depths = 1 - np.sqrt(places[..., 0] ** 2 + places[..., 1] ** 2)
            modes = zernike_modes(places)
            modes -= zernike_modes(unscattered)
            sidebands.append((np.clip(depths / _EDGE_WIDTH + 0.5, 0, 1), modes))
        return sidebands

    def _errors(self, sidebands: list[Sideband], modes_rad: Vector) -> Floats:
        transfers = []
        for (modulus, modes), sign in zip(sidebands, (1, -1), strict=True):
            phase_rad = np.tensordot((sign * modes_rad).astype(np.float32), modes, 1)
            transfers.append(modulus * np.cos(phase_rad) + 1j * (modulus * np.sin(phase_rad)))
        upper, lower = transfers
        upper_power, lower_power = ((modulus * modulus).sum(0) + _RIDGE for modulus, _ in sidebands)
        overlap = (upper.conj() * lower).sum(0)
        on_upper, on_lower = ((transfer.conj() * self._spectra).sum(0) for transfer in transfers)
        determinant = upper_power * lower_power - np.abs(overlap) ** 2
        errors = self._spectra - upper * ((lower_power * on_upper - overlap * on_lower) / determinant)
        errors -= lower * ((upper_power * on_lower - overlap.conj() * on_upper) / determinant)
        return np.asarray(errors.ravel().view(np.float32))


def _power(errors: Floats) -> float:
    return float(errors @ errors)


def _least_squares(errors_at: Callable[[Vector], Floats], unknowns: Vector) -> Vector:
    """Gauss-Newton with long steps allowed: the errors stay large, so that SciPy's trust regions crawl."""
    errors = errors_at(unknowns)
    for _ in range(_MOST_ITERATIONS):
        changes = np.array(
            [errors_at(unknowns + step) - errors for step in _STEP_RAD * np.eye(len(unknowns))]
        )
        normal = (changes @ changes.T).astype(np.float64)
        normal += (1e-3 * normal.diagonal().mean() + 1e-20) * np.eye(len(unknowns))
        step = -_STEP_RAD * np.linalg.solve(normal, changes @ errors)
        step /= max(np.abs(step).max() / 0.3, 1)
        trials = [(trial := unknowns + length * step, errors_at(trial)) for length in (0.5, 1, 2.5)]
        best, least = min(trials, key=lambda trial: _power(trial[1]))
        if not _power(least) < 0.998 * _power(errors):
            break
        unknowns = best
        errors = least
    return unknowns
