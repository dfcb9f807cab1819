"""Reconstructs a whole dataset into a result file."""

from dataclasses import asdict, fields
from pathlib import Path

import h5py
import numpy as np

from labapp.files import StrPath, atomic_output, check_output
from labapp.storage.dataset import Dataset
from labapp.storage.result import Process, create_result
from recon.errors import LabError
from recon.options import MethodOptions
from recon.progress import Progress, silent


def reconstruct(
    dataset: StrPath,
    output: StrPath,
    *,
    method: str | None = None,
    model: StrPath | None = None,
    iterations: int | None = None,
    absorbing: bool = False,
    smoothing: float = 1.0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """With no `method`: the model's own, or else `unrolled` where it is valid and `poisson-tv` elsewhere."""
    options = MethodOptions(
        method and method.lower(), Path(model) if model else None, iterations, absorbing, smoothing
    )
    output = Path(output)
    check_output(output, overwrite, (dataset, model))
    with Dataset(dataset) as frames:
        if not len(frames):
            raise LabError(f"{dataset} holds no frames.")
        with atomic_output(output, overwrite) as scratch, h5py.File(scratch, "x") as file:
            _fill(file, frames, options, progress)
    return output


def _fill(file: h5py.File, dataset: Dataset, options: MethodOptions, progress: Progress) -> None:
    # torch takes seconds to import, so bad requests are refused first.
    from labapp.solving import FrameSolver
    from recon.fit import Fit
    from recon.model import Model

    solver = FrameSolver(
        options, dataset.geometry, dataset.modulation, (dataset.photons.min(), dataset.photons.max())
    )
    method = solver.method
    history = method.solve.card.history if isinstance(method.solve, Model) else []
    process = Process(
        method.name,
        dataset.path.name,
        dataset.identifier,
        asdict(options),
        method.note,
        learned_from_dataset=any(dataset.identifier in run.examples for run in history),
    )
    group = create_result(file, dataset, process, options.absorbing)
    phase, amplitude, fits = group["phase"], group.get("amplitude"), []
    for index in range(len(dataset)):
        progress(f"Reconstructing by {method.name}", index, len(dataset))
        solved = solver.solve(dataset.frame(index), dataset.photons[index], dataset.reference(index))
        phase[index] = solved.phase_rad
        if amplitude is not None:
            amplitude[index] = solved.amplitude
        fits.append(solved.fit)
    for name in (*(field.name for field in fields(Fit)), "flagged"):
        group[name] = np.array([getattr(fit, name) for fit in fits])
    progress(f"Reconstructing by {method.name}", len(dataset), len(dataset))
