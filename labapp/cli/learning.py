"""Commands that train networks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labapp.cli import ptychography as stacks
from labapp.cli.terminal import BenchFile, CalibrationFile, Output, Overwrite, Scheduler, Seed, progress_bar
from labapp.units import parse_levels
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.errors import LabError
from labapp_recon.ptychography.generators.recipe import GeneratorRecipe

if TYPE_CHECKING:
    from labapp.jobs.examples import Source

DatasetFile = Annotated[Path | None, typer.Argument(help="A dataset. Without one, frames are simulated.")]
Objects = Annotated[str | None, typer.Option(help="Simulation: a folder, zip or .npz, or builtin.")]
HeldBack = Annotated[str | None, typer.Option(help="Simulation: objects apart from --objects.")]
Photons = Annotated[str | None, typer.Option(help="Simulation: light levels. Default: 1.1.")]
Steps = Annotated[int | None, typer.Option(help="Default: 20 passes, within 100 to 6000 steps.")]
BatchSize = Annotated[int, typer.Option(help="Frames in each step.")]
Vgg = Annotated[str, typer.Option(help="vgg16 or vgg19.")]
VggWeights = Annotated[
    Path | None, typer.Option(help="VGG's model.safetensors. Default: from huggingface.co.")
]
FeatureWeight = Annotated[float | None, typer.Option(help="Use the mixed loss: MSE + this x feature loss.")]
WarmUp = Annotated[float, typer.Option(help="The share of steps that use MSE before a VGG loss.")]
EndToEnd = Annotated[
    bool, typer.Option("--end-to-end", help="Start from the raw frame, not the approximant.")
]


def train(
    context: typer.Context,
    output: Output,
    dataset: DatasetFile = None,
    method: Annotated[
        str | None,
        typer.Option(help="plt-phenn (the default) or unrolled. Generators: vae, dcgan or progressive-gan."),
    ] = None,
    loss: Annotated[str, typer.Option(help="For plt-phenn: mse, npcc, reluI_J or poolI.")] = Recipe.loss,
    vgg: Vgg = Recipe.vgg,
    vgg_weights: VggWeights = None,
    feature_weight: FeatureWeight = None,
    warm_up: WarmUp = Recipe.warm_up,
    end_to_end: EndToEnd = False,
    steps: Steps = None,
    batch_size: Annotated[int | None, typer.Option(help="Frames or images in each step.")] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="Default: 0.002, or 0.0003 with --from.")
    ] = None,
    degree: Annotated[int, typer.Option(help="Of the polynomial.")] = Recipe.polynomial_degree,
    start_from: Annotated[
        str | None,
        typer.Option("--from", help="A model, or shipped, to fine-tune. With --steps 0, refit only."),
    ] = None,
    objects: Objects = None,
    validation_objects: HeldBack = None,
    photons: Photons = None,
    generated_share: Annotated[float, typer.Option(help="Simulation: the share drawn from builtin.")] = 0.0,
    vary_bench: Annotated[
        bool, typer.Option("--vary-bench", help="Simulation: widen the tolerances.")
    ] = False,
    preset: stacks.GeneratorPreset = None,
    size: stacks.Size = None,
    colour: stacks.Colour = None,
    latents: stacks.Latents = None,
    count: stacks.Count = None,
    bench: BenchFile = None,
    calibration: CalibrationFile = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model. An interrupted run resumes when the command is repeated."""
    if kind := stacks.generator_kind(method, dataset):
        unused = "loss vgg vgg_weights feature_weight warm_up end_to_end validation_objects photons"
        stacks.refuse(context, "a generator", f"{unused} generated_share vary_bench bench calibration")
        stacks.refuse(context, "a dataset", "preset size colour count" if dataset else "")
        from labapp.ptychography.training import train_generator

        with progress_bar() as progress:
            train_generator(
                output,
                GeneratorRecipe(kind, latents, steps, batch_size, learning_rate, degree, seed or 0),
                objects=objects,
                count=count,
                scan=stacks.described_scan(preset or ("digits" if kind == "vae" else "faces"), size, colour),
                dataset=dataset,
                start_from=start_from,
                overwrite=overwrite,
                progress=progress,
            )
        typer.echo(f"{output}: name it with --model. `labapp info` gives its score.", err=True)
        return
    stacks.refuse(context, "plt-phenn or unrolled", "preset size colour latents count")
    from labapp.jobs import train as training

    recipe = Recipe(
        (method or Recipe.method).lower(), loss.lower(), vgg.lower(), feature_weight, warm_up, end_to_end,
        steps, Recipe.batch_size if batch_size is None else batch_size, learning_rate, degree, seed or 0,
    )  # fmt: skip
    source = _source(
        dataset, objects, validation_objects, None, photons, bench, calibration, generated_share, vary_bench
    )
    with progress_bar() as progress:
        training.train(
            source,
            output,
            recipe,
            start_from=start_from,
            vgg_weights=vgg_weights,
            overwrite=overwrite,
            progress=progress,
        )
    typer.echo(f"{output}: `labapp info` gives its scores and where it is valid.", err=True)


def sweep(
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the report.")],
    dataset: DatasetFile = None,
    losses: Annotated[
        str, typer.Option(help="Each is mse, npcc, LAYER, vgg19:LAYER, or LAYER+WEIGHT for the mixed loss.")
    ] = "mse,npcc,relu1_2,relu2_2,relu3_3",
    vgg_weights: Annotated[
        list[Path] | None, typer.Option(help="A file whose name holds vgg16 or vgg19.")
    ] = None,
    warm_up: WarmUp = 0.0,
    end_to_end: EndToEnd = False,
    steps: Steps = None,
    batch_size: BatchSize = Recipe.batch_size,
    objects: Objects = None,
    validation_objects: HeldBack = None,
    test_objects: HeldBack = None,
    photons: Photons = None,
    bench: BenchFile = None,
    calibration: CalibrationFile = None,
    seed: Seed = None,
    scheduler: Scheduler = None,
) -> None:
    """Train plt-phenn with each loss at each light level, and report as its paper does.

    Repeating the command resumes it, and with more losses or levels trains only the new ones.
    """
    from labapp.studies import sweep as sweeping

    recipe = Recipe(
        warm_up=warm_up, end_to_end=end_to_end, steps=steps, batch_size=batch_size, seed=seed or 0
    )
    source = _source(
        dataset, objects, validation_objects, test_objects, photons, bench, calibration, 0.0, False
    )
    with progress_bar() as progress:
        report = sweeping.sweep(
            source,
            output,
            losses.split(","),
            recipe,
            vgg_weights=vgg_weights or (),
            scheduler=scheduler,
            progress=progress,
        )
    typer.echo(report)


def _source(
    dataset: Path | None,
    objects: str | None,
    validation_objects: str | None,
    test_objects: str | None,
    photons: str | None,
    bench: Path | None,
    calibration: Path | None,
    generated_share: float,
    vary_bench: bool,
) -> "Source":
    from labapp.jobs.examples import Simulation

    if dataset is not None:
        if any(
            (
                objects,
                validation_objects,
                test_objects,
                photons,
                bench,
                calibration,
                generated_share,
                vary_bench,
            )
        ):
            raise LabError(
                "A dataset brings its own objects, levels and bench; leave the simulation's options out."
            )
        return dataset
    if objects is None:
        raise LabError("Name a dataset to learn from, or --objects to simulate frames of.")
    levels = parse_levels(photons or "1.1")
    return Simulation(
        objects, validation_objects, test_objects, levels, bench, calibration, generated_share, vary_bench
    )
