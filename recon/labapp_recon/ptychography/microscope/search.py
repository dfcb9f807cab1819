"""Walks a setup downhill by quick reconstructions. Unlike the linear fit, they hold for thick specimens."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from labapp_recon.ptychography.microscope.geometry import Pairs
from labapp_recon.ptychography.microscope.leds import moved_board
from labapp_recon.ptychography.microscope.pupils import MODE_COUNT, ZernikePupil
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.microscope.trials import Trials

STRIDES: tuple[float, ...] = (0.06, 0.03, 0.015)  # in pupil radii at a typical LED
_RAD_PER_RADIUS = 5
_WORTH_A_STEP = 0.01  # in `Tile.score`
_LONGEST_WALK = 5

Move = Callable[[Setup, float], Setup]


def board_moves(taking_part: Setup) -> list[Move]:
    """The board's turn, height and shift."""
    numerical_aperture = taking_part.numerical_aperture
    typical = max(float(taking_part.radii.mean()), 0.1) * numerical_aperture

    def move(direction: Pairs, setup: Setup, stride: float) -> Setup:
        turn, spread, *shift = direction * stride * numerical_aperture
        return replace(
            setup, sines=moved_board(setup.sines, np.array(shift), turn / typical, spread / typical)
        )

    return [partial(move, direction) for direction in np.eye(4)]


def pupil_moves(mode_count: int) -> list[Move]:
    def move(direction: Pairs, setup: Setup, stride: float) -> Setup:
        modes_rad = setup.modes_rad + direction * stride * _RAD_PER_RADIUS
        return replace(setup, pupil=ZernikePupil(modes_rad, setup.numerical_aperture))

    return [partial(move, direction) for direction in np.eye(MODE_COUNT)[:mode_count]]


def searched(trials: Trials, setup: Setup, moves: list[Move], strides: tuple[float, ...]) -> Setup:
    least = trials.quick_score(setup)
    for stride in strides:
        for move in moves:
            start = setup
            for sign in (1, -1):
                for _ in range(_LONGEST_WALK):
                    trial = move(setup, sign * stride)
                    if (score := trials.quick_score(trial)) > least - _WORTH_A_STEP:
                        break
                    setup = trial
                    least = score
                if setup is not start:
                    break
    return setup
