"""The light path of a flawed bench. It is the solvers' witness, so it shares no optics with them.

Each SLM pixel's field is its Fresnel integral. The intensity is sampled finely enough to hold all of its
detail, and is then turned, blurred and integrated over the camera's pixels in its spectrum.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage, special
from torch import Tensor

from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Greys
from labapp_drivers.simulated.flaws import Flaws, beam_flaws, pixel_response
from labapp_drivers.simulated.light_path import Image, LightPath
from labapp_drivers.simulated.truth import Truth
from labapp_recon.geometry import Beam, Geometry

_TAPER_PX = 24  # beyond the sensor, the light is faded out so that its spectrum does not ring
_FINEST_CYCLES_PER_SLM_PX = 1.5
_DRIFT_STEPS = 20  # each way; the picture is worked out again at each
_LEAST_FLICKER = 1e-3
_FAINTEST_MODE = 1e-6  # of the strongest one's power


class FlawedPath(LightPath):
    def __init__(self, truth: Truth, flaws: Flaws, options: SlmOptions) -> None:
        super().__init__(truth.geometry, truth.slm, options)
        self._flaws = flaws
        self._drift_period_s = truth.drift_period_s
        self._bench = _flawed_optics(truth.geometry, flaws)
        self._drift = 0.0

    def intensity(self, now_s: float, exposure_s: float) -> Image:
        self._follow_drift(now_s)
        self._follow_specimen(now_s)
        refresh_hz = self._options.refresh_hz
        flicker = self._flaws.flicker * np.sinc(refresh_hz * exposure_s)
        flicker *= math.sin(2 * math.pi * refresh_hz * now_s)
        drive = self._drive(now_s)
        if abs(flicker) < _LEAST_FLICKER or drive.min() == drive.max():
            return super().intensity(now_s, exposure_s)
        return self._propagate(drive, 1 + flicker)

    def display(self, panel: Greys, now_s: float) -> None:
        super().display(panel, now_s)
        self._follow_drift(now_s)

    def _follow_drift(self, now_s: float) -> None:
        drift = round(_DRIFT_STEPS * math.sin(2 * math.pi * now_s / self._drift_period_s)) / _DRIFT_STEPS
        if drift != self._drift:
            self._drift = drift
            self._settled = None

    def _propagate(self, drive: Image | Greys, phase_scale: float = 1.0) -> Image:
        window, surround = self._window(drive)
        around = np.full(1, surround, np.float32)
        phase_rad = np.pad(self._slm.phase_rad(window) - self._slm.phase_rad(around), 2)
        amplitude = np.pad(self._slm.amplitude(window) / self._slm.amplitude(around), 2, constant_values=1)
        phase_rad, amplitude = (
            ndimage.gaussian_filter(each, self._flaws.crosstalk_px) for each in (phase_rad, amplitude)
        )
        phase_rad *= phase_scale
        transmittance = amplitude * (np.cos(phase_rad) + 1j * np.sin(phase_rad))
        shift_px = self._drift * np.array(self._flaws.drift_px)
        intensity = self._bench.intensity(self._with_specimen(transmittance), shift_px)
        intensity *= self._slm.amplitude(around)[0] ** 2
        return intensity


class FlawedOptics:
    """It works along the SLM's axes, which are the camera's turned by the geometry's rotation."""

    def __init__(self, geometry: Geometry, flaws: Flaws) -> None:
        self._geometry = geometry
        self._flaws = flaws
        self._angle = math.radians(geometry.rotation_deg)
        sensor_m = math.hypot(*geometry.camera_shape) * geometry.camera_pitch_m
        beam = geometry.beam or Beam(2 * sensor_m)
        edge_m = geometry.object_pitch_m if geometry.beam else sensor_m / 2
        reach_m = (beam.diameter_m + edge_m) / 2 + math.hypot(*beam.centre_m)
        shape = geometry.object_shape[::-1] if geometry.transpose else geometry.object_shape
        sides = [2 * math.ceil(reach_m / geometry.object_pitch_m) + side % 2 for side in shape]
        sources_m = [(np.arange(side) - (side - 1) / 2) * geometry.object_pitch_m for side in sides]
        self._illumination = self._beam(beam, edge_m, sources_m)

        margin_px = _TAPER_PX + 2 + abs(math.tan(self._angle)) * max(geometry.camera_shape) / 2
        self._periods_px = [
            fft.next_fast_len(math.ceil(side + 2 * margin_px), real=True) for side in geometry.camera_shape
        ]
        # No two rays that meet differ by more than the beam's width over the distance.
        widest = 2 * reach_m / max(abs(geometry.fresnel_area_m2), 1e-30)
        finest_per_px = (
            min(widest, _FINEST_CYCLES_PER_SLM_PX / geometry.object_pitch_m) * geometry.camera_pitch_m
        )
        self._samples = [
            fft.next_fast_len(math.ceil(2 * finest_per_px * each) + 8, real=True) for each in self._periods_px
        ]
        self._kernels = [self._kernel(axis, sources_m[axis]) for axis in (0, 1)]
        self._modes = lru_cache(8)(lambda axis, start, stop: _modes(self._kernels[axis][:, start:stop]))
        self._bare_field = self._kernels[0] @ self._illumination @ self._kernels[1].T
        self._ramps = self._ramp(0), self._ramp(1)
        self._response = torch.from_numpy(pixel_response(flaws, geometry.camera_shape))
        self._response /= self._on_pixels(self._bare_field, np.zeros(2)).mean()

    def intensity(self, transmittance: NDArray[np.complex64], shift_px: NDArray[np.float64]) -> Image:
        """Of a window that is centred on the object, with a transmittance of 1 around it."""
        geometry = self._geometry
        change = (transmittance.T if geometry.transpose else transmittance) - 1
        change = change[:: -1 if geometry.flip_rows else 1, :: -1 if geometry.flip_columns else 1]
        lit = []
        shown = []
        for beam_side, side in zip(self._illumination.shape, change.shape, strict=True):
            common = min(beam_side, side)
            lit.append(slice((beam_side - common) // 2, (beam_side + common) // 2))
            shown.append(slice((side - common) // 2, (side + common) // 2))
        field = self._bare_field
        if change.any():
            source = torch.from_numpy(change[*shown].astype(np.complex64)) * self._illumination[*lit]
            down, across = (self._modes(axis, lit[axis].start, lit[axis].stop) for axis in (0, 1))
            amounts = down.at_source @ source @ across.at_source.T
            field = torch.addmm(field, down.at_sensor @ amounts, across.at_sensor.T)
        return self._on_pixels(field, shift_px).numpy()

    def _along_slm(self, row: float, column: float) -> tuple[float, float]:
        cosine = math.cos(self._angle)
        sine = math.sin(self._angle)
        return cosine * row + sine * column, cosine * column - sine * row

    def _beam(self, beam: Beam, edge_m: float, sources_m: list[NDArray[np.float64]]) -> Tensor:
        rows_m, columns_m = (
            places_m - centre_m
            for places_m, centre_m in zip(sources_m, self._along_slm(*beam.centre_m), strict=True)
        )
        radius_m = beam.diameter_m / 2
        distance_m = np.hypot(rows_m[:, None], columns_m)
        inside = (1 + np.sin(np.pi * np.clip((radius_m - distance_m) / edge_m, -0.5, 0.5))) / 2
        fall_off = np.exp(-((distance_m / (beam.waist_m or math.inf)) ** 2))
        area = self._geometry.wavelength_m / radius_m**2
        flaws = beam_flaws(self._flaws, rows_m / radius_m, columns_m / radius_m, area)
        return torch.from_numpy((inside * fall_off * flaws).astype(np.complex64))

    def _places_px(self, axis: int, count: int) -> NDArray[np.float64]:
        """Of `count` samples over the period, from the sensor's centre. The first lies on a pixel."""
        side = self._geometry.camera_shape[axis]
        period = self._periods_px[axis]
        first_px = -((period - side) // 2) - (side - 1) / 2
        return np.linspace(first_px, first_px + period, count, endpoint=False)

    def _kernel(self, axis: int, sources_m: NDArray[np.float64]) -> Tensor:
        """(samples, SLM pixels). Two shears stretch the axes by cos and 1 / cos, which is undone here."""
        geometry = self._geometry
        places_px = self._places_px(axis, self._samples[axis])
        stretch = math.cos(self._angle) ** (1, -1)[axis]
        places_m = (places_px * stretch - self._along_slm(*geometry.shift_px)[axis]) * geometry.camera_pitch_m
        edges_m = np.append(sources_m, sources_m[-1] + geometry.object_pitch_m) - geometry.object_pitch_m / 2
        area_m2 = geometry.fresnel_area_m2
        sine, cosine = special.fresnel(
            (edges_m - places_m[:, None]) * math.sqrt(2 / max(abs(area_m2), 1e-30))
        )
        kernel = np.diff(cosine + 1j * sine) / (1 + 1j)
        to_edge_px = np.minimum(places_px - places_px[0], places_px[0] + self._periods_px[axis] - places_px)
        kernel *= np.sin(np.pi / 2 * np.minimum(to_edge_px / _TAPER_PX, 1))[:, None]
        return torch.from_numpy((kernel if area_m2 > 0 else kernel.conj()).astype(np.complex64))

    def _ramp(self, axis: int) -> Tensor:
        """(lines, frequencies): shears each line, blurs it, and integrates it over a pixel's width."""
        frequency = np.arange(self._samples[axis] // 2 + 1) / self._periods_px[axis]
        if axis == 1:
            offsets_px = -math.sin(2 * self._angle) / 2 * self._places_px(0, self._samples[0])
        else:
            columns = self._geometry.camera_shape[1]
            offsets_px = math.tan(self._angle) * (np.arange(columns) - (columns - 1) / 2)
        blur = np.sinc(frequency) * np.exp(-2 * (np.pi * self._flaws.source_blur_px * frequency) ** 2)
        return torch.from_numpy(
            (blur * np.exp(2j * np.pi * np.outer(offsets_px, frequency))).astype(np.complex64)
        )

    def _on_pixels(self, field: Tensor, shift_px: NDArray[np.float64]) -> Tensor:
        lines = torch.addcmul(field.real.square(), field.imag, field.imag)
        for axis in (1, 0):
            side = self._geometry.camera_shape[axis]
            period = self._periods_px[axis]
            spectrum = torch.fft.rfft(lines, norm="forward").mul_(self._ramps[axis])
            if shift_px[axis]:
                spectrum *= torch.exp(
                    torch.arange(spectrum.shape[1]) * (-2j * math.pi * shift_px[axis] / period)
                )
            steps = math.ceil(self._samples[axis] / period)
            lines = torch.fft.irfft(spectrum, steps * period, norm="forward")[:, ::steps]
            lines = lines[:, (period - side) // 2 :][:, :side].T.contiguous()
        return lines.clamp_min_(0).mul_(self._response)


class _Modes(NamedTuple):
    at_sensor: Tensor
    at_source: Tensor


def _modes(kernel: Tensor) -> _Modes:
    """Two thin factors of it. Much of the SLM's finest detail sends its light past the sensor."""
    powers, modes = torch.linalg.eigh(kernel.mH @ kernel)
    modes = modes[:, powers > _FAINTEST_MODE * powers[-1]]
    return _Modes(kernel @ modes, modes.mH.resolve_conj())


_flawed_optics = lru_cache(maxsize=1)(FlawedOptics)
