"""Checks what the user stated of a microscope against its frames.

Fast estimates propose each change. It is made only if reconstructions of several regions bear it out.
"""

import math
from dataclasses import replace

import numpy as np

from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.bright_field import LEAST_FRAMES, LINEAR_RADIUS_PX, BrightField
from labapp_recon.ptychography.microscope.exposures import with_exposures
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs, tangents_of
from labapp_recon.ptychography.microscope.leds import brightness
from labapp_recon.ptychography.microscope.options import LED_AXES, EpryOptions
from labapp_recon.ptychography.microscope.pupils import ZernikePupil, defocus_scan_rad
from labapp_recon.ptychography.microscope.readings import Reading, readings
from labapp_recon.ptychography.microscope.search import STRIDES, board_moves, pupil_moves, searched
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.microscope.spreading import badnesses, measured_curvature
from labapp_recon.ptychography.microscope.trials import (
    Read,
    Trials,
    detailed_regions,
    position_m,
    region_at,
    side_for,
)

# Gains in `Tile.score`, the logarithm of a typical frame's residual.
_OVERRULES = 0.15
_REFINES = 0.03
_WHOLLY_BRIGHT = 0.7
_CLEAR = 0.4  # in `badnesses`
_NOTEWORTHY = 0.08  # a relative change of the board or the NA
_HOPELESS = 3  # in `Residuals.misfit`
_WEAK_SPECIMEN = 0.2  # the most `BrightField.misfit` at which its board needs only a polish
_AS_GOOD_AS_COLLIMATED_M = 0.4


def _moves_noted(before: Setup, after: Setup) -> list[str]:
    """A note if the refinement went so far that something was probably misstated."""
    old, new = (tangents_of(setup.sines) @ (1j, 1) for setup in (before, after))
    change = np.vdot(old - old.mean(), new) / (np.vdot(old - old.mean(), old) + 1e-30)
    opening = after.numerical_aperture / before.numerical_aperture
    if len(old) < 2 or max(abs(change - 1), abs(opening - 1)) < _NOTEWORTHY:
        return []
    return [
        f"The frames show the board turned by {np.angle(change, deg=True):z.1f} degrees, its angles "
        f"{abs(change):.2f} times the stated ones, and an NA of {after.numerical_aperture:.3g}. "
        "A wrong pixel, magnification or wavelength would look the same."
    ]


class Survey:
    """`setup` is the outcome, and `notes` say where it differs from what was `stated`."""

    def __init__(
        self,
        read: Read,
        microscope: Microscope,
        stated: Setup,
        options: EpryOptions,
        *,
        known_pupil: bool,
    ) -> None:
        self._read = read
        self._microscope = microscope
        self._stated = stated
        self._options = options
        self._known_pupil = known_pupil
        self.setup = stated
        self.notes = list[str]()
        self.led_axes = "as-given"
        self.phase_sign_known = True
        size_px = side_for(LINEAR_RADIUS_PX, microscope)
        self._levels = brightness(read(region_at(np.zeros(2), size_px, microscope)))
        self.bright = np.flatnonzero(self._levels > _WHOLLY_BRIGHT)
        self._regions = detailed_regions(read, microscope)
        self._trials = Trials(read, microscope, self._regions, stated)
        region = region_at(position_m(self._regions[0], microscope) / microscope.pixel_m, size_px, microscope)
        self._linear_at_m = position_m(region, microscope)
        usable = len(self.bright) >= LEAST_FRAMES
        self._linear = BrightField(read(region), microscope, self.bright) if usable else None

    def run(self, progress: Progress) -> None:
        stage = "Checking the LEDs and the pupil"
        progress(stage, 0, 3)
        exposure_notes = self._choose_reading()
        chosen = self.setup
        progress(stage, 1, 3)
        self._refine()
        self.notes += _moves_noted(chosen, self.setup)
        progress(stage, 2, 3)
        evidence = self._find_curvature(
            np.zeros(2) if self.setup.sines is chosen.sines else self._linear_at_m
        )
        if self._options.led_axes is None:
            self._settle_sign(evidence)
        if self.setup is not chosen:
            self.setup, exposure_notes = with_exposures(self._trials, self.setup)
        self.notes += exposure_notes
        progress(stage, 3, 3)

    def _choose_reading(self) -> list[str]:
        """Returns the notes on exposures, which hold only while the setup stays as it is."""
        rivals = [
            self._focused(each)
            for each in readings(self._stated, self._microscope, self._levels, self._options)
        ]
        given = rivals[0][1]
        best = min(rivals, key=lambda rival: rival[0])[1]
        trials = (
            self._trials if best is given else Trials(self._read, self._microscope, self._regions, best.setup)
        )
        chosen, exposure_notes = self._adjusted(trials, given)
        if best is not given:
            rival, its_notes = self._adjusted(trials, best)
            gains = trials.gains(chosen.setup, rival.setup)
            # The less bad of two wrong tables is no correction.
            if gains.min() > 0 and gains.mean() > _OVERRULES and trials.misfit(rival.setup) < _HOPELESS:
                before, after = (trials.typical_residual(each.setup) for each in (chosen, rival))
                chosen = rival.changed(f"A frame's typical residual falls from {before:.3g} to {after:.3g}.")
                exposure_notes = its_notes
                self._trials = trials
        self.setup = chosen.setup
        self.led_axes = chosen.led_axes
        self.notes += chosen.notes
        return exposure_notes

    def _focused(self, reading: Reading) -> tuple[float, Reading]:
        """A quick measure of the reading's misfit, and the reading with the pupil that suits it."""
        setup = reading.setup
        if self._linear:
            seen = setup.at(self._linear_at_m)
            pupil = self._linear.aberrations(seen)
            misfit = self._linear.misfit(seen, pupil.modes_rad)
        else:
            pupils = [
                ZernikePupil(modes_rad, setup.numerical_aperture)
                for modes_rad in defocus_scan_rad(self._microscope)
            ]
            scores = [self._trials.quick_score(replace(setup, pupil=pupil)) for pupil in pupils]
            pupil = pupils[np.argmin(scores)]
            misfit = min(scores)
        return misfit, replace(reading, setup=replace(setup, pupil=pupil))

    def _adjusted(self, trials: Trials, reading: Reading) -> tuple[Reading, list[str]]:
        """With its exposures, and the stated pupil unless its own is better; and the notes on exposures."""
        found, notes = with_exposures(trials, reading.setup)
        stated = replace(found, pupil=self._stated.pupil)
        if self._known_pupil and trials.favour(stated, found, _OVERRULES):
            note = "The frames fit another pupil better than the stated pupil or defocus, so that is used."
            return replace(reading, setup=found).changed(note), notes
        better = not self._known_pupil and trials.gains(stated, found).mean() > 0
        return replace(reading, setup=found if better else stated), notes

    def _refine(self) -> None:
        fixed_pupil = self._known_pupil and self.setup.pupil is self._stated.pupil
        strides = STRIDES
        moves = []
        if not self._options.fixed_leds:
            moves += board_moves(self.setup.of(self._trials.inner))
            if self._linear:
                seen = self.setup.at(self._linear_at_m)
                found = self._linear.aligned(seen, self._linear.aberrations(seen).modes_rad)
                if self._linear.misfit(found, found.modes_rad) < _WEAK_SPECIMEN:
                    strides = STRIDES[-1:]
                found = found.at(-self._linear_at_m)
                self._adopt(replace(found, pupil=self.setup.pupil) if fixed_pupil else found)
        if not fixed_pupil:
            moves += pupil_moves(1 if self._linear else 5)
        self._adopt(searched(self._trials, self.setup, moves, strides))

    def _adopt(self, found: Setup) -> None:
        if self._trials.favour(self.setup, found, _REFINES):
            self.setup = found

    def _find_curvature(self, anchor_m: Pairs) -> float:
        """The LEDs keep their directions as seen from `anchor_m`, where they were found.

        Returns the evidence, in `badnesses`, that the light spreads rather than converges.
        """
        measured = measured_curvature(self._read, self._microscope, self.setup, self.bright)
        if height_m := self._microscope.led_height_m:
            setups = [self.setup.bent(sign / height_m, anchor_m) for sign in (1, 0, -1)]
            if measured is None:
                spreading, collimated, converging = badnesses(self._read, self._microscope, setups)
                # A table that had to be corrected says nothing of its signs.
                trust = _CLEAR if self.led_axes == "as-given" else 0
                self.setup = setups[np.argmin([spreading, collimated + _CLEAR, converging + trust])]
                return float(converging - spreading) if self.setup.curvature else 0.0
            self.setup = min(setups, key=lambda setup: abs(setup.curvature - measured))
        elif measured and 1 / abs(measured) < _AS_GOOD_AS_COLLIMATED_M:
            self.setup = self.setup.bent(measured, anchor_m)
            self.notes.append(
                f"The LEDs' height is not stated; their light spreads as from {1e3 / abs(measured):.0f} mm."
            )
        return math.copysign(math.inf, self.setup.curvature) if self.setup.curvature else 0.0

    def _settle_sign(self, evidence: float) -> None:
        """A table and its negative fit alike, unless the light is seen to spread from the LEDs."""
        names = list(LED_AXES)
        twin = names[names.index(self.led_axes) + 1]
        self.phase_sign_known = abs(evidence) > _CLEAR or (
            self.led_axes == "as-given" and evidence > -_CLEAR / 2
        )
        if self.setup.curvature < 0:
            if self.phase_sign_known:
                self.notes.append("The light seems to converge, so the LED table's signs are reversed.")
            self.led_axes, twin = twin, self.led_axes
            self.setup = self.setup.twin()
        if self.led_axes != "as-given":
            self.notes.append(f"The table was corrected as by the LED axes {self.led_axes}.")
        if not self.phase_sign_known:
            self.notes.append(
                f"The phase's SIGN IS UNKNOWN: the LED axes {twin} fit as well, and reverse it."
            )
