"""Reconstructs a whole dataset into a result file."""

import math
from collections.abc import Generator
from contextlib import closing
from functools import lru_cache, partial
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labapp.files import atomic_output, check_output
from labapp.jobs.requests.data import Reconstruct
from labapp.parallel import map_in_order
from labapp.storage.dataset import Dataset
from labapp.storage.result import Process, ResultWriter
from labapp.storage.split import Split
from labapp_recon.errors import LabError, message_of
from labapp_recon.measurement import Measurement
from labapp_recon.solver import Skipped, Solved, Solver, judged

_SIDE_BY_SIDE_PIXELS = 2048**2  # larger measurements would take too much memory several at a time


def run(request: Reconstruct) -> Path:
    output = Path(request.output)
    check_output(output, request.overwrite, (request.dataset, request.model))
    with Dataset(request.dataset) as dataset:
        if not len(dataset):
            raise LabError(f"{request.dataset} holds no {dataset.modality.noun}s.")
        samples = _faintest_and_brightest(dataset)
        solver = request.solver(samples)
        stage = f"Reconstructing by {solver.method.name}"
        judge = samples[0].judge()
        seen = _seen(dataset, solver)
        process = _process(request, dataset, solver, learned=bool(seen.any()))
        # A user's function may have been edited since it was stopped, so only our own methods resume.
        ours = isinstance(solver.method.solve, str)
        with (
            atomic_output(output, request.overwrite, resumable=ours) as scratch,
            closing(ResultWriter(scratch, dataset, process, seen)) as writer,
        ):
            # A batch that was cut off is done again whole, so that a resumed result equals an unbroken one.
            first = len(writer.evidence) - len(writer.evidence) % solver.method.batch_size
            for evidence in filter(None, writer.evidence[:first]):
                judge(evidence)
            request.progress(stage, first, len(dataset))
            with closing(_solved_batches(request, dataset, solver, first)) as batches:
                for index, outcome in enumerate(chain.from_iterable(batches), first):
                    if isinstance(outcome, Skipped):
                        writer.skip(index, outcome.cause)
                    else:
                        estimate, evidence = outcome
                        writer.add(index, judged(estimate, evidence, judge(evidence)), evidence)
                    request.progress(stage, index + 1, len(dataset))
            writer.require_an_estimate()
    return output


def _read(dataset: Dataset, index: int) -> Measurement | Skipped:
    try:
        return dataset.measurement(index)
    except LabError as error:
        return Skipped(message_of(error))


def _faintest_and_brightest(dataset: Dataset) -> list[Measurement]:
    """Of those that can be read. A method must be valid for both."""
    read = lru_cache(1)(partial(_read, dataset))
    samples = {}
    for photons in (dataset.photons, -dataset.photons):
        for index in photons.argsort(kind="stable").tolist():  # unknown levels come last
            if not isinstance(sample := read(index), Skipped):
                samples[index] = sample
                break
    return list(samples.values()) or [dataset.measurement(0)]  # which says why there is none


def _seen(dataset: Dataset, solver: Solver) -> NDArray[np.bool_]:
    """For each measurement, whether the model has learned from its object, in whatever recording."""
    seen = np.zeros(len(dataset), bool)
    if (model := solver.model()) and model.seen_objects:
        seen |= np.isin(dataset.fingerprints, model.seen_objects)
    if model and model.learned_from(dataset.identifier):  # all that a model of version 0.1 knows
        seen |= dataset.split != Split.TEST
    return seen


def _process(request: Reconstruct, dataset: Dataset, solver: Solver, learned: bool) -> Process:
    model = request.model and Path(request.model).name
    settings = request.settings() | {
        "model": model,
        "model_crc32": solver.model_crc32,
        "labapp": version("labapp"),
    }
    return Process(
        solver.method.name,
        dataset.path.name,
        dataset.identifier,
        len(dataset),
        settings,
        solver.note,
        learned,
    )


def _solved_batches(
    request: Reconstruct, dataset: Dataset, solver: Solver, first: int
) -> Generator[list[Solved | Skipped]]:
    method = solver.method
    starts = range(first, len(dataset), method.batch_size)
    pieces = (
        ([_read(dataset, index) for index in range(len(dataset))[start : start + method.batch_size]],)
        for start in starts
    )
    small = math.prod(dataset.modality.frames_shape) <= _SIDE_BY_SIDE_PIXELS
    side_by_side = method.side_by_side and small and len(starts) > 2
    if "in_order" not in method.options and (request.scheduler or side_by_side):
        return map_in_order(solver.solve_or_skip, pieces, request.scheduler, side_by_side)
    in_order = partial(map_in_order, scheduler=request.scheduler)
    return map_in_order(
        partial(solver.solve_or_skip, progress=request.progress, in_order=in_order), pieces, None
    )
