"""`epry` for an aperture scan: a sample with phase, seen through pupils that the calibration has measured."""

import numpy as np
from scipy import fft

from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.forward import Fields
from labapp_recon.ptychography.scan.measurement import ScanMeasurement

_LAST_STEP = 0.05


def epry(measurement: ScanMeasurement, iterations: int = 30) -> Fields:
    """One aperture after another gives its field the measured modulus. The mean phase is 0."""
    if measurement.scan.channels > 1:
        raise LabError("epry takes grey stacks, and this one has colours.")
    pupils = measurement.scan.pupils()
    lighting = measurement.model.lighting
    spectrum = fft.fft2(lighting.applied(measurement.mean_frame()[0]))
    apertures = [number for number in measurement.scan.centre_first if measurement.kept_shares[number]]
    for step in np.geomspace(1, _LAST_STEP, iterations, dtype=np.float32):
        for number in apertures:
            field = fft.ifft2(pupils[number] * spectrum)
            moduli = np.abs(field) + np.float32(1e-12)
            errors = np.where(measurement.mask[0, number], measurement.stack[0, number] / moduli - 1, 0)
            spectrum += step * pupils[number].conj() * fft.fft2(field * errors)
    sample = lighting.undone(fft.ifft2(spectrum))
    return np.asarray(sample * np.exp(-1j * np.angle(sample.sum())), np.complex64)
