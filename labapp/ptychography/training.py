"""Trains a generator, fits its polynomials, and writes its file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath, atomic_output, check_output, sole_writer
from labapp.formats.objects import open_objects
from labapp.jobs.train import SHIPPED, checkpoint_path
from labapp.ptychography.datasets import StackDataset, as_greys
from labapp.storage.split import Split, split_objects
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.generators.recipe import GeneratorRecipe
from labapp_recon.ptychography.options import DEEP_METHODS, PtychographyOptions
from labapp_recon.ptychography.scan.apertures import ApertureScan, preset_scan
from labapp_recon.ptychography.scan.forward import colours_first

if TYPE_CHECKING:
    from labapp_recon.ptychography.generators.generator import Generator

MAX_IMAGE_BYTES = 2**32
_FEWEST_IMAGES = 3
_POLYNOMIAL_STACKS = 16


def train_generator(
    output: StrPath,
    recipe: GeneratorRecipe | None = None,
    *,
    objects: StrPath | None = None,
    count: int | None = None,
    scan: str | ApertureScan = "digits",
    dataset: StrPath | None = None,
    start_from: StrPath | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Learns `objects`, at the size and colours of `scan`, or else the true objects of a `dataset`.

    A dataset's validation stacks also give the polynomials. With `start_from`, a generator or "shipped", only
    these are fitted. An interrupted run resumes when it is repeated.
    """
    output = Path(output)
    recipe = recipe or GeneratorRecipe()
    if (objects is None) == (dataset is None):
        raise LabError("Name either a ptychographic dataset or --objects to learn from.")
    if start_from and (dataset is None or recipe.steps):
        raise LabError("--from only refits a generator's polynomials: name a dataset, and no steps.")
    if recipe.steps == 0 and not start_from:
        raise LabError("With --steps 0, name the generator whose polynomials to fit with --from.")
    check_output(output, overwrite, (objects, dataset, start_from))
    with sole_writer(output):
        if dataset is not None:
            with StackDataset(dataset) as stacks:
                generator = _from_dataset(stacks, recipe, start_from, output, progress)
        elif objects is not None:
            scan = preset_scan(scan) if isinstance(scan, str) else scan
            source = open_objects(objects, scan.image_shape, count, recipe.seed)
            images = _room_for(len(source), scan, recipe)
            for index, greys in enumerate(source):
                images[index] = colours_first(greys, scan)
                progress("Reading images", index + 1, len(source))
            generator = _trained(
                images, split_objects(len(images)), recipe, Path(objects).name, output, progress
            )
        with atomic_output(output, overwrite) as scratch:
            generator.save(scratch)
    if not start_from:
        checkpoint_path(output).unlink(missing_ok=True)
    return output


def _room_for(count: int, scan: ApertureScan, recipe: GeneratorRecipe) -> NDArray[np.uint8]:
    recipe.blueprint(scan.side_px, scan.channels)
    if not _FEWEST_IMAGES <= count <= (most := MAX_IMAGE_BYTES // (scan.channels * scan.side_px**2)):
        raise LabError(
            f"A generator of this size learns from {_FEWEST_IMAGES} to {most:,} images, not {count:,}."
        )
    return np.empty((count, scan.channels, scan.side_px, scan.side_px), np.uint8)


def _trained(
    images: NDArray[np.uint8],
    split: NDArray[np.uint8],
    recipe: GeneratorRecipe,
    name: str,
    output: Path,
    progress: Progress,
) -> "Generator":
    # torch takes seconds to import, so bad requests are refused first.
    from labapp_recon.ptychography.generators.training import learn_generator

    training, validation = images[split == Split.TRAINING], images[split == Split.VALIDATION]
    description = f"{len(training):,} images of {name}"
    return learn_generator(training, validation, recipe, description, checkpoint_path(output), progress)


def _from_dataset(
    stacks: StackDataset,
    recipe: GeneratorRecipe,
    start_from: StrPath | None,
    output: Path,
    progress: Progress,
) -> "Generator":
    from labapp_recon.polynomial import fit_polynomial
    from labapp_recon.ptychography.generators.generator import SHIPPED_PATH, load_generator
    from labapp_recon.ptychography.scan.methods import ScanMethod, require_fitting

    scan = stacks.optics
    held_back = np.flatnonzero(stacks.split == Split.VALIDATION)[:_POLYNOMIAL_STACKS].tolist()
    if not isinstance(scan, ApertureScan) or stacks.objects is None:
        raise LabError(
            f"{stacks.path} does not hold true objects to learn from. Train on images, with --objects."
        )
    if not held_back or not (start_from or Split.TRAINING in stacks.split):
        raise LabError(f"{stacks.path} has too few objects: some must train and some validate.")
    if start_from:
        generator = load_generator(SHIPPED_PATH if start_from == SHIPPED else Path(start_from))
        require_fitting(generator, scan, f"The generator {start_from}")
    else:
        images = _room_for(len(stacks), scan, recipe)
        for index in range(len(stacks)):
            images[index] = as_greys(colours_first(stacks.object(index), scan))
        generator = _trained(images, stacks.split, recipe, stacks.path.name, output, progress)
    truth = np.stack([stacks.object(index) for index in held_back])
    polynomials = {}
    for done, name in enumerate(DEEP_METHODS):
        method = ScanMethod(name, PtychographyOptions(), generator)
        raw = list[NDArray[np.float32]]()
        for index in held_back:
            raw.append(np.abs(method.solve(scan, *stacks.scanned(index)).image))
            progress("Fitting polynomials", done * len(truth) + len(raw), len(DEEP_METHODS) * len(truth))
        polynomials[name] = fit_polynomial(np.stack(raw), truth, recipe.polynomial_degree)
    facts = {"polynomials": polynomials, "datasets": [*generator.card.datasets, stacks.identifier]}
    return replace(generator, card=generator.card.model_copy(update=facts))
