"""A look at the empty holder before and after a scan, to see that nothing has moved since the calibration."""

import math

import numpy as np

from labapp_calibration.fits.frames import Image
from labapp_calibration.fits.relay import window_in
from labapp_calibration.planning import Planner
from labapp_calibration.record import Calibration, needed
from labapp_calibration.results import GeometryResult
from labapp_calibration.steps.aperture_scan import knife_imbalance, window_camera
from labapp_calibration.steps.patterns import PatternCamera
from labapp_calibration.steps.session import Session
from labapp_drivers.bench import Bench
from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.relay import LARGEST_MOVE, MEASURE_AGAIN

_LEAST_SLM_PX = 2.0


def _empty_window(bench: Bench, calibration: Calibration) -> tuple[PatternCamera, Image]:
    camera = window_camera(Session(bench, needed(calibration.alignment, "geometry").geometry), calibration)
    return camera, camera.picture(np.zeros(bench.layout.slm.shape, np.uint8))


def _moves_px(plain: Image, alignment: GeometryResult) -> dict[str, float]:
    relay = needed(alignment.relay, "geometry")
    centre_px, window_px, turn_deg = window_in(plain)
    turn_px = math.radians(math.remainder(turn_deg - relay.window_turn_deg, 90)) * window_px
    growth_px = window_px - (alignment.seen_window_px or relay.window_side_px)
    return {
        "shift_px": math.dist(centre_px, relay.window_centre_px),
        "turn_and_scale_px": math.hypot(growth_px, turn_px) / math.sqrt(2),
    }


def window_move_px(bench: Bench, calibration: Calibration) -> float:
    """Has the empty holder put in, and finds how far its window is from the calibrated place."""
    plain = _empty_window(bench, calibration)[1]
    return max(_moves_px(plain, needed(calibration.alignment, "geometry")).values())


def check_relay(bench: Bench, calibration: Calibration, side_px: int) -> dict[str, float]:
    """For images of `side_px`. Returns how little the window has moved, and the laser's relative power."""
    alignment = needed(calibration.alignment, "geometry")
    relay = needed(alignment.relay, "geometry")
    table = np.array(needed(calibration.slm, "slm").look_up_table, np.uint8)
    shape = bench.layout.slm.shape
    camera, plain = _empty_window(bench, calibration)
    bench.lookup_table = table
    found = _moves_px(plain, alignment)
    allowed_px = LARGEST_MOVE * relay.window_side_px / side_px
    changes = []
    if found["shift_px"] > allowed_px:
        changes.append(f"the window has moved by {found['shift_px']:.1f} pixels")
    if found["turn_and_scale_px"] > allowed_px:
        changes.append("the window has turned or changed its size")
    reach_px = max(LARGEST_MOVE * relay.slm_px_a_cycle, _LEAST_SLM_PX)
    for axis, zero_px in enumerate(relay.zero_order_px):
        before, beyond = (
            knife_imbalance(camera, table, shape, axis, round(zero_px + 0.5 + offset_px))
            for offset_px in (-reach_px, reach_px)
        )
        if not before < 0 < beyond:
            changes.append("the beam has moved on the SLM")
            break
    if changes:
        raise LabError(f"The calibrated geometry no longer holds: {'; '.join(changes)}. {MEASURE_AGAIN}")
    photons = (
        Planner(calibration).photons_per_s(bench.filters.density(bench.filter_position)) * bench.exposure_s
    )
    counts = photons * calibration.noise(1, bench.exposure_s).counts_per_photon
    beam = alignment.relay_beam.array() if alignment.relay_beam else 1
    return found | {
        "brightness": float(plain.sum() / np.sum(counts * beam * relay.window_share(plain.shape)))
    }
