"""Requests of the jobs that train and compare."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from labapp.files import StrPath
from labapp.jobs.requests.base import Built, Option, Request, Validated
from labapp.jobs.requests.shared import (
    AnyMethod,
    BenchFile,
    CalibrationFile,
    Count,
    OnDamage,
    Output,
    Overwrite,
    Published,
    Scan,
    Scheduler,
    Seed,
    log_damage,
)
from labapp.units import parse_levels, split_list
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.errors import LabError
from labapp_recon.ptychography.generators.recipe import DEEP_METHODS, GeneratorRecipe

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from labapp.studies.comparison import Cell

SHIPPED = "shipped"

DatasetFile = Annotated[
    StrPath | None, Option("A dataset. Without one, frames are simulated.", positional=True)
]
Folder = Annotated[StrPath, Option("The folder for the report.", "output")]
Steps = Annotated[int | None, Option("Default: 20 passes, within 100 to 6000 steps; for a generator, 10.")]
BatchSize = Annotated[int | None, Option("Frames or images in each step.")]
LearningRate = Annotated[float | None, Option("Default for a network: 0.002, or 0.0003 with --from.")]
Degree = Annotated[int, Option("Of the polynomial.")]
EndToEnd = Annotated[bool, Option("Start from the raw frame, not the approximant.")]
WarmUp = Annotated[float, Option("The share of steps that use MSE before a VGG loss.")]
StartFrom = Annotated[
    StrPath | None, Option("A model, or shipped, to fine-tune. With --steps 0, refit only.", "from")
]


@dataclass(frozen=True)
class Simulation(Validated):
    """Frames computed on the fly, with a bench's calibrated geometry, SLM and camera. Nothing is acquired."""

    objects: Annotated[
        "StrPath | ArrayLike", Option("Without a dataset: a folder, zip or .npz, or builtin.")
    ] = "builtin"
    validation_objects: Annotated[
        "StrPath | ArrayLike | None", Option("Simulation: objects apart from --objects.")
    ] = None
    test_objects: Annotated[
        "StrPath | ArrayLike | None", Option("Simulation: objects apart from --objects.")
    ] = None
    photons: Annotated[
        float | Sequence[float], Option("Simulation: light levels. Default: 1.1.", parse=parse_levels)
    ] = (1.1,)
    bench: BenchFile = None
    calibration: CalibrationFile = None
    generated_share: Annotated[float, Option("Simulation: the share drawn from builtin.")] = 0.0
    vary_bench: Annotated[bool, Option("Simulation: widen the tolerances.")] = False
    any_bench: Annotated[bool, Option("Simulation: train unrolled for benches of all kinds.")] = False


def _source(
    dataset: DatasetFile = None,
    simulation: Annotated[Simulation | None, Built(Simulation)] = None,
    objects: Annotated[str | None, Option("Without a dataset: a folder, zip or .npz, or builtin.")] = None,
) -> StrPath | Simulation:
    if dataset and simulation:
        raise LabError(
            "A dataset brings its own objects, levels and bench; leave the simulation's options out."
        )
    if (source := dataset or (objects and simulation)) is None:
        raise LabError("Name a dataset to learn from, or --objects to simulate frames of.")
    return source


Source = Annotated["StrPath | Simulation", Built(_source)]


def _recipe(
    method: Annotated[
        str, Option("plt-phenn or unrolled. Generators: vae, dcgan or progressive-gan.")
    ] = Recipe.method,
    loss: Annotated[str, Option("For plt-phenn: mse, npcc, reluI_J or poolI.")] = Recipe.loss,
    vgg: Annotated[str, Option("vgg16 or vgg19.")] = Recipe.vgg,
    feature_weight: Annotated[float | None, Option("Use the mixed loss: MSE + this x feature loss.")] = None,
    warm_up: WarmUp = Recipe.warm_up,
    end_to_end: EndToEnd = False,
    steps: Steps = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    degree: Degree = Recipe.polynomial_degree,
    seed: Seed = None,
) -> Recipe:
    names = method.lower(), loss.lower(), vgg.lower()
    batch_size = Recipe.batch_size if batch_size is None else batch_size
    return Recipe(
        *names, feature_weight, warm_up, end_to_end, steps, batch_size, learning_rate, degree, seed or 0
    )


def _sweep_recipe(
    warm_up: WarmUp = 0.0,
    end_to_end: EndToEnd = False,
    steps: Steps = None,
    batch_size: BatchSize = None,
    seed: Seed = None,
) -> Recipe:
    return _recipe(warm_up=warm_up, end_to_end=end_to_end, steps=steps, batch_size=batch_size, seed=seed)


def _generator_recipe(
    method: Annotated[str, Option("")] = GeneratorRecipe.kind,
    latents: Annotated[int | None, Option("Generator: the length of z.")] = None,
    width: Annotated[int | None, Option("progressive-gan: features at 128 pixels. Default: 8.")] = None,
    augment: Annotated[bool, Option("Generator: also learn images turned, mirrored and re-toned.")] = False,
    steps: Steps = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    degree: Degree = GeneratorRecipe.polynomial_degree,
    seed: Seed = None,
) -> GeneratorRecipe:
    kind = "vae" if method.lower() in DEEP_METHODS else method.lower()
    return GeneratorRecipe(
        kind, latents, steps, batch_size, learning_rate, degree, seed or 0, width, augment or None
    )


def _shares(text: str, flag: str) -> list[float]:
    if not all(re.fullmatch(r"1(\.0*)?|0?\.\d+|\d(\.\d+)?[eE]-\d", item) for item in split_list(text)):
        raise LabError(f"{flag}: cannot read {text!r}. Write shares with a decimal point, as in 0.01,0.03.")
    return [float(item) for item in split_list(text)]


@dataclass(frozen=True)
class Train(Request[Path]):
    """Train a model on a dataset or a simulation. An interrupted run resumes when it is repeated."""

    job = "jobs.train"
    source: Source
    output: Output
    recipe: Annotated[Recipe | None, Built(_recipe)] = None
    _: KW_ONLY
    start_from: StartFrom = None
    vgg_weights: Annotated[
        StrPath | None, Option("VGG's model.safetensors. Default: from huggingface.co.")
    ] = None
    overwrite: Overwrite = False
    watch: Callable[[Any], None] | None = None
    on_damage: OnDamage = log_damage


@dataclass(frozen=True)
class TrainGenerator(Request[Path]):
    """Train a generator on `objects`, at the size and colours of `scan`, or on a dataset's true objects.

    A dataset's validation stacks also give the polynomials. With `start_from`, only these are fitted.
    """

    job = "jobs.train_generator"
    output: Output
    recipe: Annotated[GeneratorRecipe | None, Built(_generator_recipe)] = None
    _: KW_ONLY
    dataset: DatasetFile = None
    objects: Annotated["StrPath | ArrayLike | None", Option("")] = None
    count: Count = None
    scan: Scan = "digits"
    start_from: StartFrom = None
    overwrite: Overwrite = False
    on_damage: OnDamage = log_damage


@dataclass(frozen=True)
class Sweep(Request[Path]):
    """Train plt-phenn with each loss at each light level, and report as its paper does.

    Repeating it resumes it, and with more losses or levels trains only the new ones.
    """

    job = "studies.sweep"
    source: Source
    folder: Folder
    losses: Annotated[
        Sequence[str],
        Option(
            "Each is mse, npcc, LAYER, vgg19:LAYER, or LAYER+WEIGHT for the mixed loss.",
            parse=lambda text, _: text.split(","),
        ),
    ] = ("mse", "npcc", "relu1_2", "relu2_2", "relu3_3")
    recipe: Annotated[Recipe | None, Built(_sweep_recipe)] = None
    _: KW_ONLY
    vgg_weights: Annotated[
        Sequence[StrPath], Option("A file whose name holds vgg16 or vgg19.", repeated=True)
    ] = ()
    scheduler: Scheduler = None
    on_damage: OnDamage = log_damage


@dataclass(frozen=True)
class Compare(Request[list["Cell"]]):
    """Make Deep Ptych's table and curves: each method's quality against samples kept and against noise."""

    job = "studies.comparison"
    folder: Folder
    _: KW_ONLY
    objects: Annotated["StrPath | ArrayLike", Option("A folder or zip of images, an .npz, or builtin.")]
    count: Annotated[int | None, Option("How many objects. Default for the command: 50.")] = None
    methods: Annotated[Sequence[AnyMethod], Option("Separated by commas.", parse=split_list)] = (
        "iera",
        "copram",
        "masked-fit",
        *DEEP_METHODS,
    )
    model: Annotated[StrPath | None, Option("A generator. Default: the shipped digits.")] = None
    published: Published = False
    fractions: Annotated[Sequence[float], Option("Shares kept, without noise.", parse=_shares)] = (
        0.005,
        0.01,
        0.02,
        0.03,
        0.05,
    )
    noises: Annotated[Sequence[float], Option("Noise levels, with a tenth kept.", parse=_shares)] = (
        0.01,
        0.02,
        0.05,
        0.1,
    )
    scan: Scan = "digits"
    seed: Seed = 0
    overwrite: Overwrite = False
