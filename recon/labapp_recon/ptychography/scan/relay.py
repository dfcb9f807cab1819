"""An aperture-scan bench: the sample's window is relayed to the camera, with the SLM in the Fourier plane.

Places are (row, column) indices of the SLM's panel or of the camera's frame.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.apertures import ApertureScan

MEASURE_AGAIN = "Measure it again: labapp calibrate --from CALIBRATION --step geometry."
LARGEST_MOVE = 0.5  # that does no harm: in the image's pixels on the camera, and its frequencies on the SLM
OPEN, CLOSED = 0, 255  # greys
_EDGE = 1.0  # a sample's spectrum is continuous, so a rim cuts through the image's frequencies
_PASSBAND = 0.56  # cycles per object pixel: a little past Nyquist, for the leak's finest fringes

Pair = tuple[float, float]
Array = NDArray[Any]

_PUPIL_RADIUS = 28.0  # cycles across the window
_POWERS = [(down, order - down) for order in (1, 2, 3) for down in range(order + 1)]
TERM_COUNT = len(_POWERS)


def wavefront_terms(rows: Array, columns: Array) -> Array:
    """(9, ...): all powers up to cubic ones, of frequencies in cycles across the window.

    They span tilt, defocus, astigmatism, coma and trefoil.
    """
    rows, columns = rows / _PUPIL_RADIUS, columns / _PUPIL_RADIUS
    return np.array([rows**down * columns**across for down, across in _POWERS], np.float32)


@dataclass(frozen=True)
class Relay:
    """`cycles_per_slm_px` turns an offset from the zero order into a frequency in cycles per camera pixel.

    The square window is the object's grid. A closed SLM pixel passes `leak` of an open one's field.
    `aberration_rad` weighs the `wavefront_terms`; empty, the lenses are perfect.
    """

    zero_order_px: Pair
    cycles_per_slm_px: tuple[Pair, Pair]
    window_centre_px: Pair
    window_side_px: float
    window_turn_deg: float = 0.0
    leak: float = 0.0
    leak_phase_rad: float = 0.0
    aberration_rad: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        places = (*self.zero_order_px, *self.window_centre_px, self.window_turn_deg, self.leak_phase_rad)
        scales = (self.window_side_px, abs(float(np.linalg.det(self.cycles_per_slm_px))), 1 - self.leak)
        if not (
            all(map(math.isfinite, (*places, *self.aberration_rad)))
            and all(0 < scale < math.inf for scale in scales)
            and len(self.aberration_rad) in (0, TERM_COUNT)
        ):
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
        return np.asarray(np.linalg.inv(self._window_axes.T @ self.cycles_per_slm_px))

    @property
    def slm_px_a_cycle(self) -> float:
        """Averaged over the directions."""
        return math.sqrt(abs(np.linalg.det(self._slm_px_per_cycle)))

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

    def wavefront_rad(self, side_px: int) -> NDArray[np.float32] | None:
        """Over the object's spectrum, in the order of an FFT. None for perfect lenses."""
        if not self.aberration_rad:
            return None
        cycles = np.fft.fftfreq(side_px, 1 / side_px)
        terms = wavefront_terms(cycles[:, None], cycles)
        return np.asarray(np.tensordot(self.aberration_rad, terms, 1), np.float32)

    def spectrum_cycles(self, shape: Sequence[int]) -> Array:
        """(2, rows, columns): the FFT's frequencies of camera pixels, in cycles across the window."""
        cycles = np.array(np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"))
        return np.tensordot(self._window_axes.T, cycles, 1)

    def openness(self, panel: NDArray[np.uint8], cycles: Array) -> NDArray[np.float32]:
        """From 0 to 1, at these (2, ...) frequencies in cycles across the window."""
        from scipy import ndimage

        places = (np.tensordot(self._slm_px_per_cycle, cycles, 1).T + self.zero_order_px).T
        return np.asarray(ndimage.map_coordinates(1 - panel / np.float32(CLOSED), places, order=1))

    def across_window(self, camera_shape: Sequence[int]) -> Array:
        """(2, rows, columns): each camera pixel's place, from -0.5 to 0.5 within the window."""
        offsets = np.indices(camera_shape) - np.reshape(self.window_centre_px, (2, 1, 1))
        return np.tensordot(np.linalg.inv(self._window_axes), offsets, 1)

    def window_share(self, camera_shape: Sequence[int]) -> Array:
        """How much of each camera pixel lies in the window."""
        inside_px = (0.5 - np.abs(self.across_window(camera_shape))) * self.window_side_px
        return np.asarray(np.clip(inside_px + 0.5, 0, 1).prod(0))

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
