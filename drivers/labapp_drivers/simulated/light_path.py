"""From the simulated SLM's panel to the intensity on the sensor."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Greys
from labapp_drivers.simulated.specimens import Cells
from labapp_drivers.simulated.truth import SlmTruth
from labapp_recon.geometry import Geometry

if TYPE_CHECKING:
    from labapp_recon.defocus.optics import Optics

Image = NDArray[np.float32]

_SETTLED_TIME_CONSTANTS = 9.0


class LightPath:
    def __init__(self, geometry: Geometry, slm: SlmTruth, options: SlmOptions) -> None:
        self._geometry, self._slm, self._options = geometry, slm, options
        self._optics: dict[tuple[int, ...], Optics] = {}
        self._target = np.zeros(options.shape, np.uint8)
        self._start: Image | None = None  # the liquid crystal's state when the target arrived
        self._changed_s = 0.0
        self._settled: Image | None = None
        self._specimen: Cells | None = None
        self._specimen_s = 0.0  # the moment at which it is seen

    def hold(self, specimen: Cells | None) -> None:
        """In the SLM's plane."""
        self._specimen = specimen
        self._settled = None

    def take_over(self, other: LightPath) -> None:
        self._target = other._target
        self.hold(other._specimen)

    def display(self, panel: Greys, now_s: float) -> None:
        if self._slm.time_constant_s > 0:
            self._start = self._drive(now_s).astype(np.float32)
        self._target = panel.copy()
        self._changed_s = now_s
        self._settled = None

    def intensity(self, now_s: float, exposure_s: float) -> Image:
        """Over an exposure whose middle is now, relative to the bare beam's mean over the sensor."""
        self._follow_specimen(now_s)
        drive = self._drive(now_s)
        return self.settled_intensity() if drive is self._target else self._propagate(drive)

    def settled_intensity(self) -> Image:
        if self._settled is None:
            self._settled = self._propagate(self._target)
        return self._settled

    def blank_transmission(self) -> float:
        """Of the drive around the pattern, which a look-up table may have moved from 0."""
        return float(self._slm.amplitude(np.full(1, self._window(self._target)[1], np.float32))[0]) ** 2

    def _follow_specimen(self, now_s: float) -> None:
        if self._specimen and self._specimen.shift(now_s) != self._specimen.shift(self._specimen_s):
            self._specimen_s = now_s
            self._settled = None

    def _with_specimen(self, window: NDArray[np.complex64]) -> NDArray[np.complex64]:
        return self._specimen.behind(window, self._specimen_s) if self._specimen else window

    def _drive(self, now_s: float) -> Image | Greys:
        elapsed_s = now_s - self._changed_s
        if self._start is None or elapsed_s > _SETTLED_TIME_CONSTANTS * self._slm.time_constant_s:
            return self._target
        remaining = np.float32(math.exp(-elapsed_s / self._slm.time_constant_s))
        return np.asarray(self._target + (self._start - self._target) * remaining, np.float32)

    def _propagate(self, drive: Image | Greys) -> Image:
        import torch  # here, so that reading a bench file does not load it

        from labapp_recon.defocus.optics import Optics

        window, surround = self._window(drive)
        around = np.full(1, surround, np.float32)
        transmittance = torch.polar(
            torch.from_numpy(self._slm.amplitude(window) / self._slm.amplitude(around)),
            torch.from_numpy(self._slm.phase_rad(window) - self._slm.phase_rad(around)),
        )
        transmittance = torch.from_numpy(self._with_specimen(transmittance.numpy()))
        rows, columns = transmittance.shape
        if (rows, columns) not in self._optics:
            self._optics[rows, columns] = Optics(replace(self._geometry, object_shape=(rows, columns)))
        intensity: Image = self._optics[rows, columns].intensity(transmittance).numpy()
        intensity *= self._slm.amplitude(around)[0] ** 2
        return intensity

    def _window(self, drive: Image | Greys) -> tuple[Image, float]:
        """The object's part of the panel if all around it is even, or else all that the beam lights."""
        shape = self._options.object_shape
        top, left = self._options.corner_for(shape)
        inside = np.s_[top : top + shape[0], left : left + shape[1]]
        if shape == drive.shape:
            return drive.astype(np.float32), 0.0
        surround = drive[0, 0] if top or left else drive[-1, -1]
        if np.count_nonzero(drive != surround) == np.count_nonzero(drive[inside] != surround):
            return drive[inside].astype(np.float32), float(surround)
        beam = self._geometry.beam
        lit_px = max(drive.shape) if beam is None else 1.06 * beam.diameter_m / self._geometry.object_pitch_m
        margin = max(math.ceil((lit_px - min(shape)) / 2), 0)
        padded = np.pad(drive, margin, constant_values=surround)
        window = padded[top : top + shape[0] + 2 * margin, left : left + shape[1] + 2 * margin]
        return window.astype(np.float32), float(surround)


def beam_share_ratio(geometry: Geometry, aperture_m: float) -> float:
    """The power on a round meter in the camera's place, over that on the sensor, by ray optics."""
    sides_m = [side * geometry.camera_pitch_m for side in geometry.camera_shape]
    beam = geometry.beam
    if beam is None:
        return math.pi * aperture_m**2 / 4 / math.prod(sides_m)
    offsets_m = np.linspace(-beam.diameter_m / 2, beam.diameter_m / 2, 801)
    radius_m = np.hypot(offsets_m[:, None], offsets_m)
    power = (radius_m <= beam.diameter_m / 2) * np.exp(-2 * (radius_m / (beam.waist_m or math.inf)) ** 2)
    rows, columns = (
        abs(offsets_m + beam.centre_m[axis] + geometry.shift_px[axis] * geometry.camera_pitch_m)
        <= sides_m[axis] / 2
        for axis in (0, 1)
    )
    return float(power[radius_m <= aperture_m / 2].sum() / power[rows][:, columns].sum())
