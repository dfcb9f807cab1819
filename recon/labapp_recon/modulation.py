"""What an object's greys do to the light, once the SLM's look-up table is in place."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Modulation:
    """Grey g gives the phase `phase_range_rad` x g / 255.

    A real SLM also dims the light as it delays it: `amplitudes` lists the field's modulus, relative to
    grey 0, at evenly spaced phases from 0 to `phase_range_rad`.
    """

    phase_range_rad: float = math.pi
    amplitudes: tuple[float, ...] = (1.0, 1.0)
