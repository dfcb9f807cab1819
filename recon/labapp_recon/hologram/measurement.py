"""Frames of one specimen at one or more distances, on the camera's own grid."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from labapp_recon.defocus.optics import squared_modulus
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.hologram.cleaning import CleanFrames, clean
from labapp_recon.hologram.images import phasor
from labapp_recon.hologram.judging import doubts, gather_evidence
from labapp_recon.hologram.planes import Planes
from labapp_recon.hologram.propagation import Propagator
from labapp_recon.measurement import Estimate, Evidence, Measurement
from labapp_recon.memory import require_memory
from labapp_recon.noise.conditions import Conditions

SMALLEST_SIDE_PX = 8
_BYTES_PER_PIXEL = 150  # the default method's peak, measured
_BYTES_PER_PLANE_PIXEL = 60


class HologramMeasurement(Measurement):
    """`frames` is (planes, rows, columns) as measured, with one `Conditions` for each plane."""

    modality = "hologram"

    def __init__(
        self, geometry: Geometry, planes: Planes, frames: NDArray[Any], conditions: Sequence[Conditions]
    ) -> None:
        expected = (len(planes.distances_m), *geometry.camera_shape)
        if frames.shape != expected or len(conditions) != len(frames):
            raise LabError(f"These distances need frames of shape {expected}, not {frames.shape}.")
        if min(geometry.camera_shape) < SMALLEST_SIDE_PX:
            raise LabError(
                f"A frame of {expected[1]} x {expected[2]} pixels is too small; 8 x 8 is the least."
            )
        self.geometry = geometry
        self.planes = planes
        self.conditions = tuple(conditions)
        self.propagator = Propagator.of(geometry, planes)
        self._frames = frames

    @property
    def frames(self) -> NDArray[Any]:
        return self._frames

    @property
    def shape(self) -> tuple[int, ...]:
        return self.geometry.camera_shape

    @property
    def pixel_m(self) -> float:
        """At the specimen."""
        return self.geometry.camera_pitch_m / self.planes.magnification

    @cached_property
    def cleaned(self) -> CleanFrames:
        pixels = self._frames[0].size
        needed_bytes = pixels * (_BYTES_PER_PIXEL + _BYTES_PER_PLANE_PIXEL * len(self._frames))
        require_memory(needed_bytes, "A hologram of this size", "Import a smaller region of it.")
        return clean(self._frames, self.conditions, self.propagator)

    def forward(self, phase: Tensor, amplitude: Tensor | None = None) -> Tensor:
        """Of (rows, columns) images. An amplitude of 1 is the bare beam, whose level the frames give."""
        cleaned = self.cleaned
        modulus = cleaned.beam.to(phase.device) if amplitude is None else amplitude
        intensity = squared_modulus(self.propagator.propagate(phasor(phase) * modulus))
        return torch.addcmul(cleaned.offset.to(intensity), cleaned.bare.to(intensity), intensity)

    def evidence(self, estimate: Estimate) -> Evidence:
        return gather_evidence(self.cleaned, self.propagator, estimate)

    def remarks(self, evidence: Evidence) -> list[str]:
        remarks = doubts(evidence, self.planes)
        if not self.cleaned.offset_known:
            remarks.append(
                "The camera's offset is not known, so the phase is not to scale. A dark frame gives it."
            )
        if not self.planes.side_known:
            remarks.append(
                "If the camera stood before the focus, the distance and the phase have the wrong sign."
            )
        return remarks
