"""How the bare beam in a run's reference frames differs from the calibrated one."""

import math
from dataclasses import replace
from typing import NamedTuple

from labapp_recon.geometry import Geometry

LARGEST_MOVE_PX = 1.0
LARGEST_DEFOCUS_CHANGE = 0.01
DUST_SIGMAS = 6.5
_MOST_UNEXPLAINED = 0.03


class BeamChange(NamedTuple):
    down_px: float = 0.0  # how far its pointing has moved the frame
    across_px: float = 0.0
    distance_change: float = 0.0  # relative
    dust_in_beam: float = 0.0  # the deepest new shadow, in sigmas
    dust_on_camera: float = 0.0
    unexplained: float = 0.0  # what else has changed: RMS over patches, relative to the mean intensity

    def applied(self, geometry: Geometry) -> Geometry:
        down_px, across_px = geometry.shift_px
        return replace(geometry, shift_px=(down_px + self.down_px, across_px + self.across_px))

    def advice(self) -> str:
        """Why and what to measure again, or nothing."""
        if abs(self.distance_change) > LARGEST_DEFOCUS_CHANGE:
            return defocus_advice(self.distance_change)
        if dust := dust_advice(self.dust_in_beam, self.dust_on_camera):
            return dust
        if math.hypot(self.down_px, self.across_px) > LARGEST_MOVE_PX:
            return "The beam has moved by more than a pixel. Repeat the calibration's geometry step."
        if self.unexplained > _MOST_UNEXPLAINED:
            return "The bare beam no longer looks as calibrated. Repeat the calibration's geometry step."
        return ""


def defocus_advice(change: float) -> str:
    side = "longer" if change > 0 else "shorter"
    return f"The defocus is {side} than calibrated. Repeat the calibration's geometry step."


def dust_advice(in_beam_sigmas: float, on_camera_sigmas: float) -> str:
    """A speck shows faintly in the other place too, so the clearer one counts."""
    if max(in_beam_sigmas, on_camera_sigmas) <= DUST_SIGMAS:
        return ""
    if on_camera_sigmas > in_beam_sigmas:
        return "There is dust on the camera's window. Clean it, or repeat the calibration's beam step."
    return "There is dust in the beam. Clean the optics, or repeat the calibration's beam step."
