"""The aperture-scan layout: from the sample, through the SLM in its Fourier plane, to the sensor."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Greys
from labapp_drivers.simulated.light_path import Image, LightPath
from labapp_drivers.simulated.truth import Truth
from labapp_recon.ptychography.scan.relay import Relay

EXTINCTION = 200.0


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


class ScanPath(LightPath):
    """With no sample in the holder's place, a plane wave fills the sensor."""

    def __init__(self, truth: Truth, relay: Relay, options: SlmOptions) -> None:
        super().__init__(truth.geometry, truth.slm, options)
        self._relay = relay
        self._field: NDArray[np.complex64] | None = None

    def place(self, sample: NDArray[np.inexact] | None) -> None:
        shape = self._geometry.camera_shape
        self._field = None if sample is None else self._relay.on_camera(sample, shape)
        self._settled = None

    def blank_transmission(self) -> float:
        """With a sample, the light level is the frame's mean over the window."""
        intensity = self.settled_intensity()
        return float((intensity if self._field is None else self._relay.on_object(intensity, 56)).mean())

    def _propagate(self, drive: Image | Greys) -> Image:
        if self._field is None:
            row, column = (round(place) for place in self._relay.zero_order_px)
            openness = self._openness(drive[row : row + 1, column]).item()
            leak = self._relay.leak_field
            return np.full(self._geometry.camera_shape, abs(leak + (1 - leak) * openness) ** 2, np.float32)
        return np.asarray(np.abs(self._relay.filtered(self._field, self._openness(drive))) ** 2, np.float32)

    def _openness(self, drive: Image | Greys) -> Image:
        return np.asarray(np.cos(drive * np.float32(math.pi / 2 / self._slm.closed_drive)) ** 2, np.float32)
