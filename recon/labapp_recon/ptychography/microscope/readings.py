"""The ways in which an LED table may have been meant."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.microscope.leds import bright_disc, disagrees, moved_board, other_way_back
from labapp_recon.ptychography.microscope.options import LED_AXES, EpryOptions
from labapp_recon.ptychography.microscope.setups import Setup

_AXIS_FAULTS = {
    "flip-rows": "one axis of the LED table is flipped",
    "swap": "the LED table's rows and columns are swapped",
    "swap-flip-rows": "the LED table's rows and columns are swapped, and one of them is flipped",
}


@dataclass(frozen=True)
class Reading:
    setup: Setup
    notes: tuple[str, ...] = ()  # on how it differs from what was stated
    led_axes: str = "as-given"

    def changed(self, note: str, **of_setup: Any) -> Self:
        return replace(self, setup=replace(self.setup, **of_setup), notes=(*self.notes, note))


def readings(
    stated: Setup, microscope: Microscope, levels: NDArray[np.float64], options: EpryOptions
) -> list[Reading]:
    """The first is the table as stated. `levels` is each frame's brightness, 1 in the bright field."""
    given = Reading(stated)
    found = [given] if options.fixed_leds else _by_brightness(given, microscope, levels > 0.5)
    for reading, name in product(tuple(found), () if options.led_axes else _AXIS_FAULTS):
        sines = reading.setup.sines @ np.transpose(LED_AXES[name])
        turned = reading.changed(f"The frames show that {_AXIS_FAULTS[name]}.", sines=sines)
        found.append(replace(turned, led_axes=name))
    return [given, *(reading for reading in found if reading is not given)]


def _by_brightness(given: Reading, microscope: Microscope, bright: NDArray[np.bool_]) -> list[Reading]:
    """The orders, places and apertures that agree best with which frames are bright."""
    found = [given]
    if (sines := other_way_back(given.setup.sines)) is not None:
        note = "The frames show that every second line of LEDs ran the other way: snake order for raster."
        found.append(given.changed(note, sines=sines))
    found += [each for reading in found for each in _centred(reading, microscope, bright)]
    faults = [disagrees(each.setup, bright) for each in found]
    return [each for each, count in zip(found, faults, strict=True) if count <= min(faults) + 1]


def _centred(reading: Reading, microscope: Microscope, bright: NDArray[np.bool_]) -> Iterator[Reading]:
    """Readings in which just the bright frames' LEDs shine into the objective, unless that is so already."""
    if not disagrees(reading.setup, bright) or (disc := bright_disc(reading.setup, bright)) is None:
        return
    stated = reading.setup.numerical_aperture
    shift, aperture = disc
    shows = "The frames' brightness shows"
    if np.hypot(*shift) > 0.1 * stated:
        height_m = microscope.led_height_m
        row, column = shift.round(3) * (height_m * 1e3 if height_m else 1)
        place = f"({row:z.2g}, {column:z.2g}) {'mm' if height_m else 'of its height'}"
        note = f"{shows} that the board lies {place} from its stated place, as (row, column)."
        reading = reading.changed(note, sines=moved_board(reading.setup.sines, shift))
    if aperture == stated:
        yield reading
        return
    if aperture <= microscope.wavelength_m / (2 * microscope.pixel_m):
        note = f"{shows} an NA of about {aperture:.2g}, not {stated:g}."
        yield reading.changed(note, numerical_aperture=aperture)
    scale = stated / aperture
    note = f"{shows} that the LEDs' angles are about {scale:.2g} times those of the stated pitch and height."
    yield reading.changed(note, sines=moved_board(reading.setup.sines, np.zeros(2), spread=scale - 1))
