"""The PLT-PhENN paper's comparison of losses and light levels, on any bench."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labapp.files import atomic_output
from labapp.jobs.examples import Source, absolute, open_examples
from labapp.jobs.requests.learning import Sweep
from labapp.parallel import map_in_order
from labapp.storage.checked import checksum
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent

if TYPE_CHECKING:
    from labapp.studies.trial import Findings, Trial
    from labapp_recon.defocus.learning.examples import Examples

PROBED_LAYER = "relu2_2"  # as in the paper
_PROBED_OBJECTS = 5


def run(request: Sweep) -> Path:
    from labapp.studies.sweep_report import REPORT, require_own_files, write_report
    from labapp.studies.trial import plan_trial, run_trial

    folder, models = Path(request.folder), Path(request.folder, "models")
    source, scheduler, progress = request.source, request.scheduler, request.progress
    if folder.exists() and not models.is_dir() and any(folder.iterdir()):
        raise LabError(f"{folder} holds other files than a sweep's. Name a new or empty folder.")
    require_own_files(folder)
    for path in request.vgg_weights:
        if not any(name in Path(path).name.lower() for name in ("vgg16", "vgg19")):
            raise LabError(f"The name of {path} must hold vgg16 or vgg19, to say whose weights it has.")
    with open_examples(source, progress, request.on_damage) as examples:
        trials = [
            plan_trial(loss, photons, request.recipe or Recipe(warm_up=0), request.vgg_weights)
            for photons in examples.levels
            for loss in request.losses
        ]
        if not trials:
            raise LabError("Name at least one loss.")
        if any(next(examples.test(photons), None) is None for photons in examples.levels):
            raise LabError(
                "A sweep needs test objects at every level. With --validation-objects, give --test-objects."
            )
        models.mkdir(parents=True, exist_ok=True)
        if scheduler:
            pieces = [(absolute(source), trial, models.resolve()) for trial in trials]
            for done, _ in enumerate(map_in_order(_train_on_worker, pieces, scheduler), start=1):
                progress("Training on the cluster", done, len(trials))
        findings = {trial: run_trial(trial, examples, models, _named(trial, progress)) for trial in trials}
        probed = {trial.recipe.vgg: trial for trial in trials if trial.recipe.uses_vgg}
        probes = {vgg: _probe(trial, examples, models, progress) for vgg, trial in probed.items()}
        write_report(folder, examples.description, findings, probes)
    return folder / REPORT


def _train_on_worker(source: Source, trial: Trial, models: Path) -> None:
    from labapp.studies.trial import run_trial

    if not models.is_dir():
        raise LabError(f"A worker cannot see {models}. A sweep needs a disk that all workers share.")
    with open_examples(source) as examples:
        run_trial(trial, examples, models, silent)


def _named(trial: Trial, progress: Progress) -> Progress:
    return lambda stage, done, total: progress(f"{stage}: {trial.loss} at {trial.photons:g}", done, total)


def _probe(trial: Trial, examples: Examples, folder: Path, progress: Progress) -> Findings:
    import torch

    from labapp_recon.analysis.vgg_probe import SIDE_PX, frequency_scan, removed_by_minimising
    from labapp_recon.defocus.learning.trainer import planned_run
    from labapp_recon.defocus.networks.vgg import vgg_features

    inputs = planned_run(examples, trial.recipe, vgg_weights=trial.vgg_weights).inputs
    path = (
        folder / f"{trial.recipe.vgg}-probe-{checksum(repr((examples.description, inputs)).encode()):08x}.npz"
    )
    if not path.exists():
        phases = (phase for batch in examples.test(trial.photons) for phase in batch.phase_rad)
        pictures = torch.stack(list(islice(phases, _PROBED_OBJECTS)))[:, :SIDE_PX, :SIDE_PX]
        pictures = pictures * (2 / examples.modulation.phase_range_rad) - 1
        features = vgg_features(trial.recipe.vgg, PROBED_LAYER, trial.vgg_weights).to(pictures.device)
        scan = frequency_scan(features, pictures, progress)
        with atomic_output(path, overwrite=False) as scratch:
            np.savez(scratch, scan=scan, removed=removed_by_minimising(features, pictures[:1], progress))
    with np.load(path) as stored:
        return dict(stored)
