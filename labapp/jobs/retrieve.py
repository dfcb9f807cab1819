"""From arrays to an estimate, with no file."""

from dataclasses import replace
from typing import Any

import numpy as np

from labapp.jobs.importing import imported
from labapp.jobs.requests.data import Retrieve
from labapp_recon.measurement import Estimate


def run(request: Retrieve) -> Estimate:
    estimates = []
    with imported(request) as (plan, captures):
        for capture in captures:
            measurement = plan.modality.measurement_of(capture)
            estimates.append(request.solver([measurement]).solve_one(measurement, progress=request.progress))
    first = estimates[0]
    if len(estimates) == 1:
        return first
    stacked: dict[str, Any] = {
        name: np.array([getattr(each, name) for each in estimates])
        for name in (*first.images, "residual", "misfit")
    }
    details = {name: np.array([each.details[name] for each in estimates]) for name in first.details}
    return replace(
        first,
        **stacked,
        details=details,
        notes=tuple(dict.fromkeys(note for each in estimates for note in each.notes)),
    )
