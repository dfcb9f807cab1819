"""Trains a model and writes its file."""

from pathlib import Path

from labapp.files import atomic_output, check_output, sole_writer
from labapp.jobs.examples import open_examples, source_files
from labapp.jobs.requests.learning import SHIPPED, Train
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.solver import shipped_path


def run(request: Train) -> Path:
    output, start_from = Path(request.output), request.start_from
    recipe = request.recipe or Recipe()
    check_output(output, request.overwrite, (*source_files(request.source), start_from, request.vgg_weights))
    with sole_writer(output), open_examples(request.source, request.progress, request.on_damage) as examples:
        # torch takes seconds to import, so bad requests are refused first.
        from labapp_recon.defocus.learning.trainer import train_model
        from labapp_recon.defocus.model import load_model

        start_from = shipped_path(recipe.method) if start_from == SHIPPED else start_from
        model = train_model(
            examples,
            recipe,
            checkpoint_path(output),
            start=load_model(Path(start_from)) if start_from else None,
            vgg_weights=Path(request.vgg_weights) if request.vgg_weights else None,
            progress=request.progress,
            watch=request.watch,
        )
    with atomic_output(output, request.overwrite) as scratch:
        model.save(scratch)
    if recipe.steps != 0:
        checkpoint_path(output).unlink(missing_ok=True)
    return output


def checkpoint_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")
