"""The real light, from frames of known patterns that cover the beam.

Each pattern mixes the light of distant parts of the beam, so together they fix its complex field, as in
ptychography. What stays put on the sensor under all patterns is the pixels' response.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labapp_calibration.fits.frames import Floats, Image, Mask, binned, regress
from labapp_calibration.results import SlmPoint
from labapp_recon.defocus.beam import about_centre, bare_field, ideal_amplitude
from labapp_recon.defocus.fresnel import MatrixPropagator
from labapp_recon.defocus.optics import Optics, spread, squared_modulus, three_tap_blur, transmittance_of
from labapp_recon.defocus.placement import Placement
from labapp_recon.geometry import Geometry
from labapp_recon.measured_light import MeasuredLight
from labapp_recon.modulation import Modulation
from labapp_recon.pixel_map import PixelMap

Greys = NDArray[np.uint8]

STEP_SIZES = (0.6, 0.6, 0.6, 0.5, 0.3, 0.1)  # one for each sweep through the frames
_ROUGH_SWEEPS = 4
_BLOCK_SIZES = (1, 1 / 2, 1 / 4, 1 / 8)  # in units of sqrt(wavelength x distance)
_BLANK_EVERY = 8
_FLOOR = 0.02  # of the mean intensity: darker pixels count for less
_PIXEL_FLOOR = 0.15  # a single pixel's dark frame is noisier than a bin's
_NUDGES = np.array([*[0.003] * 8, 0.002])
_LARGEST_STEP = 0.3
_NEGLIGIBLE_DISTANCE = 1e-4
_MOST_POINT_STEPS, _LAST_POINT_STEP = 12, 0.01  # after a step so small, its square is what is left
_EDGE_PX = 4
_REFINED_ON = ((2, 3), (9, 10), (17, 20))
_RESPONSE_LIMITS = (0.05, 3.0)
_MAP_STEP = 1e-3
_CPU = torch.device("cpu")

_placement = lru_cache(maxsize=2)(Placement)


@dataclass(frozen=True, eq=False)
class Shot:
    greys: Greys
    frame: Image  # without offset or smear, in any unit


def block_patterns(geometry: Geometry, count: int) -> list[Greys]:
    """Blocks of random greys, of several sizes, and now and then a blank. Always the same ones."""
    rng = np.random.default_rng(0)
    rows, columns = geometry.object_shape
    patterns = []
    for number in range(count):
        share = _BLOCK_SIZES[(number + number // _BLANK_EVERY) % len(_BLOCK_SIZES)]
        size = max(round(share * geometry.fresnel_length_px), 2)
        blocks = rng.integers(0, 256, (rows // size + 2, columns // size + 2), np.uint8)
        top, left = rng.integers(0, size, 2)
        greys = blocks.repeat(size, 0).repeat(size, 1)[top : top + rows, left : left + columns]
        patterns.append(greys * np.uint8(number % _BLANK_EVERY > 0))
    return patterns


@dataclass(frozen=True, eq=False)
class _Panel:
    """What the SLM does with a pattern. The curves' terms correct its earlier calibration."""

    values: Floats  # crosstalk down and across, three terms of phase, three of amplitude, degrees of turn

    @property
    def crosstalk(self) -> tuple[float, float]:
        return float(self.values[0]), float(self.values[1])

    def corrections(self, shares: Floats) -> tuple[Floats, Floats]:
        """At these shares of the range of phase: a term for the phase, and a factor for the amplitude."""
        angle = np.pi * shares.clip(0, 1)
        terms = np.stack([shares, np.sin(angle), np.sin(2 * angle)], axis=-1)
        return terms @ self.values[2:5], 1 + terms @ self.values[5:8]

    def transmittance(self, greys: Greys, modulation: Modulation) -> Tensor:
        shares = np.linspace(0, 1, 256)
        extra_rad, factor = self.corrections(shares)
        phases_rad = modulation.phase_range_rad * shares + extra_rad
        amplitudes = factor * np.interp(
            shares, np.linspace(0, 1, len(modulation.amplitudes)), modulation.amplitudes
        )
        evenly = np.interp(shares * phases_rad[-1], phases_rad, amplitudes)
        phase_rad = three_tap_blur(torch.from_numpy(phases_rad.astype(np.float32)[greys]), self.crosstalk)
        return transmittance_of(phase_rad, Modulation(phases_rad[-1], tuple(evenly)))[0]


class LightFit:
    """`geometry`'s object is the patterns. The fit works on the centres of bins of the camera's pixels."""

    def __init__(
        self, geometry: Geometry, modulation: Modulation, shots: Sequence[Shot], binning: int
    ) -> None:
        self._modulation = modulation
        self._shots = shots
        self._binning = binning
        self._shape = Placement(geometry, _CPU).shape
        self._stand_at(geometry)
        self._floor = _FLOOR * float(squared_modulus(self._bare_field).mean())
        self._frames = [torch.from_numpy(binned(shot.frame, binning)).clamp_min(0) for shot in shots]
        self._illumination = self._ideal.to(torch.complex64)
        self._response = torch.ones(self._bare_field.shape)
        self._panel = _Panel(np.array([*[0.0] * 8, geometry.rotation_deg]))
        self._blur_share = 1 / 24  # to each neighbouring bin; this much comes from a bin's own width
        self._sweeps = 0

    def _stand_at(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._coarse = _binned_geometry(geometry, self._binning)
        self._propagator = MatrixPropagator(self._coarse, self._shape, 1, _CPU)
        self._ideal = ideal_amplitude(geometry, self._shape)
        self._bare_field = bare_field(self._coarse, self._shape, 1)

    def sweep(self, step_size: float) -> None:
        """Corrects the field by each frame in turn, and then all else."""
        area_ratio = (self._coarse.camera_pitch_m / self._coarse.object_pitch_m) ** 2
        if self._sweeps < _ROUGH_SWEEPS:  # what the rest of the model still lacks has left fine noise here
            self._illumination = self._ideal + three_tap_blur(self._illumination - self._ideal, (0.25, 0.25))
        self._illumination *= self._ideal.norm() / self._illumination.norm()  # no frame fixes the scale
        measured_sum = torch.zeros_like(self._response)
        model_sum = torch.zeros_like(self._response)
        for shot, frame in zip(self._shots, self._frames, strict=True):
            transmittance = self._transmittance(shot.greys, self._panel)
            field = self._field(transmittance)
            model = self._blurred(squared_modulus(field))
            measured = frame * ((model * self._response).sum() / frame.sum())
            excess = 1 - ((measured + self._floor) / (model * self._response + self._floor)).sqrt_()
            gradient = self._propagator.adjoint(field * self._blurred(excess)) * transmittance.conj()
            self._illumination -= gradient * (2 * step_size * area_ratio)
            measured_sum += measured
            model_sum += model
        self._response = _ratio(measured_sum, model_sum)
        self._sweeps += 1

    def refine(self) -> None:
        """One Gauss-Newton step for the SLM, the blur and the distance, on a coarse pattern and a fine one.

        The beam's curvature takes part, as it can pass for another distance.
        """
        rows, columns = (torch.linspace(-1, 1, side) ** 2 for side in self._shape)
        bowl = 1j * (rows[:, None] + columns)
        area_px2 = self._coarse.fresnel_area_m2 / self._coarse.camera_pitch_m**2
        frequency2 = sum(
            torch.meshgrid(*(torch.fft.fftfreq(side) ** 2 for side in self._response.shape), indexing="ij")
        )
        equations = []
        for number in _REFINED_ON[self._sweeps % len(_REFINED_ON)]:
            greys = self._shots[number].greys
            transmittance = self._transmittance(greys, self._panel)
            field = self._field(transmittance)
            nudged = (_Panel(self._panel.values + nudge) for nudge in np.diag(_NUDGES))
            sources = [
                (self._transmittance(greys, panel) - transmittance) / nudge
                for panel, nudge in zip(nudged, _NUDGES, strict=True)
            ]
            changes = [
                self._propagator.forward(self._illumination * each)
                for each in (*sources, transmittance * bowl)
            ]
            changes.append(torch.fft.ifft2(torch.fft.fft2(field) * (-1j * math.pi * area_px2 * frequency2)))
            sharp = squared_modulus(field)
            slopes = [self._blurred(2 * (field.conj() * change).real) for change in changes]
            slopes.append((three_tap_blur(sharp, (_NUDGES[0], _NUDGES[0])) - sharp) / _NUDGES[0])
            model = self._blurred(sharp) * self._response
            residual = self._frames[number] * (model.sum() / self._frames[number].sum()) - model
            terms = torch.stack([residual, *(slope * self._response for slope in slopes), model])
            equations.append(
                (terms * (model + self._floor).rsqrt())[:, _EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX]
            )
        residuals, *regressors = torch.cat(equations, 1).numpy()
        *panel_steps, bowl_rad, distance_change, blur_step, _ = regress(residuals, regressors)[0].tolist()
        self._panel = _Panel(self._panel.values + np.clip(panel_steps, -_LARGEST_STEP, _LARGEST_STEP))
        self._illumination *= torch.exp(bowl * bowl_rad)
        self._blur_share += blur_step
        if abs(distance_change) > _NEGLIGIBLE_DISTANCE:
            self._stand_at(
                replace(self._geometry, distance_m=self._geometry.distance_m * (1 + distance_change))
            )

    def geometry(self) -> Geometry:
        """With its light. The response is worked out anew, for single pixels."""
        geometry = replace(self._geometry, rotation_deg=float(self._panel.values[-1]))
        blur_px2 = 2 * self._blur_share * self._binning**2 - (self._binning**2 - 1) / 12
        propagator = MatrixPropagator(geometry, self._shape, 1, _CPU)
        bare = bare_field(geometry, self._shape, 1)
        measured_sum = torch.zeros(geometry.camera_shape)
        model_sum = torch.zeros(geometry.camera_shape)
        for shot in self._shots:
            source = self._illumination * self._transmittance(shot.greys, self._panel) - self._ideal
            model = squared_modulus(bare + propagator.forward(source))
            measured_sum += torch.from_numpy(shot.frame) * (model.sum() / float(shot.frame.sum()))
            model_sum += model
        response = _ratio(measured_sum, three_tap_blur(model_sum, (blur_px2 / 2, blur_px2 / 2)), _PIXEL_FLOOR)
        deviation = (self._illumination - self._ideal).numpy()
        light = MeasuredLight(
            deviation_real=PixelMap.of(deviation.real, _MAP_STEP),
            deviation_imaginary=PixelMap.of(deviation.imag, _MAP_STEP),
            response=PixelMap.of(response.numpy(), 2 * _MAP_STEP),
            crosstalk=self._panel.crosstalk,
            blur_px2=blur_px2,
        )
        return replace(geometry, light=light)

    def _transmittance(self, greys: Greys, panel: _Panel) -> Tensor:
        if not greys.any():
            return torch.ones(self._shape, dtype=torch.complex64)
        placement = _placement(replace(self._coarse, rotation_deg=float(panel.values[-1])), _CPU)
        return 1 + about_centre(
            placement.forward(panel.transmittance(greys, self._modulation) - 1), self._shape
        )

    def _field(self, transmittance: Tensor) -> Tensor:
        return self._bare_field + self._propagator.forward(self._illumination * transmittance - self._ideal)

    def _blurred(self, image: Tensor) -> Tensor:
        return three_tap_blur(image, (self._blur_share, self._blur_share))


def corrected_point(point: SlmPoint, optics: Optics, mask: Mask, frame: Image) -> SlmPoint:
    """From a frame of the point's drive within the mask, and drive 0 around it, by Gauss-Newton steps.

    The SLM's own step took the beam for ideal. An amplitude 1 % off shifts a whole picture by 0.03 rad.
    """
    shown = spread(torch.from_numpy(mask.astype(np.float32)), optics.geometry)
    measured = binned(frame, optics.binning)
    phase_rad = point.phase_rad
    amplitude = point.amplitude
    for _ in range(_MOST_POINT_STEPS):
        turned = torch.exp(1j * phase_rad * shown)
        transmittance = turned * (1 + (amplitude - 1) * shown)
        field = optics.field(transmittance)
        changes = (optics.scatter(shown * each) for each in (1j * transmittance, turned))
        terms = torch.stack([*(2 * (field.conj() * each).real for each in changes), squared_modulus(field)])
        *amounts, level = regress(measured, list(terms.numpy()))[0].tolist()
        phase_step, amplitude_step = np.clip(
            np.divide(amounts, level), -_LARGEST_STEP, _LARGEST_STEP
        ).tolist()
        phase_rad += phase_step
        amplitude += amplitude_step
        if math.hypot(phase_step, amplitude_step) < _LAST_POINT_STEP:
            break
    return point.model_copy(update={"phase_rad": phase_rad, "amplitude": amplitude})


def unexplained_share(
    geometry: Geometry, modulation: Modulation, shots: Sequence[Shot], binning: int
) -> float:
    """Of the frames' variance, by the model that the solvers use. The frames' own noise is in it."""
    optics = Optics(geometry)
    shares = []
    for shot in shots:
        measured = binned(shot.frame, binning)
        phase_rad = torch.from_numpy(shot.greys.astype(np.float32)) * (modulation.phase_range_rad / 255)
        model = optics.intensity(optics.transmittance(phase_rad, modulation))
        residual = regress(measured, [binned(model.numpy(), binning)])[2]
        shares.append(residual**2 / measured.var())
    return float(np.mean(shares))


def _ratio(measured: Tensor, model: Tensor, floor_share: float = _FLOOR) -> Tensor:
    """It tends to 1 where there is no light."""
    floor = floor_share * model.mean()
    return (1 + (measured - model) * model / (model**2 + floor**2)).clamp_(*_RESPONSE_LIMITS)


def _binned_geometry(geometry: Geometry, binning: int) -> Geometry:
    rows, columns = geometry.camera_shape
    down, across = (
        (shift + side % binning / 2) / binning
        for shift, side in zip(geometry.shift_px, geometry.camera_shape, strict=True)
    )
    return replace(
        geometry,
        camera_pitch_m=geometry.camera_pitch_m * binning,
        camera_shape=(rows // binning, columns // binning),
        shift_px=(down, across),
    )
