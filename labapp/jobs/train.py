"""Trains a model and writes its file."""

from pathlib import Path

from labapp.files import StrPath, atomic_output, check_output, sole_writer
from labapp.jobs.examples import Source, open_examples, source_files
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.learning.snapshot import Watch
from labapp_recon.progress import Progress, silent

SHIPPED = "shipped"


def train(
    source: Source,
    output: StrPath,
    recipe: Recipe | None = None,
    *,
    start_from: StrPath | None = None,
    vgg_weights: StrPath | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    watch: Watch | None = None,
) -> Path:
    """`source` is a dataset or a `Simulation`. `start_from` is a model to fine-tune, or "shipped"; with
    `Recipe(steps=0)` only its polynomial is refitted. An interrupted run resumes when it is repeated."""
    output = Path(output)
    recipe = recipe or Recipe()
    check_output(output, overwrite, (*source_files(source), start_from, vgg_weights))
    checkpoint = checkpoint_path(output)
    with sole_writer(output), open_examples(source) as examples:
        # torch takes seconds to import, so bad requests are refused first.
        from labapp_recon.defocus.learning.trainer import finish_model, train_network
        from labapp_recon.defocus.model import load_model, shipped_path

        start = (
            load_model(shipped_path(recipe.method) if start_from == SHIPPED else Path(start_from))
            if start_from
            else None
        )
        network, state = train_network(
            examples,
            recipe,
            start=start,
            checkpoint=checkpoint,
            vgg_weights=Path(vgg_weights) if vgg_weights else None,
            progress=progress,
            watch=watch,
        )
        model = finish_model(network, state, examples, start, progress)
    with atomic_output(output, overwrite) as scratch:
        model.save(scratch)
    if recipe.steps != 0:
        checkpoint.unlink(missing_ok=True)
    return output


def checkpoint_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")
