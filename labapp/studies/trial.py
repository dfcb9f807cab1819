"""One loss at one light level: its model, and what the report shows of it. Both are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath, atomic_output
from labapp.jobs.train import checkpoint_path
from labapp_recon.analysis.spectra import mean_spectrum_db
from labapp_recon.defocus.learning.assessment import POLYNOMIAL_OBJECTS, fit_on_sample, raw_and_truth
from labapp_recon.defocus.learning.examples import Examples
from labapp_recon.defocus.learning.recipe import Recipe
from labapp_recon.defocus.learning.trainer import planned_run, train_model
from labapp_recon.defocus.model import Model, load_model
from labapp_recon.defocus.networks.vgg import check_layer
from labapp_recon.errors import LabError
from labapp_recon.metrics import scores
from labapp_recon.progress import Progress

DEGREES = range(1, 11)
SCORES = ("psnr_db", "pcc", "ssim")
_SHOWN_OBJECTS = 3

Findings = dict[str, NDArray[np.floating]]


@dataclass(frozen=True)
class Trial:
    loss: str  # as typed
    photons: float
    recipe: Recipe
    vgg_weights: Path | None

    @property
    def stem(self) -> str:
        return f"{self.loss.replace(':', '-')}-at-{self.photons:g}"


def plan_trial(loss: str, photons: float, recipe: Recipe, vgg_weights: Sequence[StrPath]) -> Trial:
    """`loss` is mse, npcc, LAYER, vgg19:LAYER, or either of the last two followed by +WEIGHT."""
    loss = loss.lower().replace(" ", "")
    name, mixed, weight = loss.partition("+")
    vgg, _, layer = name.rpartition(":")
    try:
        recipe = replace(
            recipe, loss=layer, vgg=vgg or "vgg16", feature_weight=float(weight) if mixed else None
        )
    except ValueError as error:
        raise LabError(f"Cannot read the weight in {loss!r}. Write it as in relu2_2+0.01.") from error
    if recipe.uses_vgg or vgg:
        check_layer(recipe.vgg, layer)
    weights = next(
        (Path(path).resolve() for path in vgg_weights if recipe.vgg in Path(path).name.lower()), None
    )
    return Trial(loss, photons, recipe, weights)


def run_trial(trial: Trial, examples: Examples, folder: Path, progress: Progress) -> Findings:
    examples = examples.only(trial.photons)
    model_path, findings_path = (folder / f"{trial.stem}{suffix}" for suffix in (".safetensors", ".npz"))
    if not model_path.exists():
        findings_path.unlink(missing_ok=True)
        checkpoint = checkpoint_path(model_path)
        model = train_model(
            examples, trial.recipe, checkpoint, vgg_weights=trial.vgg_weights, progress=progress
        )
        with atomic_output(model_path, overwrite=False) as scratch:
            model.save(scratch)
        checkpoint.unlink(missing_ok=True)
    model = load_model(model_path)
    planned = planned_run(examples, trial.recipe, vgg_weights=trial.vgg_weights)
    if changed := planned.differences(model.card.history[-1]):
        raise LabError(
            f"{model_path} was trained with other settings or inputs ({', '.join(changed)}). "
            "Choose another folder."
        )
    if not findings_path.exists():
        with atomic_output(findings_path, overwrite=False) as scratch:
            np.savez(scratch, allow_pickle=False, **_findings(model, examples, trial.photons))
    with np.load(findings_path) as stored:
        return dict(stored)


def _findings(model: Model, examples: Examples, photons: float) -> Findings:
    raw, truth = raw_and_truth(model.network, examples.validation(photons, POLYNOMIAL_OBJECTS))
    errors_rad = [
        np.sqrt(np.mean((fit_on_sample(raw, truth, degree).of_array(raw) - truth) ** 2)) for degree in DEGREES
    ]
    raw, truth = raw_and_truth(model.network, examples.test(photons))
    range_rad = examples.modulation.phase_range_rad
    phases = model.card.levels[0].polynomial.of_array(raw).clip(0, range_rad)
    rows = [scores(*pair, range_rad) for pair in zip(phases, truth, strict=True)]
    return {name: np.array([row[name] for row in rows]) for name in SCORES} | {
        "degree_errors_rad": np.array(errors_rad),
        "spectrum_db": mean_spectrum_db(phases),
        "true_spectrum_db": mean_spectrum_db(truth),
        "examples": phases[:_SHOWN_OBJECTS] / range_rad,
        "true_examples": truth[:_SHOWN_OBJECTS] / range_rad,
    }
