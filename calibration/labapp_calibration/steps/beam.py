"""The real light: the beam's field, each pixel's response, the SLM's crosstalk and the camera's blur."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labapp_calibration.fits.illumination import (
    STEP_SIZES,
    Greys,
    LightFit,
    Shot,
    block_patterns,
    corrected_point,
    unexplained_share,
)
from labapp_calibration.fits.slm import look_up_table
from labapp_calibration.record import Calibration, needed
from labapp_calibration.results import BeamResult, SlmPoint, SlmResult
from labapp_calibration.steps.patterns import PatternCamera
from labapp_calibration.steps.session import Finding, Session
from labapp_calibration.steps.slm import slm_finding
from labapp_drivers.options import SlmOptions
from labapp_recon.defocus.fresnel import centred
from labapp_recon.defocus.optics import Optics
from labapp_recon.geometry import Geometry

_EXPOSURE_S = 0.05
_FITTED, _HELD_BACK = 25, 4
_LARGEST_PATTERN_PX = 1024
_LEAST_GAIN = 1.5  # by which the measured light must explain more, or it would only add its noise
_CLEAN_SHARE, _POOR_SHARE = 0.001, 0.02  # of the patterns' variance, left unexplained


def measure_beam(session: Session, record: Calibration) -> Finding:
    slm = needed(record.slm, "slm")
    alignment = needed(record.alignment, "geometry")
    binning = alignment.geometry.lossless_binning
    ideal = replace(alignment.geometry, object_shape=_lit_shape(alignment.geometry, session.bench.layout.slm))
    camera = PatternCamera(session, record, _EXPOSURE_S)
    patterns = block_patterns(ideal, _FITTED + _HELD_BACK)

    def shots(stage: str, shown: Sequence[Greys], table: Sequence[int]) -> list[Shot]:
        session.bench.lookup_table = np.array(table, np.uint8)
        taken = [
            Shot(greys, camera.picture_of_greys(greys, slm.settling_s))
            for greys in session.each(stage, shown)
        ]
        session.bench.block_beam()
        return taken

    first = shots("Beam: patterns", patterns, slm.look_up_table)
    before = unexplained_share(ideal, slm.modulation, first[_FITTED:], binning)
    if before < _CLEAN_SHARE:
        reason = f"An ideal beam leaves only {before:.2%} of the patterns unexplained, and is kept."
        return Finding.of(BeamResult(unexplained_by_ideal=before, unexplained=before), reason, [])
    fit = LightFit(ideal, slm.modulation, first[:_FITTED], binning)
    for step_size in session.each("Beam: fitting", STEP_SIZES):
        fit.sweep(step_size)
        if step_size != STEP_SIZES[-1]:
            fit.refine()
    geometry = fit.geometry()
    refined = replace(geometry, object_shape=alignment.geometry.object_shape)
    points = _slm_points(session, camera, slm, refined)
    table, modulation, depth_rad = look_up_table(points)
    after = unexplained_share(geometry, modulation, shots("Beam: check", patterns[_FITTED:], table), binning)

    warnings = []
    if min(before, after) > _POOR_SHARE:
        warnings.append("The light changes between frames: look for vibration, draughts or a flickering SLM.")
    reason = (
        f"An ideal beam leaves {before:.2%} of new patterns unexplained, and the measured light {after:.2%}."
    )
    if not before > _LEAST_GAIN * after:
        result = BeamResult(unexplained_by_ideal=before, unexplained=after)
        return Finding.of(result, f"{reason} The ideal beam is kept.", warnings)
    result = BeamResult(light=geometry.light, unexplained_by_ideal=before, unexplained=after)
    curve = {
        "points": tuple(points),
        "look_up_table": table,
        "modulation": modulation,
        "phase_depth_rad": depth_rad,
    }
    slm_anew = slm_finding(slm.model_copy(update=curve))
    verdict = record.verdicts["slm"].model_copy(
        update={"outcome": slm_anew.outcome, "reason": slm_anew.reason}
    )
    revised = {
        "slm": slm_anew.result,
        "alignment": alignment.model_copy(update={"geometry": replace(refined, light=None)}),
        "verdicts": record.verdicts | {"slm": verdict},
    }
    return replace(Finding.of(result, reason, warnings), revised=revised)


def _slm_points(
    session: Session, camera: PatternCamera, slm: SlmResult, geometry: Geometry
) -> list[SlmPoint]:
    """The SLM's response once more, now that the light is known."""
    optics = Optics(geometry, geometry.lossless_binning)
    # One square, with enough of the beam around it to compare with. It has fewer edges than blocks have.
    rows, columns = (abs(centred(side)) < geometry.lit_width_px / 4 for side in geometry.object_shape)
    mask = np.logical_and.outer(rows, columns)
    camera.settle_s = 2 * slm.settling_s
    points = [
        corrected_point(point, optics, mask, camera.picture(mask * point.drive))
        for point in session.each("Beam: the SLM's response", slm.points[1:])
    ]
    return [slm.points[0], *points]


def _lit_shape(geometry: Geometry, slm: SlmOptions) -> tuple[int, int]:
    """The object, grown evenly to cover as much of the beam as the panel and the sensor do."""
    width_px = min(geometry.lit_width_px, _LARGEST_PATTERN_PX)
    corner = slm.corner_for(geometry.object_shape)
    rows, columns = (
        side + 2 * max(min(math.ceil((width_px - side) / 2), start, panel_side - start - side), 0)
        for side, start, panel_side in zip(geometry.object_shape, corner, slm.shape, strict=True)
    )
    return rows, columns
