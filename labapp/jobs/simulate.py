"""Simulates Deep Ptych's measurements of a set of images."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labapp.files import as_path, check_output, name_of
from labapp.formats.objects import open_objects
from labapp.formats.sources import as_array
from labapp.jobs.requests.data import Simulate
from labapp.modalities.aperture_scan import Scan
from labapp.storage.checked import reading
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Capture, DatasetPlan, write_dataset
from labapp_recon.errors import LabError
from labapp_recon.ptychography.scan.apertures import ApertureScan, as_scan
from labapp_recon.ptychography.scan.forward import check_sampling, simulate_stack

SIMULATED = Origin("simulated", ("forward model",))


def run(request: Simulate) -> Path:
    output = Path(request.output)
    scan = as_scan(request.scan)
    check_output(output, request.overwrite, (request.objects, request.mask))
    allowed = None if request.mask is None else _allowed_samples(request.mask, scan)
    check_sampling(scan, request.fraction, request.noise, allowed)
    images = open_objects(request.objects, scan.image_shape, request.count, request.seed or 0)
    modality = Scan(scan)
    noise = np.full(scan.count, request.noise, np.float32)

    def capture(greys: NDArray[np.uint8], rng: np.random.Generator) -> Capture:
        amplitudes, mask = simulate_stack(
            modality.stored_object(greys), scan, request.fraction, request.noise, rng, allowed
        )
        return Capture(amplitudes, arrays={"mask": mask, "noise": noise})

    plan = DatasetPlan(
        SIMULATED,
        name_of(request.objects),
        modality,
        Capture((), arrays={"mask": np.empty(scan.stack_shape, np.bool_), "noise": noise}),
        len(images),
        images,
        dtype=np.float32,
        units="amplitudes",
        chunks=scan.stack_shape,
        kept_share=request.fraction * (1 if allowed is None else float(allowed.mean())),
    )
    captures = map(capture, images, np.random.default_rng(request.seed).spawn(len(images)), strict=True)
    return write_dataset(output, plan, captures, request.overwrite, request.progress)


def _allowed_samples(source: object, scan: ApertureScan) -> NDArray[np.bool_]:
    shape = scan.stack_shape[:3]
    if (mask := as_array(source)) is None:
        with reading(path := as_path(source, "A mask, unless it is an array,")):
            mask = np.lib.format.open_memmap(path, "r")
    if mask.shape not in (shape, shape[1:], (scan.count, 1, 1)) or not np.isin(mask, (0, 1)).all():
        raise LabError(
            f"The mask must hold booleans of shape {shape}, {shape[1:]} or {(scan.count, 1, 1)}; "
            f"it has {mask.dtype} of shape {mask.shape}."
        )
    return np.broadcast_to(np.array(mask, np.bool_), shape)
