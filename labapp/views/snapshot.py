"""Saves what the live view shows, as OME-TIFF."""

import math
from datetime import datetime
from pathlib import Path

import numpy as np

from labapp.files import atomic_output, unused_path
from labapp.formats.ome import Timing, write_ome
from labapp.modalities.base import Exposure
from labapp.views.alignment import Averaged
from labapp.views.panels import Panel


def save_snapshot(
    folder: Path, source: Averaged, reconstruction: tuple[Exposure, Panel] | None
) -> list[Path]:
    """The frame or the running mean in counts, and beside it any reconstruction with its error bars."""
    shot = source.shot
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{'simulated-' * bool(shot.origin.simulated_devices)}snapshot-{datetime.now():%Y%m%d-%H%M%S}"
    name = "frame (counts)" if source.frames == 1 else f"mean of {source.frames} frames (counts)"
    paths = [_saved(unused_path(folder / f"{stem}.tif"), {name: source.counts}, shot, shot.pitch_m)]
    if reconstruction:
        its_shot, panel = reconstruction
        images = {f"{panel.units}, {panel.title}" + f", {panel.warning}" * bool(panel.warning): panel.image}
        if panel.errors is not None:
            images["phase_errors (rad)"] = panel.errors
        path = unused_path(paths[0].with_stem(f"{paths[0].stem}-reconstruction"))
        paths.append(_saved(path, images, its_shot, panel.pitch_m if panel.spatial else None))
    return paths


def _saved(path: Path, images: dict[str, np.ndarray], shot: Exposure, pitch_m: float | None) -> Path:
    first = next(iter(images.values()))
    conditions = shot.conditions
    timing = Timing([math.nan], [conditions.exposure_s], [conditions.em_gain_setting], [conditions.photons])
    with atomic_output(path, overwrite=False) as scratch:
        shape = 1, len(images), *first.shape
        write_ome(
            scratch,
            iter(images.values()),
            shape,
            first.dtype,
            list(images),
            shot.origin,
            pitch_m,
            timing=timing,
        )
    return path
