"""A kind of measurement that labapp has never heard of: four-step phase-shifting interferometry.

All that it needs is in this file.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from labapp.modalities.base import Modality
from labapp.modalities.importing import imported_frames
from labapp.plugins import Measurement, Method
from labapp.storage.recorder import Capture
from labapp_recon.methods import METHODS

STEPS_RAD = np.arange(4)[:, None, None] * np.pi / 2
UNITS = "interferograms"


@dataclass(frozen=True)
class Interferometer:
    shape: tuple[int, int]


@dataclass
class Interferograms(Measurement):
    modality = "phase-steps"
    counts: np.ndarray

    frames = property(lambda self: self.counts)
    shape = property(lambda self: self.counts.shape[1:])

    def forward(self, phase, amplitude=None):
        return float(self.counts.mean()) * (1 + torch.cos(phase - torch.tensor(STEPS_RAD, dtype=phase.dtype)))

    def evidence(self, estimate):
        errors = self.forward(torch.tensor(estimate.phase)).numpy() - self.counts
        return {"misfit": float(errors.var() / self.counts.mean() / 2)}


def four_step(measurement):
    return np.angle((measurement.frames * np.exp(1j * STEPS_RAD)).sum(0))


@dataclass(frozen=True)
class PhaseSteps(Modality):
    name = "phase-steps"
    exposure_axis = (4,)
    import_options = ("units",)
    interferometer: Interferometer

    @classmethod
    def load(cls, stored):
        return cls(stored.record("instrument/interferometer", Interferometer))

    def optics(self):
        return {"interferometer": self.interferometer}

    @property
    def frame_shape(self):
        return self.interferometer.shape

    def measurement_of(self, capture):
        return Interferograms(np.stack(list(capture.frames)))

    @classmethod
    def claims(cls, request):
        return request.units == UNITS

    @classmethod
    @contextmanager
    def imported(cls, request):
        with imported_frames(replace(request, units=None)) as source:
            stack = source.stack
            captures = [
                Capture([stack.frame(first + step) for step in range(4)])
                for first in range(0, stack.count, 4)
            ]
            yield source.plan(cls(Interferometer(stack.shape)), captures[0], len(captures)), captures


METHODS.append(Method("four-step", four_step, "phase-steps", automatic=True))


def interferograms(phases_rad):
    light = 500 * (1 + np.cos(phases_rad[:, None] - STEPS_RAD))
    return np.random.default_rng(0).poisson(light).astype(np.uint16).reshape(-1, *phases_rad.shape[1:])
