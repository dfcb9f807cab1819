"""Stacks and their reconstructions as panels, for the window and for saved figures alike."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.ptychography.datasets import StackDataset
from labapp.ptychography.results import StackResult
from labapp.views.panels import Panel, robust_levels
from labapp_recon.ptychography.microscope.geometry import Microscope

_LARGEST_PX, _MOSAIC_PX = 2048, 1200


def image_panel(title: str, image: NDArray[Any], pitch_m: float | None = None) -> Panel:
    """An amplitude: with no `pitch_m`, a scan's image from 0 to 1."""
    if pitch_m is None:
        return Panel(title, image.clip(0, 1), "amplitude", (0.0, 1.0), 1e-3, spatial=False)
    return Panel(title, image, "amplitude", robust_levels(image), pitch_m)


def phase_panel(title: str, phase_rad: NDArray[Any], pitch_m: float | None = None) -> Panel:
    like = image_panel(title, phase_rad, pitch_m)
    return replace(like, image=phase_rad, units="relative phase (rad)", levels=robust_levels(phase_rad))


def mosaic_panel(amplitudes: NDArray[Any]) -> Panel:
    """(frames, rows, columns) side by side, each scaled to its own brightest sample."""
    count, rows, columns = amplitudes.shape
    grid = math.ceil(math.sqrt(count))
    tiles = np.zeros((grid * grid, rows + 2, columns + 2), np.float32)
    tiles[:count, 1:-1, 1:-1] = amplitudes / (amplitudes.max((1, 2), keepdims=True).clip(1e-12))
    mosaic = tiles.reshape(grid, grid, rows + 2, columns + 2).swapaxes(1, 2).reshape(grid * (rows + 2), -1)
    return replace(
        image_panel("Frames", mosaic), units="amplitude over the frame's peak", colour_map="inferno"
    )


def frames_panel(dataset: StackDataset, index: int) -> Panel:
    """A colour stack's green; a microscope's middle."""
    if isinstance(optics := dataset.optics, Microscope):
        half_px = _MOSAIC_PX // math.isqrt(4 * optics.count)
        rows, columns = (
            slice(max(side // 2 - half_px, 0), side // 2 + half_px) for side in optics.frame_shape
        )
        return mosaic_panel(dataset.lit((rows, columns)))
    amplitudes = dataset.scanned(index)[0]
    return mosaic_panel(amplitudes if optics.channels == 1 else amplitudes[..., 1])


def result_panels(result: StackResult, index: int) -> list[Panel]:
    """The amplitude, and the phase if there is one. A large field is thinned out."""
    stride = math.ceil(max(result.reconstruction["amplitude"].shape[1:3]) / _LARGEST_PX)
    method = result.process.method
    pitch_m = result.pitch_m and result.pitch_m * stride
    panels = [image_panel(method, result.amplitude(index, stride), pitch_m)]
    return panels + ([phase_panel(method, result.phase(index, stride), pitch_m)] if result.has_phase else [])
