"""Reconstructs a ptychographic dataset into a result file."""

from contextlib import closing, suppress
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from labapp.files import StrPath, atomic_output, check_output
from labapp.parallel import map_in_order
from labapp.ptychography.datasets import StackDataset
from labapp.ptychography.results import StackResult, create_stack_result
from labapp.storage.checked import checksum
from labapp.storage.result import Process
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.microscope.field import FieldSolver
from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.options import WORST_RESIDUAL, PtychographyOptions
from labapp_recon.ptychography.scan.apertures import ApertureScan


def reconstruct_stacks(
    dataset: StrPath,
    output: StrPath,
    options: PtychographyOptions,
    *,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    output = Path(output)
    check_output(output, overwrite, (dataset, options.model))
    with StackDataset(dataset) as stacks:
        if not len(stacks):
            raise LabError(f"{dataset} holds no stacks.")
        options.method_for(isinstance(stacks.optics, Microscope))
        with atomic_output(output, overwrite, resumable=isinstance(stacks.optics, ApertureScan)) as scratch:
            if isinstance(stacks.optics, Microscope):
                _reconstruct_field(stacks, stacks.optics, options, scratch, scheduler, progress)
            else:
                _reconstruct_scans(stacks, stacks.optics, options, scratch, scheduler, progress)
    return output


def _settings(options: PtychographyOptions) -> dict[str, Any]:
    return asdict(options) | {"model": options.model and options.model.name, "labapp": version("labapp")}


def _reconstruct_scans(
    stacks: StackDataset,
    scan: ApertureScan,
    options: PtychographyOptions,
    path: Path,
    scheduler: str | None,
    progress: Progress,
) -> None:
    # torch takes seconds to import, so bad requests are refused first.
    from labapp_recon.ptychography.scan.methods import choose_scan_method

    method = choose_scan_method(options, scan)
    generator = method.generator
    process = Process(
        method.name,
        stacks.path.name,
        stacks.identifier,
        len(stacks),
        _settings(options) | {"model_crc32": generator and checksum(generator.residual_power)},
        learned_from_dataset=generator is not None and stacks.identifier in generator.card.datasets,
    )
    if not _was_begun(path, process):
        create_stack_result(path, stacks, process, scan.image_shape, with_phase=method.name == "epry")
    with h5py.File(path, "r+") as file:
        group = file["entry/reconstruction"]
        stage = f"Reconstructing by {method.name}"
        first = int(group["frames_done"][()])
        pieces = ((scan, *stacks.scanned(index)) for index in range(first, len(stacks)))
        progress(stage, first, len(stacks))
        with closing(map_in_order(method.solve, pieces, scheduler)) as solutions:
            for index, solved in enumerate(solutions, first):
                group["amplitude"][index] = np.abs(solved.image)
                group["residual"][index] = solved.residual
                if "phase" in group:
                    group["phase"][index] = np.angle(solved.image)
                group["flagged"][index] = solved.misfit > 1
                file.flush()
                group["frames_done"][()] = index + 1
                progress(stage, index + 1, len(stacks))


def _was_begun(path: Path, process: Process) -> bool:
    with suppress(LabError), StackResult(path) as begun:
        return begun.process == process
    return False


def _reconstruct_field(
    stacks: StackDataset,
    microscope: Microscope,
    options: PtychographyOptions,
    path: Path,
    scheduler: str | None,
    progress: Progress,
) -> None:
    solver = FieldSolver(stacks.lit, microscope, options, progress)
    settings = _settings(options) | {"led_axes": solver.led_axes, "upsampling": solver.upsampling}
    process = Process("epry", stacks.path.name, stacks.identifier, 1, settings, " ".join(solver.notes))
    shape = tuple(side * solver.upsampling for side in microscope.frame_shape)
    create_stack_result(path, stacks, process, shape, with_phase=True)
    with h5py.File(path, "r+") as file:
        group = file["entry/reconstruction"]
        for top, strip in solver.strips(
            partial(map_in_order, scheduler=scheduler, side_by_side=solver.tiled)
        ):
            rows = np.s_[0, top : top + len(strip)]
            group["amplitude"][rows] = np.abs(strip)
            group["phase"][rows] = np.angle(strip)
        pitch_m = microscope.pixel_m / solver.upsampling
        group.attrs.update(pitch_m=pitch_m, axes=[".", "y", "x"])
        for name, side in zip("yx", shape, strict=True):
            group.create_dataset(name, data=np.arange(side) * pitch_m * 1e6).attrs["units"] = "um"
        group["phase"].attrs["sign"] = "known" if solver.phase_sign_known else "unknown"
        group["pupil"], group["illumination"] = solver.pupil, solver.sines
        group["pupil"].attrs["meaning"] = "of the middle tile, centred, in steps of 1 / the tile's size"
        group["illumination"].attrs["meaning"] = "each LED's direction sines (row, column), as refined"
        group["residual"][0] = solver.residual
        group["flagged"][0] = solver.residual > WORST_RESIDUAL
        group["frames_done"][()] = 1
