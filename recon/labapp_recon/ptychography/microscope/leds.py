"""What an LED table may have wrong, and what the frames' brightness says of it."""

import math

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.microscope.geometry import Pairs, centred_grid, direction_sines, tangents_of
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.scan.forward import Floats

_RIM = 0.06  # of the NA: an LED so near the pupil's edge may be bright or dark
_SPECKLE_CONTRAST = 0.75
_CENTRE_STEPS = 25


def thinned(leds: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    places: NDArray[np.float64] = np.linspace(0, len(leds) - 1, min(most, len(leds)))
    return leds[places.round().astype(np.intp)]


def moved_board(sines: Pairs, shift: Pairs, turn: float = 0.0, spread: float = 0.0) -> Pairs:
    """`shift` is in units of the board's height, `turn` in radians, and `spread` a relative scale."""
    mixing: Pairs = np.array([[1 + spread, turn], [-turn, 1 + spread]])
    return direction_sines(tangents_of(sines) @ mixing + shift, 1.0)


def other_way_back(sines: Pairs) -> Pairs | None:
    """A snake for a raster, and a raster for a snake. None for a table that does not run line by line."""
    steps = np.diff(tangents_of(sines), axis=0)
    if len(steps) < 3:
        return None
    # A line ends where the step has a part across the first line.
    first: Pairs = steps[0]
    normal: Pairs = np.array([first[1], -first[0]])
    across: Pairs = np.abs(steps @ normal)
    lines = np.split(sines, np.flatnonzero(across > math.hypot(*first) ** 2 / 2) + 1)
    if len(lines) < 2 or min(map(len, lines)) < 2:
        return None
    return np.concatenate([line[::-1] if number % 2 else line for number, line in enumerate(lines)])


def brightness(amplitudes: Floats) -> NDArray[np.float64]:
    """Each frame's mean intensity over a bright-field frame's; 0 for dark field exposed for longer."""
    intensities: NDArray[np.float64] = np.square(amplitudes[:, ::2, ::2], dtype=np.float64)
    means: NDArray[np.float64] = intensities.mean((1, 2)) + 1e-300
    contrasts: NDArray[np.float64] = intensities.std((1, 2)) / means
    least = contrasts[means > means.max() / 10].min()
    means[contrasts > max(_SPECKLE_CONTRAST, 1.4 * least)] = 0
    return np.asarray(means / np.median(means[means > means.max() / 2]))


def disagrees(setup: Setup, bright: NDArray[np.bool_]) -> int:
    """How many frames are bright though their LEDs lie outside the pupil, or dark though inside."""
    return int(np.where(bright, setup.radii > 1 + _RIM, setup.radii < 1 - _RIM).sum())


def bright_disc(setup: Setup, bright: NDArray[np.bool_]) -> tuple[Pairs, float] | None:
    """The shift of the board, and the NA, with which just the `bright` LEDs shine into the objective.

    The stated NA stands if a shift is enough. None if the bright LEDs form no disc.
    """
    stated = setup.numerical_aperture
    tangents = tangents_of(setup.sines)
    middle: Pairs = tangents[bright].mean(0)
    reach = max(float(np.hypot(*(tangents[bright] - middle).T).max()), stated)
    shifts: Pairs = (
        centred_grid(np.full(2, _CENTRE_STEPS)).reshape(-1, 2) * reach / (2 * _CENTRE_STEPS) - middle
    )
    near = np.hypot(*(tangents - middle).T) < 3 * reach
    radii: NDArray[np.float64] = np.linalg.norm(
        direction_sines(tangents[near] + shifts[:, None], 1.0), axis=-1
    )
    last_bright = radii[:, bright[near]].max(1)
    first_dark = radii[:, ~bright[near]].min(1, initial=3 * reach)
    room = np.minimum(stated - last_bright, first_dark - stated)
    if room.max() > -_RIM * stated / 2:
        return shifts[room >= min(room.max(), 0)].mean(0), stated
    room = first_dark - last_bright
    best = room.argmax()
    if room[best] < -2 * _RIM * last_bright[best] or bright[near].all():
        return None
    return shifts[best], float(last_bright[best] + first_dark[best]) / 2
