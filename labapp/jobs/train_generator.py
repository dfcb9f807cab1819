"""Trains a generator, fits its polynomials, and writes its file."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labapp.files import atomic_output, check_output, name_of, sole_writer
from labapp.formats.objects import open_objects
from labapp.jobs.examples import report_damage
from labapp.jobs.requests.learning import SHIPPED, TrainGenerator
from labapp.jobs.train import checkpoint_path
from labapp.storage.dataset import Dataset
from labapp.storage.split import Split, fingerprint, split_by_content, split_objects
from labapp_recon.errors import LabError
from labapp_recon.methods import find_method
from labapp_recon.polynomial import fit_polynomial
from labapp_recon.ptychography.generators.generator import Generator, load_generator
from labapp_recon.ptychography.generators.recipe import DEEP_METHODS, GeneratorRecipe
from labapp_recon.ptychography.generators.training import learn_generator
from labapp_recon.ptychography.scan.apertures import ApertureScan, as_scan
from labapp_recon.ptychography.scan.forward import colours_first
from labapp_recon.solver import shipped_path

MAX_IMAGE_BYTES = 2**32
_FEWEST_IMAGES = 3
_POLYNOMIAL_STACKS = 16


def run(request: TrainGenerator) -> Path:
    output = Path(request.output)
    recipe = request.recipe or GeneratorRecipe()
    if (request.objects is None) == (request.dataset is None):
        raise LabError("Name either a ptychographic dataset or --objects to learn from.")
    if request.start_from and (request.dataset is None or recipe.steps):
        raise LabError("--from only refits a generator's polynomials: name a dataset, and no steps.")
    if recipe.steps == 0 and not request.start_from:
        raise LabError("With --steps 0, name the generator whose polynomials to fit with --from.")
    check_output(output, request.overwrite, (request.objects, request.dataset, request.start_from))
    with sole_writer(output):
        if request.dataset is not None:
            with Dataset(request.dataset) as dataset:
                generator = _from_dataset(request, recipe, dataset)
                report_damage(dataset, request.on_damage)
        elif request.objects is not None:
            scan = as_scan(request.scan)
            objects = open_objects(request.objects, scan.image_shape, request.count, recipe.seed)
            generator = _trained(request, recipe, scan, objects, len(objects))
        with atomic_output(output, request.overwrite) as scratch:
            generator.save(scratch)
    if not request.start_from:
        checkpoint_path(output).unlink(missing_ok=True)
    return output


def _trained(
    request: TrainGenerator,
    recipe: GeneratorRecipe,
    scan: ApertureScan,
    objects: Iterable[NDArray[np.uint8]],
    count: int,
    split: NDArray[np.uint8] | None = None,
) -> Generator:
    recipe.blueprint(scan.side_px, scan.channels)
    if not _FEWEST_IMAGES <= count <= (most := MAX_IMAGE_BYTES // (scan.channels * scan.side_px**2)):
        raise LabError(
            f"A generator of this size learns from {_FEWEST_IMAGES} to {most:,} images, not {count:,}."
        )
    images = np.empty((count, scan.channels, scan.side_px, scan.side_px), np.uint8)
    fingerprints = []
    for index, greys in enumerate(objects):
        fingerprints.append(fingerprint(greys))
        images[index] = colours_first(greys, scan)
        request.progress("Reading images", index + 1, len(images))
    split = split_by_content(fingerprints) if split is None else split
    if Split.VALIDATION not in split:  # all are copies of one or two images, so only copies can be held back
        split = split_objects(count)
    training, validation = images[split == Split.TRAINING], images[split == Split.VALIDATION]
    source = request.objects if request.dataset is None else request.dataset
    description = f"{len(training):,} images of {name_of(source)}"
    generator = learn_generator(
        training, validation, recipe, description, checkpoint_path(Path(request.output)), request.progress
    )
    return _having_seen(generator, np.array(fingerprints)[split != Split.TEST].tolist())


def _having_seen(generator: Generator, fingerprints: list[int], **facts: object) -> Generator:
    seen_objects = sorted({*generator.seen_objects, *fingerprints})
    return replace(generator, card=generator.card.model_copy(update={"seen_objects": seen_objects, **facts}))


def _from_dataset(request: TrainGenerator, recipe: GeneratorRecipe, dataset: Dataset) -> Generator:
    if dataset.objects is None:
        raise LabError(
            f"{dataset.path} does not hold true objects to learn from. Train on images, with --objects."
        )
    scan = dataset.modality.generator_scan(dataset)
    validation = np.flatnonzero(dataset.split == Split.VALIDATION).tolist()
    held_back = list(islice(filter(dataset.is_whole, validation), _POLYNOMIAL_STACKS))
    if not held_back or not (request.start_from or Split.TRAINING in dataset.split):
        raise LabError(f"{dataset.path} has too few objects: some must train and some validate.")
    if request.start_from:
        generator = load_generator(
            shipped_path("digits-vae") if request.start_from == SHIPPED else Path(request.start_from)
        )
    else:
        known = [
            index for index, key in enumerate(dataset.fingerprints) if key >= 0 or dataset.is_whole(index)
        ]
        greys = (np.rint(dataset.object(index) * 255).astype(np.uint8) for index in known)
        generator = _trained(request, recipe, scan, greys, len(known), dataset.split[known])
    if refusal := generator.refusal(dataset.measurement(held_back[0])):
        raise LabError(f"The generator {request.start_from} is not valid here: {refusal}.")
    truth = np.stack([dataset.object(index) for index in held_back])
    polynomials = {}
    for done, name in enumerate(DEEP_METHODS):
        solve = find_method(name, dataset.modality.name).function
        raw = []
        for index in held_back:
            raw.append(solve(dataset.measurement(index), generator))
            request.progress(
                "Fitting polynomials", done * len(truth) + len(raw), len(DEEP_METHODS) * len(truth)
            )
        polynomials[name] = fit_polynomial(np.stack(raw), truth, recipe.polynomial_degree)
    datasets = [*generator.card.datasets, dataset.identifier]
    return _having_seen(generator, list(map(fingerprint, truth)), polynomials=polynomials, datasets=datasets)
