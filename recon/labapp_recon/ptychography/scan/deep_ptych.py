"""The Deep Ptych methods: by our optimiser or the published one, with or without a polynomial."""

from functools import partial

import numpy as np

from labapp_recon.errors import LabError
from labapp_recon.ptychography.generators.generator import Generator
from labapp_recon.ptychography.scan.fitting import fit_in_range, fit_near_range
from labapp_recon.ptychography.scan.forward import Floats, as_stored
from labapp_recon.ptychography.scan.measurement import ScanMeasurement
from labapp_recon.ptychography.scan.published import published_fit
from labapp_recon.threads import torch_threads


def _solve(
    name: str,
    measurement: ScanMeasurement,
    model: Generator,
    iterations: int | None = None,
    published: bool = False,
    polynomial: bool = False,
    smoothing: float = 1.0,
) -> Floats:
    if polynomial and name not in model.card.polynomials:
        raise LabError(
            "This generator holds no polynomial. Fit one on a dataset with known objects, "
            "by training from it for 0 steps."
        )
    plus = name != "deep-ptych"
    smoothing = smoothing if name.endswith("-tv") else 0.0
    if published:
        image = published_fit(measurement, model, plus, smoothing, iterations)
    else:
        with torch_threads(1):  # one small image at a time is too little to share out
            if plus:
                image = fit_near_range(measurement, model, iterations, smoothing)
            else:
                image = fit_in_range(measurement, model, iterations)
    return as_stored(np.clip(model.card.polynomials[name].of_array(image), 0, 1) if polynomial else image)


def deep_ptych(
    measurement: ScanMeasurement,
    model: Generator,
    iterations: int | None = None,
    published: bool = False,
    polynomial: bool = False,
) -> Floats:
    return _solve("deep-ptych", measurement, model, iterations, published, polynomial)


def deep_ptych_plus(
    measurement: ScanMeasurement,
    model: Generator,
    iterations: int | None = None,
    published: bool = False,
    polynomial: bool = False,
) -> Floats:
    return _solve("deep-ptych-plus", measurement, model, iterations, published, polynomial)


deep_ptych_plus_tv = partial(_solve, "deep-ptych-plus-tv")
