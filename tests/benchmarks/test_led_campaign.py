"""`epry` with default settings on random microscopes, specimens and mistakes."""

import time

import numpy as np
import pytest

from labapp_recon.ptychography.microscope.options import LED_AXES
from tests.ptychography.led_stacks import NA, PITCH_M, field_pcc, led_offsets_m, recorded, sines_of
from tests.ptychography.test_led_survey import snaked, solved

pytestmark = pytest.mark.benchmark

SCENES = 50


def scene(seed):
    """Each has aberrations, noise and a board that is a little off, and most have a gross mistake or two."""
    rng = np.random.default_rng(seed)
    mistakes = {name for name in ("snake", "axes", "centre", "na", "exposure") if rng.random() < 0.25}
    stated_m = led_offsets_m(grid := int(rng.choice((7, 8, 9)))) * rng.uniform(0.8, 1.25)
    board_m = snaked(stated_m, grid) if "snake" in mistakes else stated_m
    turn, spread = rng.normal(0, 0.025, 2)
    board_m = board_m @ [[1 + spread, turn], [-turn, 1 + spread]]
    board_m += rng.normal(0, PITCH_M * (0.7 if "centre" in mistakes else 0.06), 2)
    if "axes" in mistakes:
        board_m = board_m @ LED_AXES[rng.choice(list(LED_AXES)[2:])]
    na = NA * (rng.choice((0.8, 1.25)) if "na" in mistakes else 1)
    exposures = rng.lognormal(0, 0.04, len(board_m))
    if "exposure" in mistakes:
        exposures[np.hypot(*sines_of(board_m).T) > na] *= rng.uniform(3, 20)
    photons = 10 ** rng.uniform(3.5, 4.7)
    kind = rng.choice(("tissue", "weak", "phase", "thick"))
    aberrations = rng.uniform(-100e-6, 100e-6), *rng.normal(0, 0.25, 2)
    side = int(rng.integers(96, 150))
    stack = recorded(
        kind, seed, side, board_m, na, *aberrations, exposures, photons, photons * rng.uniform(0, 0.01)
    )
    return stack, tuple(map(tuple, sines_of(stated_m))), f"{kind} {sorted(mistakes)}"


def test_right_or_flagged():
    outcomes = []
    for seed in range(2000, 2000 + SCENES):
        (amplitudes, truth), illumination, description = scene(seed)
        started_s = time.process_time()
        solver, image = solved(amplitudes, {"illumination": illumination})
        spent_s = time.process_time() - started_s
        pcc, twin_pcc = field_pcc(image, truth), field_pcc(image.conj(), truth)
        pcc = pcc if solver.phase_sign_known else max(pcc, twin_pcc)
        print(f"{seed} {description}: PCC {pcc:.3f}, misfit {solver.misfit:.2f}, {spent_s:.1f} s")
        outcomes.append((pcc, solver.misfit))
    pccs, misfits = np.transpose(outcomes)
    right, silently_wrong = pccs >= 0.9, (pccs < 0.7) & (misfits <= 1)
    needlessly_flagged = right & (misfits > 1)
    print(f"RESULT {right.sum()} right, of which {needlessly_flagged.sum()} flagged")
    print(f"RESULT {(pccs < 0.7).sum()} wrong, of which {silently_wrong.sum()} not flagged")
    assert right.mean() >= 0.9 and silently_wrong.mean() <= 0.02 and needlessly_flagged.mean() <= 0.05
