"""Three frames at the start of a run, to see that nothing has moved since the calibration."""

import cmath
import math

import numpy as np
import torch
from numpy.typing import NDArray

from labapp_calibration.fits.frames import Mask, mean_of, without_smear
from labapp_calibration.fits.pattern import Misfit, PatternModel, block_mask
from labapp_calibration.readiness import no_light_error
from labapp_calibration.record import Calibration
from labapp_drivers.bench import Bench
from labapp_recon.beam_change import LARGEST_DEFOCUS_CHANGE, LARGEST_MOVE_PX
from labapp_recon.defocus.optics import spread, transmittance_of
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import CameraNoise

LARGEST_MODULATION_ERROR = 0.15
_TEST_GREY = 170
_DEFOCUS_PER_RESIDUAL = 0.1


class GeometryError(LabError):
    """The test pattern does not look as the calibration says."""


def check_geometry(
    bench: Bench, calibration: Calibration, noise: CameraNoise, photons: float
) -> dict[str, float]:
    """At the bench's present settings, which should give `photons` with `noise`. Returns what has changed."""
    geometry = calibration.geometry
    mask = block_mask(geometry)
    bench.block_beam()
    dark = bench.snap().astype(np.float32)
    bench.unblock_beam()
    frames = []
    for greys in (mask * _TEST_GREY, mask * 0):
        bench.show(greys)
        frames.append(without_smear(bench.snap() - dark, noise.smear_fraction))
    if mean_of(frames[1]) < 0.02 * photons * noise.counts_per_photon:
        raise no_light_error(bench)
    misfit = PatternModel(geometry, _as_shown(mask, calibration), frames[1], coarse=True).misfit(frames[0])
    # What the calibration itself left unexplained can pass for a small change of the defocus.
    model_error = _DEFOCUS_PER_RESIDUAL * math.sqrt(calibration.beam.unexplained if calibration.beam else 0)
    return _judged(misfit, geometry, calibration.modulation, model_error)


def _as_shown(mask: Mask, calibration: Calibration) -> NDArray[np.complex64]:
    """The mask, with the edges that crosstalk gives it."""
    modulation = calibration.modulation
    phase_rad = torch.from_numpy(mask * np.float32(modulation.phase_range_rad * _TEST_GREY / 255))
    change = transmittance_of(spread(phase_rad, calibration.geometry), modulation)[0].numpy() - 1
    return np.asarray(change / (expected_transmittance(modulation, _TEST_GREY) - 1), np.complex64)


def expected_transmittance(modulation: Modulation, grey: int) -> complex:
    amplitude = np.interp(grey, np.linspace(0, 255, len(modulation.amplitudes)), modulation.amplitudes)
    return cmath.rect(float(amplitude), modulation.phase_range_rad * grey / 255)


def _judged(
    misfit: Misfit, geometry: Geometry, modulation: Modulation, model_error: float
) -> dict[str, float]:
    corner_px = math.hypot(*geometry.object_shape) / 2 * geometry.object_pitch_m / geometry.camera_pitch_m
    expected = expected_transmittance(modulation, _TEST_GREY)
    found = {
        "shift_px": math.hypot(*misfit.steps[:2]),
        "turn_and_scale_px": math.hypot(*misfit.steps[2:4]) * corner_px,
        "defocus_change": misfit.distance_change,
        "modulation_error": abs(misfit.transmittance - expected),
    }
    changes = []
    if abs(misfit.transmittance - 1) < 0.6 * abs(expected - 1):
        changes.append("the test pattern is not where it was, or the SLM does not show it")
    else:
        if found["shift_px"] > LARGEST_MOVE_PX + 4 * misfit.sigmas[0]:
            changes.append(f"the image has moved by about {found['shift_px']:.1f} pixels")
        if found["turn_and_scale_px"] > LARGEST_MOVE_PX + 4 * misfit.sigmas[2:4].max() * corner_px:
            changes.append("the image has turned or changed its size")
        if (
            abs(misfit.distance_change)
            > math.hypot(LARGEST_DEFOCUS_CHANGE, model_error) + 4 * misfit.distance_sigma
        ):
            changes.append(f"the defocus has changed by about {misfit.distance_change:+.1%}")
    if changes:
        raise GeometryError(
            f"The calibrated geometry no longer holds: {'; '.join(changes)}. "
            "Measure it again: labapp calibrate --from CALIBRATION --step geometry."
        )
    if found["modulation_error"] > LARGEST_MODULATION_ERROR + 4 * misfit.sigmas[0]:
        raise GeometryError(
            "The SLM's phase or amplitude is not as calibrated: has a polariser been turned? "
            "Measure it again: labapp calibrate --from CALIBRATION --step slm."
        )
    return found
