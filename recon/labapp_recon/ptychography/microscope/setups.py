"""A microscope's setup: at first what the user stated, and then what its frames show."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labapp_recon.ptychography.microscope.geometry import Pairs, seen_from
from labapp_recon.ptychography.microscope.pupils import MODE_COUNT, Pupil, ZernikePupil


@dataclass(frozen=True, eq=False)
class Setup:
    """`sines` (LEDs, 2) are the LEDs' directions from the field's centre."""

    sines: Pairs
    numerical_aperture: float
    pupil: Pupil
    exposures: NDArray[np.float64]  # (LEDs,), relative, and divided out; 0 for an LED that stayed dark
    curvature: float = 0.0  # of the light's wavefront, in 1/m

    def at(self, position_m: Pairs) -> Self:
        """As seen from a point off the field's centre."""
        return replace(self, sines=seen_from(self.sines, position_m, self.curvature))

    @property
    def radii(self) -> NDArray[np.float64]:
        """How far each LED lies from the axis, in pupil radii. Beyond 1 is the dark field."""
        return np.asarray(np.hypot(*self.sines.T) / self.numerical_aperture).round(6)

    @property
    def bright(self) -> NDArray[np.bool_]:
        """The LEDs that are safely in the bright field."""
        lit = self.exposures > 0
        return lit & (self.radii <= max(0.8, self.radii[lit].min()))

    @property
    def dark(self) -> NDArray[np.bool_]:
        """The LEDs that are safely in the dark field."""
        return (self.exposures > 0) & (self.radii > 1.1)

    @property
    def modes_rad(self) -> NDArray[np.float64]:
        """The pupil's Zernike modes, as far as they are known."""
        return self.pupil.modes_rad if isinstance(self.pupil, ZernikePupil) else np.zeros(MODE_COUNT)

    def bent(self, curvature: float, anchor_m: Pairs) -> Self:
        """With another curvature, and the same directions as seen from `anchor_m`."""
        if curvature == self.curvature:
            return self
        return replace(self.at(anchor_m), curvature=curvature).at(-anchor_m)

    def twin(self) -> Self:
        """The setup that explains the same frames with the specimen's phase reversed."""
        return replace(self, sines=-self.sines, pupil=self.pupil.twin(), curvature=-self.curvature)

    def of(self, leds: NDArray[np.intp]) -> Self:
        return replace(self, sines=self.sines[leds], exposures=self.exposures[leds])
