"""Where the SLM's image and the beam lie on the camera, and how far out of focus it is."""

import math
from dataclasses import replace

import numpy as np

from labapp_calibration.fits import beam, spots
from labapp_calibration.fits.frames import binned
from labapp_calibration.fits.pattern import PatternModel, block_mask, refine_geometry
from labapp_calibration.fits.photons import steady_exposure_s
from labapp_calibration.plots import middle_row, spots_plot
from labapp_calibration.record import Calibration, needed
from labapp_calibration.results import GeometryResult
from labapp_calibration.steps.patterns import PatternCamera
from labapp_calibration.steps.session import Finding, Session
from labapp_recon.errors import LabError

_WORST_SHARE = 0.5  # of the pattern's variance, left unexplained
_POOR_CHANGE = 0.2  # against the bench file


def measure_geometry(session: Session, record: Calibration) -> Finding:
    nominal = session.nominal
    side = session.choices.camera_side
    if nominal.distance_m == 0:
        raise LabError("A phase pattern is invisible in focus. Give the rough defocus in the bench file.")
    if side is None and record.alignment is not None:
        side = "before" if record.geometry.distance_m < 0 else "after"
    if side is not None:
        nominal = replace(nominal, distance_m=abs(nominal.distance_m) * (-1 if side == "before" else 1))
    transfer_s = needed(record.camera, "camera").frame_transfer_s.value
    camera = PatternCamera(
        session, record, steady_exposure_s(transfer_s, session.bench.layout.slm.refresh_hz)
    )
    mask = block_mask(nominal)
    flat = camera.picture(mask * 0, repeats=4)
    drive = camera.strongest_drive(mask, flat)
    rings = [
        spots.change_from(flat, camera.picture(spot * drive))
        for spot in session.each("Geometry: test spots", spots.spot_masks(nominal)[0])
    ]
    pattern = camera.picture(mask * drive, repeats=2)
    session.bench.block_beam()

    session.progress("Geometry: fitting", 0, 3)
    geometry, spots_px = spots.geometry_from_spots(rings, nominal)
    session.show_plots([spots_plot(spots_px.tolist())])
    geometry = beam.rough_beam(geometry, flat)
    geometry, misfit = refine_geometry(geometry, mask, flat, pattern, rounds=8)
    for done in (1, 2):  # the beam's fringes depend on the distance, and the pattern's on the beam
        session.progress("Geometry: fitting", done, 3)
        geometry, misfit = refine_geometry(beam.refine_beam(geometry, flat), mask, flat, pattern, rounds=3)
    session.progress("Geometry: fitting", 3, 3)
    if misfit.unexplained > _WORST_SHARE:
        raise LabError(
            f"The model explains only {max(0, 1 - misfit.unexplained):.0%} of the test pattern's picture. "
            "Check the wavelength, pixel sizes and beam diameter in the bench file, and that the SLM shows "
            "patterns pixel for pixel."
        )

    model = PatternModel(geometry, mask, flat)
    bare = binned(flat, model.binning)
    result = GeometryResult(
        geometry=geometry,
        shift_sigma_px=float(misfit.sigmas[:2].max()),
        distance_sigma_m=misfit.distance_sigma * abs(geometry.distance_m),
        rotation_sigma_deg=math.degrees(misfit.sigmas[2]),
        magnification_sigma=float(misfit.sigmas[3]),
        unexplained=misfit.unexplained,
        share_on_sensor=beam.share_on_sensor(geometry),
        spots_px=tuple(map(tuple, np.round(spots_px, 2).tolist())),
        beam_profile=middle_row(
            bare, binned(beam.beam_image(geometry), model.binning) * bare.mean(), model.binning
        ),
        pattern_profile=middle_row(*model.compared(pattern), model.binning),
    )
    warnings = []
    changes = (geometry.distance_m / nominal.distance_m, geometry.object_pitch_m / nominal.object_pitch_m)
    if max(abs(change - 1) for change in changes) > _POOR_CHANGE:
        warnings.append(
            "The defocus or the magnification is far from the bench file's; is the beam collimated?"
        )
    reason = f"An ideal beam explains {1 - misfit.unexplained:.1%} of the test pattern's picture."
    return Finding.of(result, reason, warnings)
