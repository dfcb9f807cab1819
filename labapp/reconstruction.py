"""Reconstructs a whole dataset into a result file."""

from contextlib import closing, suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from labapp.files import StrPath, atomic_output, check_output
from labapp.parallel import map_in_order
from labapp.storage.dataset import Dataset
from labapp.storage.result import Process, Result, ResultWriter, create_result
from recon.errors import LabError
from recon.options import MethodOptions
from recon.progress import Progress, silent

if TYPE_CHECKING:
    from labapp.solving import FrameSolver


def reconstruct(
    dataset: StrPath,
    output: StrPath,
    *,
    method: str | None = None,
    model: StrPath | None = None,
    iterations: int | None = None,
    absorbing: bool = False,
    smoothing: float = 1.0,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """With no `method`: the model's own, or else `unrolled` where it is valid and `poisson-tv` elsewhere.

    A job that was stopped or killed goes on from where it was when it is repeated.
    """
    options = MethodOptions(
        method and method.lower(), Path(model).resolve() if model else None, iterations, absorbing, smoothing
    )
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
    pieces = (
        (
            dataset.frame(index),
            dataset.photons[index],
            replace(dataset.reference(index), dark_frames=None, beam_frames=None),
        )
        for index in range(writer.frames_done, len(dataset))
    )
    progress(stage, writer.frames_done, len(dataset))
    with closing(map_in_order(solver.solve, pieces, scheduler)) as solutions:
        for solved in solutions:
            writer.add(solved, dataset)
            progress(stage, writer.frames_done, len(dataset))
    writer.judge()
