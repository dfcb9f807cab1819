"""Reconstructs a whole dataset into a result file."""

import math
from contextlib import closing, suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labapp.files import StrPath, atomic_output, check_output
from labapp.parallel import map_in_order
from labapp.ptychography.datasets import is_ptychographic
from labapp.storage.dataset import Dataset
from labapp.storage.result import Process, Result, ResultWriter, create_result
from labapp_recon.errors import LabError
from labapp_recon.options import MethodOptions
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.options import METHODS as STACK_METHODS
from labapp_recon.ptychography.options import PtychographyOptions

if TYPE_CHECKING:
    from labapp.solving import FrameSolver

_NETWORK_BATCH = 4
_SIDE_BY_SIDE_PIXELS = 2048**2  # larger frames would take too much memory several at a time


def reconstruct(
    dataset: StrPath,
    output: StrPath,
    *,
    method: str | None = None,
    model: StrPath | None = None,
    iterations: int | None = None,
    absorbing: bool = False,
    smoothing: float = 1.0,
    published: bool = False,
    polynomial: bool = False,
    led_axes: str | None = None,
    fixed_leds: bool = False,
    upsampling: int | None = None,
    tile_px: int = PtychographyOptions.tile_px,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """With no `method`: the model's own, or else `unrolled` where it is valid and `poisson-tv` elsewhere.

    A job that was stopped or killed goes on from where it was when it is repeated. `published` to `tile_px`
    are for ptychography; `PtychographyOptions` describes them and its default method.
    """
    name = method and method.lower()
    path = Path(model).resolve() if model else None
    settings = PtychographyOptions(
        published=published,
        polynomial=polynomial,
        led_axes=led_axes and led_axes.lower(),
        fixed_leds=fixed_leds,
        upsampling=upsampling,
        tile_px=tile_px,
    )
    if is_ptychographic(dataset):
        if absorbing:
            raise LabError("--absorbing is for defocused frames; ptychography always finds the amplitude.")
        from labapp.ptychography.reconstruction import reconstruct_stacks

        settings = replace(settings, method=name, model=path, iterations=iterations, smoothing=smoothing)
        return reconstruct_stacks(
            dataset, output, settings, scheduler=scheduler, overwrite=overwrite, progress=progress
        )
    if name in STACK_METHODS or settings != PtychographyOptions():
        raise LabError(f"{dataset} holds defocused frames, and this method or option is for ptychography.")
    options = MethodOptions(name, path, iterations, absorbing, smoothing)
    output = Path(output)
    check_output(output, overwrite, (dataset, model))
    with Dataset(dataset) as frames:
        if not len(frames):
            raise LabError(f"{dataset} holds no frames.")
        # torch takes seconds to import, so bad requests are refused first.
        from labapp.solving import FrameSolver

        solver = FrameSolver(
            options, frames.geometry, frames.modulation, (frames.photons.min(), frames.photons.max())
        )
        process = _process(frames, options, solver)
        with atomic_output(output, overwrite, resumable=True) as scratch:
            if not _was_begun(scratch, process):
                create_result(scratch, frames, process, absorbing)
            with closing(ResultWriter(scratch)) as writer:
                _fill(writer, frames, solver, scheduler, progress)
    return output


def _process(dataset: Dataset, options: MethodOptions, solver: "FrameSolver") -> Process:
    method = solver.method
    settings = asdict(options) | {"model": options.model and options.model.name, "labapp": version("labapp")}
    return Process(
        method.name,
        dataset.path.name,
        dataset.identifier,
        len(dataset),
        settings | {"model_crc32": method.model_crc32},
        method.note,
        learned_from_dataset=any(dataset.identifier in examples for examples in method.trained_on),
    )


def _was_begun(scratch: Path, process: Process) -> bool:
    with suppress(LabError), Result(scratch) as begun:
        return len(begun) > 0 and begun.process == process
    return False


def _fill(
    writer: ResultWriter, dataset: Dataset, solver: "FrameSolver", scheduler: str | None, progress: Progress
) -> None:
    stage = f"Reconstructing by {solver.method.name}"
    batches = _batches(dataset, _NETWORK_BATCH if solver.method.trained_on else 1)
    # A batch that was cut off is done again whole, so that a resumed result equals an unbroken one.
    batches = [batch for batch in batches if batch.stop > writer.frames_done]
    writer.frames_done = batches[0].start if batches else len(dataset)
    pieces = (
        (
            np.stack([dataset.frame(index) for index in batch]),
            dataset.photons[batch.start],
            replace(dataset.reference(batch.start), dark_frames=None, beam_frames=None),
        )
        for batch in batches
    )
    side_by_side = len(batches) > 2 and math.prod(dataset.geometry.camera_shape) <= _SIDE_BY_SIDE_PIXELS
    progress(stage, writer.frames_done, len(dataset))
    with closing(map_in_order(solver.solve_batch, pieces, scheduler, side_by_side)) as solutions:
        for solved in chain.from_iterable(solutions):
            dataset.reference(writer.frames_done)  # checks this frame's own row
            writer.add(solved, dataset)
            progress(stage, writer.frames_done, len(dataset))
    writer.judge()


def _batches(dataset: Dataset, size: int) -> list[range]:
    """Runs of up to `size` frames that share their light and their camera state."""
    edges = [0, *(np.flatnonzero(np.diff(dataset.blocks())) + 1).tolist(), len(dataset)]
    return [
        range(start, min(start + size, end))
        for first, end in pairwise(edges)
        for start in range(first, end, size)
    ]
