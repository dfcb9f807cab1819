"""A grid of round apertures in an image's spectrum. Plain data.

Frequencies are in cycles across the image, as (row, column), from -side // 2 up.
"""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError

MIN_SIDE_PX, MAX_SIDE_PX = 16, 512
MAX_STACK_SAMPLES = 2**25


@dataclass(frozen=True)
class ApertureScan:
    """Frames are as large as the image, and run through the grid row by row.

    On a bench an aperture's rim is `edge` wide, and closed pixels pass `leak` of an open one's field.
    """

    side_px: int
    diameter: float
    overlap: float = 0.65
    grid: int = 9
    channels: int = 1
    edge: float = 0.0
    leak: float = 0.0
    leak_phase_rad: float = 0.0

    def __post_init__(self) -> None:
        if not MIN_SIDE_PX <= self.side_px <= MAX_SIDE_PX:
            raise LabError(
                f"Images must have {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels a side, not {self.side_px}."
            )
        if not 2 <= self.diameter <= self.side_px:
            raise LabError(f"The aperture must be 2 to {self.side_px} pixels wide, not {self.diameter:g}.")
        if not 0 <= self.overlap < 1:
            raise LabError(f"The overlap is a share from 0 to below 1, such as 0.65, not {self.overlap:g}.")
        if self.grid < 1 or self.channels not in (1, 3):
            raise LabError("A scan has a grid of at least 1 x 1 apertures, and 1 or 3 colours.")
        if math.prod(self.stack_shape) > MAX_STACK_SAMPLES:
            raise LabError(
                f"{self.count} frames of {self.side_px} x {self.side_px} are more than the "
                f"{MAX_STACK_SAMPLES:,} samples that one stack may hold."
            )
        if not (0 <= self.edge <= 2 and 0 <= self.leak < 1 and math.isfinite(self.leak_phase_rad)):
            raise LabError("An aperture's edge is 0 to 2 pixels wide, and its leak is from 0 to below 1.")

    @property
    def count(self) -> int:
        return self.grid**2

    @property
    def image_shape(self) -> tuple[int, ...]:
        """As stored: with a last axis only for colour."""
        return (self.side_px, self.side_px, 3)[: 2 if self.channels == 1 else 3]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.count, *self.image_shape

    @property
    def centres(self) -> NDArray[np.float64]:
        """(apertures, 2)."""
        steps = (np.arange(self.grid) - (self.grid - 1) / 2) * self.diameter * (1 - self.overlap)
        return np.stack(np.meshgrid(steps, steps, indexing="ij"), -1).reshape(-1, 2)

    @property
    def centre_first(self) -> NDArray[np.intp]:
        """The apertures in the order in which they sharpen the image."""
        return np.argsort(np.hypot(*self.centres.T).round(6), kind="stable")

    @property
    def leak_field(self) -> complex:
        return complex(self.leak * np.exp(1j * self.leak_phase_rad))

    @property
    def aperture(self) -> NDArray[np.float64]:
        """What a bench's frames can tell of it: the diameter, and the leak's two parts."""
        return np.array([self.diameter, self.leak_field.real, self.leak_field.imag])

    def with_aperture(self, aperture: NDArray[np.float64]) -> ApertureScan:
        """At the same places."""
        diameter, *parts = aperture.tolist()
        step = self.diameter * (1 - self.overlap)
        diameter = min(max(diameter, step, 2), self.side_px)
        leak, phase_rad = cmath.polar(complex(*parts))
        return replace(
            self, diameter=diameter, overlap=1 - step / diameter, leak=leak, leak_phase_rad=phase_rad
        )

    def discs(
        self,
        rows: NDArray[np.int64],
        columns: NDArray[np.int64],
        numbers: NDArray[np.intp] | slice = slice(None),
    ) -> NDArray[np.float32]:
        """(apertures, rows, columns): how open each is at these frequencies, which may differ for each."""
        offsets = [along - self.centres[numbers, axis, None] for axis, along in enumerate((rows, columns))]
        inside = self.diameter / 2 - np.hypot(offsets[0][:, :, None], offsets[1][:, None, :])
        passed = np.clip(inside / self.edge + 0.5, 0, 1) if self.edge else inside > -1e-9
        return np.asarray(passed, np.float32)

    def pupils(self, numbers: NDArray[np.intp] | slice = slice(None)) -> NDArray[np.complex64]:
        """(apertures, side, side), in the order of an FFT."""
        frequencies = np.fft.ifftshift(np.arange(self.side_px) - self.side_px // 2)
        discs = self.discs(frequencies, frequencies, numbers)
        return (self.leak_field + (1 - self.leak_field) * discs).astype(np.complex64)


PRESETS = {"digits": ApertureScan(56, 15.0), "faces": ApertureScan(64, 16.0, channels=3)}


def as_scan(scan: str | ApertureScan) -> ApertureScan:
    """A preset by its name."""
    if isinstance(scan, ApertureScan):
        return scan
    if not (isinstance(scan, str) and scan.lower() in PRESETS):
        raise LabError(f"Unknown preset {scan!r:.40}; choose {' or '.join(PRESETS)}.")
    return PRESETS[scan.lower()]
