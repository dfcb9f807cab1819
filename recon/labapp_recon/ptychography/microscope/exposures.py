"""Finds exposures that the LED table does not state, from where the frames' spectra overlap."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.microscope.epry import Tile
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.microscope.trials import SETTLED_SWEEPS, Trials

_UNLIT = 0.05  # of a bright-field frame's mean
_UNEVEN = 0.03  # the spread of the logarithms of the bright-field frames' means
_NOTICEABLE = math.log(1.5)
_INNER_RING = 1.6  # in pupil radii: dark-field frames this near overlap the bright field well
_GAIN = 0.1  # in `Tile.score`
_EACH_FRAME_GAIN = 0.25


def with_exposures(trials: Trials, setup: Setup) -> tuple[Setup, list[str]]:
    """The setup with the fewest different exposures that the frames call for, and notes on them."""
    if np.ptp(setup.exposures):
        setup = replace(setup, exposures=np.ones_like(setup.exposures))
    levels: NDArray[np.float64] = np.where(
        setup.bright, trials.mean_intensities / np.median(trials.mean_intensities[setup.bright]), 1
    )
    unlit = levels < _UNLIT
    if 0 < unlit.sum() <= setup.bright.sum() / 4 and trials.favour(
        setup, rest := replace(setup, exposures=np.where(unlit, 0.0, 1.0)), _GAIN
    ):
        setup = rest
    bright = setup.bright
    dark = setup.dark
    if np.log(levels[bright]).std() > _UNEVEN:
        even = replace(setup, exposures=setup.exposures * levels)
        setup = even if trials.favour(setup, even, _GAIN) else setup
    notes = _notes(setup.exposures)
    if not dark.any():
        return setup, notes

    radii = setup.radii
    lit = setup.exposures > 0
    logs: NDArray[np.float64] = np.log(
        trials.tile(setup, all_leds=True).fitted_exposures() * np.where(lit, setup.exposures, 1)
    )
    logs -= np.median(logs[bright])
    ring = logs[dark & (radii <= max(_INNER_RING, radii[dark].min() * 1.1))]
    step = float(np.median(ring))
    if abs(step) > _NOTICEABLE:
        stepped = dark | (~bright & (np.abs(logs - step) < np.abs(logs)))
        trial = replace(setup, exposures=setup.exposures * np.exp(step * stepped))
        if trials.favour(setup, trial, _GAIN) and trials.gains(setup, trial, Tile.bright_score).min() > 0:
            setup = trial
            notes.append(
                f"The dark-field frames are {math.exp(step):.3g} times as bright as the bright field "
                "implies, as if their exposure differed. That was divided out."
            )

    # Whatever the model leaves out makes the outer frames seem too dim, and raising them would add ringing.
    logs[dark] = np.maximum(logs[dark], ring.min())
    if np.quantile(np.abs(logs[bright | dark] - np.log(setup.exposures[bright | dark])), 0.9) > _NOTICEABLE:
        trial = replace(setup, exposures=np.exp(logs) * lit)
        before, after = (
            trials.tile(each, -1, all_leds=True).solve(SETTLED_SWEEPS).score for each in (setup, trial)
        )
        if after < before - _EACH_FRAME_GAIN and trials.gains(setup, trial).mean() > -_GAIN:
            return trial, _notes(trial.exposures)
    return setup, notes


def _notes(exposures: NDArray[np.float64]) -> list[str]:
    notes = [
        f"Frame {led} is dark though its LED lies in the bright field, and was left out."
        for led in np.flatnonzero(exposures == 0)
    ]
    spread = exposures.max() / exposures[exposures > 0].min()
    if math.log(spread) > _NOTICEABLE:
        notes.append(
            f"The frames' exposures, or the LEDs' powers, differ by up to {spread:.1f} times. "
            "That was divided out."
        )
    return notes
