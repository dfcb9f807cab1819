"""One defocused frame of an object on the SLM."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from labapp_recon.defocus.fit import NO_EVIDENCE, FitJudge, causes, gather_evidence
from labapp_recon.defocus.optics import Optics, squared_modulus
from labapp_recon.defocus.problem import Observation, Problem
from labapp_recon.geometry import Geometry
from labapp_recon.measurement import Estimate, Evidence, Judge, Measurement
from labapp_recon.modulation import Modulation
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.pixel_noise import guessed_conditions
from labapp_recon.precision import device_name

_unbinned_optics = lru_cache(maxsize=2)(Optics)


@lru_cache(maxsize=4)
def _shared_problem(geometry: Geometry, modulation: Modulation, conditions: Conditions) -> Problem:
    # Rounded far inside its uncertainty, so that frames share their likelihood's tables.
    return Problem(geometry, modulation, replace(conditions, photons=float(f"{conditions.photons:.3g}")))


@dataclass(eq=False)
class DefocusMeasurement(Measurement):
    modality = "defocus"

    geometry: Geometry
    modulation: Modulation
    counts: NDArray[Any]  # (rows, columns)
    conditions: Conditions
    _prepared: tuple[Problem, Observation] | None = field(default=None, init=False, repr=False)

    @property
    def frames(self) -> NDArray[Any]:
        return self.counts[None]

    @property
    def device_name(self) -> str:
        return device_name()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.geometry.object_shape

    @property
    def calibrated(self) -> bool:
        return self.conditions.noise is not None and not math.isnan(self.conditions.photons)

    def prepared(self) -> tuple[Problem, Observation]:
        """For the solvers: the inverse problem, and the frame on its binned grid."""
        if self._prepared is None:
            conditions = (
                self.conditions if self.calibrated else guessed_conditions(self.counts, self.conditions)
            )
            problem = _shared_problem(self.geometry, self.modulation, conditions)
            self._prepared = problem, problem.observe(self.frames)
        return self._prepared

    def forward(self, phase: Tensor, amplitude: Tensor | None = None) -> Tensor:
        optics = _unbinned_optics(self.geometry, 1, phase.device)
        return self.expected_counts(
            optics.transmittance(phase.float(), self.modulation, amplitude)
        ).unsqueeze(-3)

    def expected_counts(self, transmittance: Tensor) -> Tensor:
        problem, _ = self.prepared()
        optics = _unbinned_optics(self.geometry, 1, transmittance.device)
        camera_field = optics.differentiable_field(transmittance.to(torch.complex64))
        photons = squared_modulus(camera_field) * problem.conditions.photons
        electrons = (
            photons
            + problem.noise.smear_fraction * photons.mean(-2, keepdim=True)
            + problem.noise.background_e
        )
        offset_counts = torch.as_tensor(self.conditions.offset_counts, device=transmittance.device)
        return electrons * problem.noise.counts_per_photon + offset_counts

    def evidence(self, estimate: Estimate) -> Evidence:
        from labapp_recon.defocus.poisson_tv import refitted

        if not self.calibrated:
            return NO_EVIDENCE
        return gather_evidence(*self.prepared(), estimate, partial(refitted, *self.prepared()))

    def remarks(self, evidence: Evidence) -> list[str]:
        return causes(evidence)

    @staticmethod
    def judge() -> Judge:
        return FitJudge().misfit


def estimate_of(phase_rad: Tensor, amplitude: Tensor | None = None) -> Estimate:
    return Estimate(phase_rad.cpu().numpy(), None if amplitude is None else amplitude.cpu().numpy())
