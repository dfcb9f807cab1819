"""`epry` for an aperture scan: a sample with phase, and the pupil that it was seen through.

That pupil is the aperture which moves: its size, and the leak around it. The lenses' wavefront
stays put on the sample's spectrum, so no scan can tell the two apart, and it is taken from the calibration.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from labapp_recon.errors import LabError
from labapp_recon.measurement import Estimate
from labapp_recon.ptychography.scan.apertures import ApertureScan
from labapp_recon.ptychography.scan.forward import Fields
from labapp_recon.ptychography.scan.measurement import ScanMeasurement

_LAST_STEP = 0.05
_SETTLING_SWEEPS = 3  # before the pupil is touched
_NUDGES = np.array([0.05, 0.002, 0.002])  # of `ApertureScan.aperture`
_MOST_NUDGES = 10  # in one sweep
_MOST_REFINED_SAMPLES = 2**17


def epry(measurement: ScanMeasurement, iterations: int = 30) -> Estimate:
    """One aperture after another gives its field the measured modulus. The mean phase is 0."""
    scan = measurement.scan
    if scan.channels > 1:
        raise LabError("epry takes grey stacks, and this one has colours.")
    pupils = scan.pupils()
    lighting = measurement.model.lighting
    spectrum = fft.fft2(lighting.applied(measurement.mean_frame()[0]))
    apertures = [number for number in scan.centre_first if measurement.kept_shares[number]]
    refining = scan.edge > 0  # a bench's; a simulated scan's apertures are exact
    for sweep, step in enumerate(np.geomspace(1, _LAST_STEP, iterations, dtype=np.float32)):
        if refining and sweep >= _SETTLING_SWEEPS:
            scan = _refined(scan, spectrum, measurement, apertures)
            pupils = scan.pupils()
        for number in apertures:
            field = fft.ifft2(pupils[number] * spectrum)
            moduli = np.abs(field) + np.float32(1e-12)
            errors = np.where(measurement.mask[0, number], measurement.stack[0, number] / moduli - 1, 0)
            spectrum += step * pupils[number].conj() * fft.fft2(field * errors)
    sample = lighting.undone(fft.ifft2(spectrum))
    phase_rad = np.angle(sample * sample.sum().conj())
    return Estimate(phase_rad, np.abs(sample), details={"aperture": scan.aperture} if refining else {})


def _refined(
    scan: ApertureScan, spectrum: Fields, measurement: ScanMeasurement, apertures: list[np.intp]
) -> ApertureScan:
    """One Gauss-Newton step on the intensities, whose noise does not bias them as it does their roots."""
    used = np.array(apertures[:: len(apertures) * scan.side_px**2 // _MOST_REFINED_SAMPLES + 1])
    kept = measurement.mask[0, used]

    def intensities(aperture: NDArray[np.float64]) -> NDArray[np.float32]:
        return np.asarray(np.abs(fft.ifft2(scan.with_aperture(aperture).pupils(used) * spectrum)) ** 2)

    modelled = intensities(scan.aperture)
    roots = measurement.stack[0, used]
    weights = (modelled + modelled.mean((1, 2), keepdims=True) + 1e-12) ** -0.5
    slopes = [intensities(scan.aperture + nudge) - modelled for nudge in np.diag(_NUDGES)]
    design = np.stack([(each * weights)[kept] for each in (*slopes, modelled)], 1)
    nudges = np.linalg.lstsq(design, ((roots * np.abs(roots) - modelled) * weights)[kept])[0][:-1]
    return scan.with_aperture(scan.aperture + _NUDGES * nudges.clip(-_MOST_NUDGES, _MOST_NUDGES))
