"""An aperture-scan bench's geometry and leak, from pictures of the sample holder's empty window."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, optimize

from labapp_calibration.fits.frames import Floats, Image
from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.relay import CLOSED, Pair, Relay

_SQUARENESS = (0.33, 0.52)  # |sum z^4| / sum |z|^4 is 3/7 for a square, and 0 for a disc
_NEAREST_GHOST_PX = 4
_WORST_GHOST_PX = 0.6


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


def fitted_leak(
    relay: Relay, plain: Image, panels: Sequence[NDArray[np.uint8]], pictures: Sequence[Sequence[Image]]
) -> tuple[Relay, list[Image], float]:
    """The relay with the leak that explains the pictures best; its own pictures; and the share left over.

    The leak beats with the light of each aperture, which shows its phase. Each panel has two pictures.
    """
    window = amplitude_of(plain).clip(0)
    passed = np.array(
        [replace(relay, leak=0).filtered(window, 1 - panel / np.float32(CLOSED)) for panel in panels]
    )
    measured = np.array(pictures)
    measured -= measured.mean((2, 3), keepdims=True)  # the camera's offset drifts
    weights = 1 / np.sum(measured**2, (1, 2, 3))

    def shared(pairs: Image) -> float:
        """The power that both pictures of each pair hold, which leaves their noise out."""
        return float(weights @ np.sum(pairs[:, 0] * pairs[:, 1], (1, 2)))

    def modelled(leak: Floats) -> Image:
        return np.asarray(np.abs(passed + np.complex64(complex(*leak)) * (window - passed)) ** 2)

    def unexplained(leak: Floats) -> float:
        model = modelled(leak)[:, None]
        return shared(model - model.mean((2, 3), keepdims=True) - measured) / abs(shared(measured))

    turns = np.linspace(-math.pi, math.pi, 8, endpoint=False)
    start = min((relay.leak * np.array([math.cos(turn), math.sin(turn)]) for turn in turns), key=unexplained)
    simplex = start + np.array([(0, 0), (0.01, 0), (0, 0.01)])
    best = optimize.minimize(unexplained, start, method="Nelder-Mead", options={"initial_simplex": simplex})
    leak = complex(*best.x)
    found = replace(relay, leak=min(abs(leak), 0.9), leak_phase_rad=float(np.angle(leak)))
    return found, list(modelled(best.x)), max(float(best.fun), 0.0)
