"""An aperture-scan bench's geometry, leak and aberration, from pictures of the holder's empty window."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, optimize

from labapp_calibration.fits.frames import Floats, Image
from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.relay import TERM_COUNT, Pair, Relay, wavefront_terms

_SQUARENESS = (0.33, 0.52)  # |sum z^4| / sum |z|^4 is 3/7 for a square, and 0 for a disc
_NEAREST_GHOST_PX = 4
_WORST_GHOST_PX = 0.6
_LEAST_ABERRATION_SHARE = 0.01  # of the test pictures' variance; what explains less is left out


def amplitude_of(picture: Image) -> Image:
    """Noise around zero keeps its sign, so that darkness averages to nothing."""
    floor = np.float32(1e-3 * picture.max())
    return np.asarray(picture / np.sqrt(np.abs(picture) + floor), np.float32)


def window_in(picture: Image) -> tuple[Pair, float, float]:
    """The bright square's centre, side and turn in degrees, from its moments."""
    amplitude = amplitude_of(picture)
    white = np.median(amplitude[amplitude > np.quantile(amplitude, 0.99) / 2])
    inside = np.clip((amplitude / white - 0.2) / 0.6, 0, 1)
    if max(edge.max() for edge in (inside[:2], inside[-2:], inside[:, :2], inside[:, -2:])) > 0.5:
        raise LabError(
            "The camera does not see the holder's window with darkness all around it. Put the empty holder "
            "in, and centre its window on the camera."
        )
    row, column = map(float, ndimage.center_of_mass(inside))
    rows, columns = np.indices(inside.shape)
    powers = inside * ((rows - row) + 1j * (columns - column)) ** 4
    if not _SQUARENESS[0] < abs(powers.sum()) / np.abs(powers).sum() < _SQUARENESS[1]:
        raise LabError("What the camera sees is not one bright square. Take any sample out of the holder.")
    return (row, column), math.sqrt(inside.sum()), math.degrees(np.angle(-powers.sum()) / 4)


def ghost_shift_px(plain: Image, through_grating: Image) -> Floats:
    """A grating on the SLM adds two faint copies of the window. Returns the shift of either one."""
    first, second = (fft.fft2(amplitude_of(picture)) for picture in (plain, through_grating))
    power = np.abs(first) ** 2
    response = (second * first.conj()).real / (power + np.quantile(power, 0.9))
    blurred = ndimage.fourier_gaussian(response, 1.0)
    copies = fft.fftshift(fft.ifft2(blurred).real)
    middle = np.array(copies.shape) // 2
    offsets = np.moveaxis(np.indices(copies.shape), 0, -1) - middle
    # The window's edges draw a cross through the middle, which the gratings' directions avoid.
    allowed = np.abs(offsets).min(-1) >= _NEAREST_GHOST_PX
    start = offsets.reshape(-1, 2)[np.argmax(np.where(allowed, copies, -np.inf))]
    rows, columns = (fft.fftfreq(side) for side in copies.shape)

    def depth(shift: Floats) -> float:
        down, across = np.exp(2j * np.pi * rows * shift[0]), np.exp(2j * np.pi * columns * shift[1])
        return -float((down @ blurred @ across).real)

    simplex = start + np.array([(0, 0), (0.4, 0), (0, 0.4)])
    options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": math.inf}
    return np.asarray(optimize.minimize(depth, start, method="Nelder-Mead", options=options).x)


def frequency_scale(gratings: Floats, shifts_px: Floats, nominal: Relay) -> tuple[Pair, Pair]:
    """`gratings` are in cycles per SLM pixel, and equal the shifts times `Relay.cycles_per_slm_px`.

    Each shift is known but for its sign. So is the result, which takes the sign of the nominal one.
    """
    fits = []
    for signs in product((1, -1), repeat=len(gratings) - 1):
        signed = shifts_px * np.array([1, *signs])[:, None]
        inverse = np.linalg.lstsq(gratings, signed)[0]
        fits.append((float(np.abs(gratings @ inverse - signed).max()), inverse))
    error_px, inverse = min(fits, key=lambda fit: fit[0])
    stretches = np.linalg.svd(inverse, compute_uv=False)
    if error_px > _WORST_GHOST_PX or stretches[1] < 0.7 * stretches[0]:
        raise LabError(
            "Gratings on the SLM do not shift the window's image as they should. Check that the SLM stands "
            "in the Fourier plane, and the focal length and pixel sizes in the bench file."
        )
    scale = np.linalg.inv(inverse)
    # Where the first row of the matrix is largest, it is given the nominal sign.
    sign = np.sign(scale[0, np.abs(scale[0]).argmax()] * nominal.cycles_per_slm_px[0][0])
    (a, b), (c, d) = (sign * scale).tolist()
    return (a, b), (c, d)


class _TestApertures:
    """The empty window through each panel, modelled and measured. Each panel has two pictures.

    `values` are the leak's two parts; then, if any, the window's growth in pixels and the aberration.
    """

    def __init__(
        self,
        relay: Relay,
        beam: Image,
        light: float,
        panels: Sequence[NDArray[np.uint8]],
        pictures: Sequence[Sequence[Image]],
    ) -> None:
        self._relay, self._beam, self._light = relay, beam, light
        self._padded = [fft.next_fast_len(side * 3 // 2) for side in beam.shape]
        cycles = relay.spectrum_cycles(self._padded)
        self._open = np.array([relay.openness(panel, cycles) for panel in panels])
        self._pairs = _centred(np.array(pictures))
        self._weights = np.sum(self._pairs**2, (1, 2, 3), keepdims=True) ** -0.5
        self._window = lru_cache(maxsize=2)(self._spectrum_and_terms)

    def _spectrum_and_terms(self, side_px: float) -> tuple[NDArray[np.complex64], Image]:
        relay = replace(self._relay, window_side_px=side_px)
        window = relay.window_share(self._beam.shape) * np.sqrt(self._beam.clip(0))
        window *= math.sqrt(self._light / np.sum(window**2))
        terms = wavefront_terms(*relay.spectrum_cycles(self._padded))
        return fft.fft2(window.astype(np.float32), self._padded), terms

    def relay(self, values: Floats) -> Relay:
        leak = complex(*values[:2])
        return replace(
            self._relay,
            leak=min(abs(leak), 0.9),
            leak_phase_rad=cmath.phase(leak),
            window_side_px=self._relay.window_side_px + float(values[2:3].sum()),
            aberration_rad=tuple(values[3:].tolist()),
        )

    def modelled(self, values: Floats) -> Image:
        relay = self.relay(values)
        spectrum, terms = self._window(relay.window_side_px)
        if relay.aberration_rad:
            spectrum = spectrum * np.exp(1j * np.tensordot(values[3:].astype(np.float32), terms, 1))
        fields = fft.ifft2(spectrum * (relay.leak_field + (1 - relay.leak_field) * self._open))
        rows, columns = self._beam.shape
        return np.asarray(np.abs(fields[:, :rows, :columns]) ** 2)

    def _errors(self, values: Floats) -> Image:
        return np.asarray((_centred(self.modelled(values))[:, None] - self._pairs) * self._weights)

    def unexplained(self, values: Floats) -> float:
        """Of the power that both pictures of each pair hold, which leaves their noise out."""
        left, whole = (
            float(pairs.prod(1).sum()) for pairs in (self._errors(values), self._pairs * self._weights)
        )
        return left / abs(whole)

    def fitted(self, start: Floats) -> Floats:
        def errors(shifted: Floats) -> Image:
            return np.asarray(self._errors(shifted - 10).mean(1).ravel())

        # Far from zero, SciPy's relative steps are all large enough for single precision.
        found = optimize.least_squares(
            errors, start + 10, x_scale="jac", diff_step=1e-4, ftol=1e-3, max_nfev=20
        )
        return np.asarray(found.x - 10)


def _centred(pictures: Image) -> Image:
    """The camera's offset drifts."""
    return np.asarray(pictures - pictures.mean((-2, -1), keepdims=True))


def fitted_pupil(
    relay: Relay,
    plain: Image,
    beam: Image,
    panels: Sequence[NDArray[np.uint8]],
    pictures: Sequence[Sequence[Image]],
) -> tuple[Relay, Image, float]:
    """The relay with the leak and aberration that fit best; its own pictures; and the share left over.

    The leak beats with the light of each aperture, which shows the phases of both. `plain` is the empty
    window through the open panel, and `beam` the picture without the holder.
    """
    test = _TestApertures(relay, beam, float(plain.sum()), panels, pictures)
    turns = np.linspace(-math.pi, math.pi, 8, endpoint=False)
    leaks = (relay.leak * np.array([math.cos(turn), math.sin(turn)]) for turn in turns)
    perfect = test.fitted(min(leaks, key=test.unexplained))
    aberrated = test.fitted(np.pad(perfect, (0, 1 + TERM_COUNT)))
    matters = test.unexplained(perfect) - test.unexplained(aberrated) > _LEAST_ABERRATION_SHARE
    best = aberrated if matters else perfect
    return test.relay(best), test.modelled(best), max(test.unexplained(best), 0.0)
