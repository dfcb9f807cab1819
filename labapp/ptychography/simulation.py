"""Simulates Deep Ptych's measurements of a set of images."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath, atomic_output, check_output
from labapp.formats.objects import BUILTIN, open_objects
from labapp.ptychography.datasets import AMPLITUDES, StackOutline, create_stacks
from labapp.storage.nexus import Origin, reading
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.scan.apertures import ApertureScan, preset_scan
from labapp_recon.ptychography.scan.forward import check_sampling, simulate_stack

SIMULATED = Origin("simulated", ("forward model",))


def simulate(
    output: StrPath,
    *,
    scan: str | ApertureScan = "digits",
    objects: StrPath = BUILTIN,
    count: int | None = None,
    fraction: float = 1.0,
    noise: float = 0.0,
    mask: StrPath | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """`scan` is a preset's name or any scan. `fraction` of the samples is kept, drawn among those that
    `mask`, an `.npy` of booleans, allows. `noise` is the amplitudes' standard deviation, with white as 1."""
    output = Path(output)
    scan = preset_scan(scan) if isinstance(scan, str) else scan
    check_output(output, overwrite, (objects, mask))
    allowed = None if mask is None else _read_mask(Path(mask), scan)
    check_sampling(scan, fraction, noise, allowed)
    images = open_objects(objects, scan.image_shape, count, seed or 0)
    share = fraction if allowed is None else fraction * float(allowed.mean())
    outline = StackOutline(
        SIMULATED, Path(objects).name, scan, AMPLITUDES, len(images), images, kept_share=share
    )
    with atomic_output(output, overwrite) as scratch, create_stacks(scratch, outline, progress) as file:
        data = file["entry/data"]
        data["noise"] = np.full((len(images), scan.count), noise, np.float32)
        data["noise"].attrs["meaning"] = "standard deviation of each frame's amplitudes"
        for index, rng in enumerate(np.random.default_rng(seed).spawn(len(images))):
            stack = simulate_stack(data["objects"][index], scan, fraction, noise, rng, allowed)
            data["frames"][index], data["mask"][index] = stack
            progress("Simulating", index + 1, len(images))
        data["frames_done"][()] = len(images)
    return output


def _read_mask(path: Path, scan: ApertureScan) -> NDArray[np.bool_]:
    shape = scan.stack_shape[:3]
    with reading(path):
        mask = np.lib.format.open_memmap(path, "r")
    if mask.shape not in (shape, shape[1:], (scan.count, 1, 1)) or not np.isin(mask, (0, 1)).all():
        raise LabError(
            f"{path} must hold booleans of shape {shape}, {shape[1:]} or {(scan.count, 1, 1)}; "
            f"it has {mask.dtype} of shape {mask.shape}."
        )
    return np.broadcast_to(np.array(mask, np.bool_), shape)
