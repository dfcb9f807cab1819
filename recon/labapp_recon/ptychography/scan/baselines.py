"""The two methods that Deep Ptych's paper compares with. Neither takes a discarded sample for a zero."""

import math

import numpy as np
from scipy import fft

from labapp_recon.ptychography.scan.forward import Floats, as_stored
from labapp_recon.ptychography.scan.measurement import ScanMeasurement

# Tuned on validation images.
_IERA_FLOOR, _STALLED = 0.3, 0.995
_PIXEL_SHARE, _COSINE_SHARE = 0.25, 0.1  # of the coefficients, that may be other than zero
_GRADIENT_STEPS = 6


def _explained(measurement: ScanMeasurement, misfit: float) -> bool:
    """Fitting the samples more closely than their noise would only draw the noise."""
    return 2 * misfit <= measurement.noise_energy


def iera(measurement: ScanMeasurement, iterations: int = 300) -> Floats:
    """Error reduction (Holloway et al., 2016): impose the measured moduli, then average the spectra.

    Only kept samples are corrected, so the step is lengthened to match; it has momentum and keeps to [0, 1].
    """
    scan = measurement.scan
    weights = np.ones_like(measurement.values)
    kept = float(measurement.kept_shares.max())
    open_share = math.pi / 4 * (scan.diameter / scan.side_px) ** 2
    largest_curvature = min((math.sqrt(kept) + math.sqrt(open_share)) ** 2, 1)
    overlaps = 2 * measurement.coverage() / kept
    gains = 1 / (largest_curvature * (overlaps + np.float32(_IERA_FLOOR * overlaps.max())))
    image = ahead = measurement.mean_frame()
    before = math.inf
    for step in range(iterations):
        misfit, gradient = measurement.misfit(ahead, weights)
        # A bench's noise is only estimated, so coming near it and stalling counts too.
        if _explained(measurement, misfit / 1.5 if misfit > _STALLED * before else misfit):
            break
        before = misfit
        previous = image
        image = (ahead - fft.irfft2(fft.rfft2(gradient) * gains, image.shape[1:])).clip(0, 1)
        ahead = image + np.float32(step / (step + 3)) * (image - previous)
    return as_stored(image)


def copram(measurement: ScanMeasurement, iterations: int = 30) -> Floats:
    """Jagatap et al. (2018): take the phases of A x, then find a sparse x with those phases by CoSaMP.

    A mostly dark image is taken as sparse in pixels, and any other in cosines.
    """
    model = measurement.model
    image = measurement.mean_frame()
    in_pixels = np.median(image) < image.max() / 5
    sparse_share = _PIXEL_SHARE if in_pixels else _COSINE_SHARE

    def analysed(planes: Floats) -> Floats:
        return planes if in_pixels else fft.dctn(planes, axes=(1, 2), norm="ortho")

    def drawn(coefficients: Floats) -> Floats:
        return coefficients if in_pixels else fft.idctn(coefficients, axes=(1, 2), norm="ortho")

    def largest(values: Floats, share: float) -> Floats:
        return np.asarray(np.abs(values) >= np.quantile(np.abs(values), 1 - share), np.float32)

    coefficients = analysed(image)
    for _ in range(iterations):
        fields = model.fields(drawn(coefficients))
        errors = measurement.values * np.exp(1j * np.angle(fields)) - fields
        if _explained(measurement, float(np.vdot(errors, errors).real) / 2):
            break
        descent = analysed(model.adjoint(errors).real)
        support = np.maximum(largest(descent, 2 * sparse_share), coefficients != 0)
        direction = descent = descent * support
        for _ in range(_GRADIENT_STEPS):  # least squares on the support, by conjugate gradients
            change = model.fields(drawn(direction))
            slope = float(np.vdot(descent, descent))
            if slope < 1e-20:
                break
            length = slope / float(np.vdot(change, change).real)
            coefficients, errors = coefficients + length * direction, errors - length * change
            descent = analysed(model.adjoint(errors).real) * support
            direction = descent + float(np.vdot(descent, descent)) / slope * direction
        coefficients = analysed(drawn(coefficients).clip(0, 1))
        coefficients = coefficients * largest(coefficients, sparse_share)
    return as_stored(drawn(coefficients).clip(0, 1))
