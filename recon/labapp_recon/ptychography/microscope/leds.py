"""Checks an LED table against the frames, by how well a few sweeps from a fresh start explain them."""

import math
from itertools import product

import numpy as np

from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.epry import Edges, Tile
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs, direction_sines, tangents_of
from labapp_recon.ptychography.microscope.options import LED_AXES
from labapp_recon.ptychography.scan.forward import Floats

_TRIAL_LEDS, _TRIAL_SWEEPS, _CURVATURE_SWEEPS = 81, 3, 12
_CLEARLY_BETTER, _BETTER = 0.1, 0.004  # in `Tile.score`
_SIGN_EVIDENCE = 0.4  # to overrule the table's signs
_STRIDES_PX = (2.0, 1.0, 0.5)
_LONGEST_WALK = 6


class Trials:
    def __init__(self, amplitudes: Floats, microscope: Microscope, cut_edges: Edges) -> None:
        self._microscope, self._cut_edges = microscope, cut_edges
        self.inner = np.argsort(np.hypot(*microscope.sines.T).round(9), kind="stable")[:_TRIAL_LEDS]
        self._amplitudes = amplitudes[self.inner]

    def tile(self, sines: Pairs, curvature: float = 0.0, sweeps: int = _TRIAL_SWEEPS) -> Tile:
        tile = Tile(self._amplitudes, self._microscope, sines[self.inner], curvature, self._cut_edges)
        return tile.solve(sweeps)


def best_axes(trials: Trials, sines: Pairs) -> tuple[str, str]:
    """A key of `LED_AXES`, and what to tell the user if it is not as given."""
    tiles = {name: trials.tile(sines @ np.transpose(LED_AXES[name])) for name in list(LED_AXES)[::2]}
    name = min(tiles, key=lambda name: tiles[name].score)
    if tiles[name].score > tiles["as-given"].score - _CLEARLY_BETTER:
        return "as-given", ""
    fault = {
        "flip-rows": "one axis of the LED table is flipped",
        "swap": "the LED table's rows and columns are swapped",
        "swap-flip-rows": "the LED table's rows and columns are swapped, and one of them is flipped",
    }[name]
    given, found = (math.exp(tiles[key].score) for key in ("as-given", name))
    return (
        name,
        f"The frames show that {fault}: a frame's typical residual falls from {given:.3g} to {found:.3g}.",
    )


def seen_from(sines: Pairs, position_m: Pairs, curvature: float) -> Pairs:
    """The directions of LEDs at a height of 1 / `curvature`, from a point off the field's centre."""
    return direction_sines(tangents_of(sines) - position_m * curvature, 1.0)


def best_curvature(trials: Trials, sines: Pairs, position_m: Pairs, height_m: float) -> float:
    """1 / height for bare LEDs, 0 for collimated ones, and -1 / height if the table's signs are wrong."""

    def badness(curvature: float) -> float:
        tile = trials.tile(seen_from(sines, position_m, curvature), curvature, _CURVATURE_SWEEPS)
        image = tile.image(2)
        # A small field fits either way, but the wrong choice leaves a bowl in the phase.
        bowl = math.log(1.001 - abs(image.sum()) / (np.abs(image).sum() + 1e-30))
        return tile.score + math.log(tile.misfit() + 1e-30) + bowl + (_SIGN_EVIDENCE if curvature < 0 else 0)

    return min((1 / height_m, 0.0, -1 / height_m), key=badness)


def refined_board(trials: Trials, sines: Pairs, curvature: float, progress: Progress) -> Pairs:
    """Searches the board's shift, turn and height, each in pixels of spectrum at a typical LED."""
    tangents = tangents_of(sines)
    first = trials.tile(sines, curvature)
    pixel = 1 / float(first.px_per_sine.mean())
    outward = tangents / max(float(np.hypot(*tangents[trials.inner].T).mean()), pixel)
    moves = (outward[:, ::-1] * (1, -1), outward, np.array([1.0, 0.0]), np.array([0.0, 1.0]))
    least = first.score
    searches = list(product(_STRIDES_PX, range(2), moves))
    for done, (stride_px, _, move) in enumerate(searches, start=1):
        for sign in (1, -1):
            walked = 0
            while walked < _LONGEST_WALK:
                trial = tangents + sign * stride_px * pixel * move
                if (score := trials.tile(direction_sines(trial, 1.0), curvature).score) > least - _BETTER:
                    break
                tangents = trial
                least = score
                walked = walked + 1
            if walked:
                break
        progress("Refining the LEDs' positions", done, len(searches))
    return direction_sines(tangents, 1.0) if least < first.score - _CLEARLY_BETTER / 4 else sines
