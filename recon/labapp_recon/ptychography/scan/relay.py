"""An aperture-scan bench: the sample's window is relayed to the camera, with the SLM in the Fourier plane.

Places are (row, column) indices of the SLM's panel or of the camera's frame.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.apertures import ApertureScan

OPEN, CLOSED = 0, 255  # greys
_EDGE = 1.0  # a sample's spectrum is continuous, so a rim cuts through the image's frequencies
_PASSBAND = 0.56  # cycles per object pixel: a little past Nyquist, for the leak's finest fringes

Pair = tuple[float, float]
Array = NDArray[Any]


@dataclass(frozen=True)
class Relay:
    """`cycles_per_slm_px` turns an offset from the zero order into a frequency in cycles per camera pixel.

    The square window is the object's grid. A closed SLM pixel passes `leak` of an open one's field.
    """

    zero_order_px: Pair
    cycles_per_slm_px: tuple[Pair, Pair]
    window_centre_px: Pair
    window_side_px: float
    window_turn_deg: float = 0.0
    leak: float = 0.0
    leak_phase_rad: float = 0.0

    def __post_init__(self) -> None:
        places = (*self.zero_order_px, *self.window_centre_px, self.window_turn_deg, self.leak_phase_rad)
        scales = (self.window_side_px, abs(float(np.linalg.det(self.cycles_per_slm_px))), 1 - self.leak)
        if not (all(map(math.isfinite, places)) and all(0 < scale < math.inf for scale in scales)):
            raise LabError("The aperture scan's geometry is not made of sensible numbers.")

    @property
    def leak_field(self) -> complex:
        return complex(self.leak * np.exp(1j * self.leak_phase_rad))

    @property
    def _window_axes(self) -> Array:
        """Its columns are the window's edges on the camera."""
        cosine = math.cos(turn := math.radians(self.window_turn_deg))
        sine = math.sin(turn)
        return np.asarray(self.window_side_px * np.array([[cosine, -sine], [sine, cosine]]))

    @property
    def _slm_px_per_cycle(self) -> Array:
        """From cycles across the window to an offset on the SLM."""
        return np.linalg.inv(self._window_axes.T @ self.cycles_per_slm_px)

    def as_seen(self, scan: ApertureScan) -> ApertureScan:
        return replace(scan, edge=_EDGE, leak=self.leak, leak_phase_rad=self.leak_phase_rad)

    def require_room(self, scan: ApertureScan, panel_shape: tuple[int, int]) -> None:
        if self.window_side_px < 1.25 * scan.side_px:
            raise LabError(
                f"The window is {self.window_side_px:.0f} camera pixels wide, too few for images of "
                f"{scan.side_px}. Lower `side` under [scan], or magnify more."
            )
        reach_px = np.abs(self._slm_px_per_cycle).sum(1) * (np.abs(scan.centres).max() + scan.diameter / 2)
        if (reach_px > np.minimum(self.zero_order_px, np.subtract(panel_shape, self.zero_order_px))).any():
            raise LabError(
                "The outer apertures fall off the SLM. Use a smaller grid or aperture under [scan]."
            )

    def aperture(self, centre: Array, diameter: float, panel_shape: tuple[int, int]) -> NDArray[np.uint8]:
        """A whole panel of greys. `centre` and `diameter` are in cycles across the window."""
        middle = self.zero_order_px + self._slm_px_per_cycle @ centre
        reach = np.abs(self._slm_px_per_cycle).sum(1) * diameter / 2
        first, last = (
            np.clip(end, 0, panel_shape).astype(int) for end in (middle - reach, middle + reach + 2)
        )
        offsets = np.moveaxis(np.mgrid[first[0] : last[0], first[1] : last[1]], 0, -1) - middle
        radii = np.linalg.norm(offsets @ np.linalg.inv(self._slm_px_per_cycle).T, axis=-1)
        panel = np.full(panel_shape, CLOSED, np.uint8)
        panel[first[0] : last[0], first[1] : last[1]][radii <= diameter / 2] = OPEN
        return panel

    def filtered(self, field: Array, openness: Array) -> Array:
        """What the camera gets of a field on its own grid, through a panel that is open by 0 to 1."""
        from scipy import fft, ndimage

        shape = [fft.next_fast_len(2 * side) for side in field.shape]
        cycles = np.stack(np.meshgrid(*map(fft.fftfreq, shape), indexing="ij"), -1)
        places = np.moveaxis(cycles @ np.linalg.inv(self.cycles_per_slm_px).T + self.zero_order_px, -1, 0)
        pupil = ndimage.map_coordinates(openness, places, np.float32, order=1)
        passed = fft.ifft2(fft.fft2(field, shape) * pupil)[: field.shape[0], : field.shape[1]]
        return np.asarray(self.leak_field * field + (1 - self.leak_field) * passed)

    def on_camera(self, sample: Array, camera_shape: tuple[int, int]) -> Array:
        """A square sample behind the window, and nothing around it."""
        from scipy import ndimage

        offsets = np.moveaxis(np.indices(camera_shape), 0, -1) - np.array(self.window_centre_px)
        across = np.moveaxis(offsets @ np.linalg.inv(self._window_axes).T, -1, 0)
        inside = np.clip((0.5 - np.abs(across)) * self.window_side_px + 0.5, 0, 1).prod(0)
        places = (across + 0.5) * len(sample) - 0.5
        return np.asarray(inside * ndimage.map_coordinates(sample, places, mode="nearest"), np.complex64)

    def on_object(self, image: Array, side_px: int) -> NDArray[np.float32]:
        """A camera's image at the object's pixels, without the finer noise."""
        from scipy import fft, ndimage

        limit = _PASSBAND * side_px / self.window_side_px
        rows, columns = (np.arange(side) / (2 * side) <= limit for side in image.shape)
        smooth = fft.idctn(fft.dctn(image) * rows[:, None] * columns)
        across = (np.moveaxis(np.indices((side_px, side_px)), 0, -1) + 0.5) / side_px - 0.5
        places = np.moveaxis(across @ self._window_axes.T + self.window_centre_px, -1, 0)
        return np.asarray(ndimage.map_coordinates(smooth, places, mode="nearest"), np.float32)

    def pixels_averaged(self, side_px: int) -> float:
        """How many of the camera's pixels a value of `on_object` is worth."""
        return max(self.window_side_px / side_px / (2 * _PASSBAND), 1.0) ** 2
