"""The aperture-scan layout: from the sample, through the SLM in its Fourier plane, to the sensor.

Of `Relay` the light reads only the numbers, so it shares no optics with calibration or the solvers.
"""

import cmath
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Greys
from labapp_drivers.simulated.flaws import Flaws, beam_flaws, pixel_response
from labapp_drivers.simulated.light_path import Image, LightPath
from labapp_drivers.simulated.truth import Truth
from labapp_recon.ptychography.scan.relay import Relay

EXTINCTION = 200.0
_PUPIL_CYCLES_PER_PX = 0.3  # where the aberrations have their stated sizes: about as far as a scan reaches
_SENSOR_RADII = 0.7  # half the sensor's side, in the beam's 1/e^2 radii


def with_scan(truth: Truth, nominal: Relay, misaligned: bool) -> Truth:
    """Closed pixels always leak. A misaligned bench draws its other errors from the truth's seed."""
    relay = replace(nominal, leak=EXTINCTION**-0.5)
    if not misaligned:
        return replace(truth, relay=relay)
    errors = iter(np.random.default_rng([truth.seed, 0x7363616E]).uniform(-1, 1, 11).tolist())
    turn = math.radians(2 * next(errors))
    scale = 1 + 0.04 * next(errors)
    rotation = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
    first, second = (scale * rotation @ nominal.cycles_per_slm_px).tolist()
    (zero_row, zero_column), (row, column) = nominal.zero_order_px, nominal.window_centre_px
    relay = replace(
        relay,
        zero_order_px=(zero_row + 20 * next(errors), zero_column + 20 * next(errors)),
        cycles_per_slm_px=(tuple(first), tuple(second)),
        window_centre_px=(row + 6 * next(errors), column + 6 * next(errors)),
        window_side_px=nominal.window_side_px * (1 + 0.03 * next(errors)),
        window_turn_deg=2 * next(errors),
        leak_phase_rad=1.3 * next(errors),
    )
    return replace(truth, relay=relay, slm=replace(truth.slm, closed_drive=225 + 25 * next(errors)))


def _uneven_beam(flaws: Flaws, truth: Truth) -> NDArray[np.complex128]:
    """On the camera's grid: a Gaussian beam off the middle, with ripple and dust."""
    geometry = truth.geometry
    radius_px = max(geometry.camera_shape) / 2 / _SENSOR_RADII
    centre = np.random.default_rng([flaws.seed, 0x6F6666]).uniform(-0.15, 0.15, 2)
    rows, columns = (
        (np.arange(side) - side / 2) / radius_px - offset
        for side, offset in zip(geometry.camera_shape, centre, strict=True)
    )
    area = geometry.wavelength_m / (radius_px * geometry.camera_pitch_m) ** 2
    flat_front = replace(flaws, aberration_waves=Flaws().aberration_waves)  # those are the lenses' here
    return np.asarray(
        beam_flaws(flat_front, rows, columns, area) * np.exp(-(rows[:, None] ** 2) - columns**2)
    )


def _lens_waves(flaws: Flaws, y: NDArray[np.float64], x: NDArray[np.float64]) -> NDArray[np.float64]:
    """Astigmatism, coma and defocus, at places in the pupil's radii."""
    defocus = np.random.default_rng([flaws.seed, 0x666F63]).uniform(-0.3, 0.3)
    coma = 3 * (x**2 + y**2) - 2
    waves = np.tensordot(flaws.aberration_waves, [x**2 - y**2, 2 * x * y, coma * x, coma * y], 1)
    return np.asarray(waves + defocus * (x**2 + y**2))


class ScanPath(LightPath):
    """With no sample in the holder's place, the beam fills the sensor."""

    def __init__(self, truth: Truth, relay: Relay, options: SlmOptions) -> None:
        super().__init__(truth.geometry, truth.slm, options)
        self._relay = relay
        shape = truth.geometry.camera_shape
        self._padded = [fft.next_fast_len(2 * side) for side in shape]
        cycles = np.array(np.meshgrid(*map(fft.fftfreq, self._padded), indexing="ij"))
        offsets_px = np.tensordot(np.linalg.inv(relay.cycles_per_slm_px), cycles, 1)
        self._on_panel = offsets_px + np.reshape(relay.zero_order_px, (2, 1, 1))
        self._beam: NDArray[np.inexact] = np.ones(shape)
        self._response = np.ones(shape, np.float32)
        self._lenses = np.ones(self._padded, np.complex64)
        if flaws := truth.flaws:
            self._beam = _uneven_beam(flaws, truth)
            self._response = pixel_response(flaws, shape)
            self._response /= np.mean(self._response * np.abs(self._beam) ** 2)
            self._lenses *= np.exp(2j * np.pi * _lens_waves(flaws, *cycles / _PUPIL_CYCLES_PER_PX))
        self._window_share: NDArray[np.float64] = np.ones(shape)
        self._spectrum: NDArray[np.complex64] | None = None
        self._sample: NDArray[np.inexact] | None = None

    def take_over(self, other: LightPath) -> None:
        assert isinstance(other, ScanPath)
        super().take_over(other)
        self.place(other._sample)

    def place(self, sample: NDArray[np.inexact] | None) -> None:
        self._sample = sample
        self._settled = self._spectrum = None
        self._window_share = np.ones(self._beam.shape)
        if sample is None:
            return
        relay = self._relay
        rows, columns = np.indices(self._beam.shape)
        offsets = rows + 1j * columns - complex(*relay.window_centre_px)
        turned = offsets * np.exp(-1j * math.radians(relay.window_turn_deg))
        along_px = np.array([turned.real, turned.imag])
        self._window_share = np.clip(relay.window_side_px / 2 - np.abs(along_px) + 0.5, 0, 1).prod(0)
        places = (along_px / relay.window_side_px + 0.5) * len(sample) - 0.5
        field = self._beam * self._window_share * ndimage.map_coordinates(sample, places, mode="nearest")
        self._spectrum = fft.fft2(field.astype(np.complex64), self._padded) * self._lenses

    def blank_transmission(self) -> float:
        """With a sample, the light level is the frame's mean over the window."""
        return float(np.average(self.settled_intensity(), weights=self._window_share))

    def _propagate(self, drive: Image | Greys) -> Image:
        if self._spectrum is None:
            row, column = (round(place) for place in self._relay.zero_order_px)
            field = self._beam * self._passed(self._openness(drive[row : row + 1, column]))
        else:
            openness = ndimage.map_coordinates(self._openness(drive), self._on_panel, order=1)
            rows, columns = self._beam.shape
            field = fft.ifft2(self._spectrum * self._passed(openness))[:rows, :columns]
        return np.asarray(np.abs(field) ** 2 * self._response, np.float32)

    def _openness(self, drive: Image | Greys) -> Image:
        return np.asarray(np.cos(drive * np.float32(math.pi / 2 / self._slm.closed_drive)) ** 2, np.float32)

    def _passed(self, openness: Image) -> NDArray[np.complex64]:
        leak = cmath.rect(self._relay.leak, self._relay.leak_phase_rad)
        return np.asarray(leak + (1 - leak) * openness, np.complex64)
