"""A specimen in the SLM's plane, seen behind one or more patterns, and whether an estimate explains it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from labapp_recon.beam_change import DUST_SIGMAS
from labapp_recon.defocus.measurement import DefocusMeasurement
from labapp_recon.defocus.optics import Optics
from labapp_recon.geometry import Geometry
from labapp_recon.measurement import Estimate, Evidence, Measurement
from labapp_recon.noise.pixel_noise import mean_signal
from labapp_recon.specimen.exposures import CodedFrame, behind

_PATCH = 0.25  # in Fresnel lengths
_EXCESS = 0.15  # of the noise's variance: detail that the prior smoothed away
_WIDEST_PX = 1024
_ONE_FRAME_RAD = 1.5
_MODEL_ERROR = 0.04  # of the beam's mean intensity

_TOO_WIDE = (
    "The light around the object's window is not the bare beam's: the specimen probably reaches beyond the "
    "window. Widen object_shape in the bench file's [slm] table, and record it again."
)
_UNEXPLAINED = (
    "The picture does not explain its frames. The specimen may have moved between the patterns, "
    "lie outside the SLM's plane, or be too thick for so few patterns."
)
_TOO_DEEP = (
    "The specimen is too thick for one frame, which a wrong phase explains too. It needs four patterns."
)
_ONE_FRAME = "One frame shows edges, and loses much of the broad phase between them. Four patterns keep it."


@dataclass(eq=False)
class WarmStart:
    """What one picture of a live view hands on to the next."""

    images: Tensor | None = None


@dataclass(frozen=True, eq=False)
class WideEstimate(Estimate):
    """Of the window, for a specimen that reaches beyond it."""

    whole: NDArray[np.complex64] | None = None  # the transmittance, over the shape of `widened`


@dataclass(eq=False)
class SpecimenMeasurement(Measurement):
    modality = "specimen"

    exposures: Sequence[DefocusMeasurement]
    patterns: NDArray[np.uint8]  # (exposures, rows, columns), as greys
    warm_start: WarmStart | None = None

    @property
    def geometry(self) -> Geometry:
        return self.exposures[0].geometry

    @property
    def frames(self) -> NDArray[Any]:
        return np.stack([each.counts for each in self.exposures])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.geometry.object_shape

    @property
    def device_name(self) -> str:
        return self.exposures[0].device_name

    @property
    def phase_information(self) -> float:
        """Typical Fisher information on one pixel's phase, in 1/rad^2."""
        return sum(each.prepared()[0].phase_information for each in self.exposures)

    @cached_property
    def coded_frames(self) -> list[CodedFrame]:
        frames = []
        for exposure, greys in zip(self.exposures, self.patterns, strict=True):
            problem, observation = exposure.prepared()
            mean_signal(observation.intensity.cpu().numpy())  # refuses a frame with no light
            shown_rad = torch.tensor(greys, device=problem.device) * (
                problem.modulation.phase_range_rad / 255
            )
            code = problem.transmittance(shown_rad[None])
            pixels = observation.pixels * torch.ones_like(observation.statistic)
            frames.append(CodedFrame(problem.optics, code, problem.likelihood, observation.statistic, pixels))
        return frames

    def widened(self) -> SpecimenMeasurement | None:
        """Of all that the beam lights. None if that is no more than the window, or too much to solve."""
        width_px = self.geometry.lit_width_px
        margins = [max(math.ceil((width_px - side) / 2), 0) for side in self.shape]
        if not any(margins) or width_px > _WIDEST_PX:
            return None
        patterns = np.pad(self.patterns, [(0, 0), *((margin, margin) for margin in margins)])
        shape = patterns.shape[1], patterns.shape[2]
        exposures = [
            replace(each, geometry=replace(each.geometry, object_shape=shape)) for each in self.exposures
        ]
        return SpecimenMeasurement(exposures, patterns)

    def forward(self, phase: Tensor, amplitude: Tensor | None = None) -> Tensor:
        transmittance = torch.exp(1j * phase.float()) * (1 if amplitude is None else amplitude.float())
        return torch.stack(
            [
                exposure.expected_counts(behind(frame.code[0].to(phase.device), transmittance))
                for exposure, frame in zip(self.exposures, self.coded_frames, strict=True)
            ],
            -3,
        )

    def evidence(self, estimate: Estimate) -> Evidence:
        """The residual's structure over its limit, behind the object's window and around it."""
        within, around = self.misfits(estimate)
        # One frame is explained as well by a wrong phase, so only its depth can warn.
        depth = 0.0
        if len(self.exposures) == 1:
            depth = float(np.ptp(np.quantile(estimate.images["phase"], [0.001, 0.999]))) / _ONE_FRAME_RAD
        beam = self.exposures[0].conditions.beam_change  # new dust would pass for part of the specimen
        dust = max(beam.dust_in_beam, beam.dust_on_camera) / DUST_SIGMAS
        misfit = max(within, around, *(each for each in (depth, dust) if each > 1))
        return {"misfit": misfit, "misfit_within": within, "misfit_around": around, "one_frame_depth": depth}

    def misfits(self, estimate: Estimate) -> tuple[float, float]:
        """Within the window's shadow, and around it."""
        if not all(each.calibrated for each in self.exposures):
            return math.nan, math.nan
        solved = self
        field = estimate.field
        if isinstance(estimate, WideEstimate) and estimate.whole is not None:
            solved = self.widened() or self
            field = estimate.whole
        optics = solved.coded_frames[0].optics
        transmittance = torch.tensor(field, device=optics.device)
        side = patch_bins(optics)
        squares = []
        limits = []
        for frame in solved.coded_frames:
            mean, _ = frame.likelihood.mean(frame.rescaled(transmittance).intensity(transmittance))
            residual = functional.avg_pool2d(
                (frame.statistic - mean) * frame.pixels, side, divisor_override=1
            )
            noise = frame.likelihood.variance(mean) * frame.pixels
            variance = functional.avg_pool2d(noise, side, divisor_override=1).clamp_min(1e-12)
            squares.append(residual.square() / variance)
            limits.append(_MODEL_ERROR**2 * frame.likelihood.information * (side * optics.binning) ** 2)
        chi_squared = torch.cat(squares).cpu().numpy()
        limit = _EXCESS + float(np.mean(limits))

        def misfit(values: NDArray[np.float32]) -> float:
            if not values.size:
                return 0.0
            return max(float(values.mean()) - 1, 0) / (limit + 5 * math.sqrt(2 / values.size))

        shadow = self.geometry.shadow(side * optics.binning)
        return misfit(chi_squared[:, shadow]), misfit(chi_squared[:, ~shadow])

    def remarks(self, evidence: Evidence) -> list[str]:
        if advice := self.exposures[0].conditions.beam_change.advice():
            return [advice]
        if evidence["one_frame_depth"] > 1:
            return [_TOO_DEEP]
        if evidence["misfit_around"] > max(1, evidence["misfit_within"]):
            return [_TOO_WIDE]
        if evidence["misfit"] > 1:
            return [_UNEXPLAINED]
        return [_ONE_FRAME] if len(self.exposures) == 1 else []


def fresnel_length_bins(optics: Optics) -> float:
    return optics.geometry.fresnel_length_m / (optics.binning * optics.geometry.camera_pitch_m)


def patch_bins(optics: Optics) -> int:
    """The side of the patches over which a residual's structure shows best."""
    return max(round(_PATCH * fresnel_length_bins(optics)), 2)
