"""From a request to a method that is valid for the measurements at hand, ready to run."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from labapp_recon.errors import CancelledError, LabError, message_of
from labapp_recon.measurement import Estimate, Evidence, Measurement
from labapp_recon.methods import METHODS, Method, Solve, find_method, resolved
from labapp_recon.progress import silent
from labapp_recon.threads import yielding_cores

Solved = tuple[Estimate, Evidence]


@dataclass(frozen=True)
class Skipped:
    """In place of a measurement that could not be read or solved."""

    cause: str


class TrainedModel(Protocol):
    @property
    def methods(self) -> tuple[str, ...]:
        """The names of those that it serves."""

    def refusal(self, measurement: Any) -> str:
        """Why it is not valid for this measurement; empty if it is."""

    @property
    def seen_objects(self) -> Sequence[int]:
        """The fingerprints of all that it or its polynomials learned from."""

    def learned_from(self, dataset_identifier: str) -> bool: ...


def shipped_path(name: str) -> Path:
    return Path(__file__).with_name("weights") / f"{name}.safetensors"


@lru_cache(maxsize=4)
def _loaded(loader: str, path: Path, modified_ns: int) -> tuple[TrainedModel, int]:
    return resolved(loader)(path), zlib.crc32(path.read_bytes())


def _model_of(method: Method, options: Mapping[str, Any]) -> tuple[TrainedModel, int] | tuple[None, None]:
    if method.weights is None:
        return None, None
    loader, shipped = method.weights
    path = Path(options.get("model") or shipped_path(shipped))
    return _loaded(loader, path, path.stat().st_mtime_ns)


@dataclass(frozen=True)
class Solver:
    """It holds no model, so a cluster's worker is sent the request alone, and reads the model itself."""

    method: Method
    options: Mapping[str, Any]
    model_crc32: int | None = None
    note: str = ""  # why the default was passed over

    def solve(self, measurements: Sequence[Measurement], **hooks: Any) -> list[Solved]:
        return list(map(with_evidence, self.estimates(measurements, **hooks), measurements, strict=True))

    def estimates(self, measurements: Sequence[Measurement], **hooks: Any) -> list[Estimate]:
        """Not yet held against their frames. The method gets those of the `hooks` that it takes."""
        model = self.model()
        solve = self.method.function
        with yielding_cores(hooks.get("progress", silent)) as progress:
            hooks["progress"] = progress
            options = {**self.options, **{name: hooks[name] for name in hooks.keys() & self.method.options}}
            options |= {"model": model} if model else {}
            if self.method.batch_size > 1:
                outcomes = solve(measurements, **options)
            else:
                outcomes = [solve(measurement, **options) for measurement in measurements]
        return list(map(self._as_estimate, outcomes, measurements, strict=True))

    def solve_or_skip(self, batch: Sequence[Measurement | Skipped], **hooks: Any) -> list[Solved | Skipped]:
        """A measurement that cannot be solved costs only itself."""
        self.model()
        try:
            solved = iter(self.solve([each for each in batch if not isinstance(each, Skipped)], **hooks))
        except CancelledError:
            raise
        except LabError as error:
            if len(batch) == 1:
                return [Skipped(message_of(error))]
            return [outcome for each in batch for outcome in self.solve_or_skip([each], **hooks)]
        return [each if isinstance(each, Skipped) else next(solved) for each in batch]

    def solve_one(self, measurement: Measurement, **hooks: Any) -> Estimate:
        """Judged on its own."""
        ((estimate, evidence),) = self.solve([measurement], **hooks)
        return judged(estimate, evidence, measurement.judge()(evidence))

    def model(self) -> TrainedModel | None:
        model, crc32 = _model_of(self.method, self.options)
        if crc32 != self.model_crc32:
            raise LabError("The model has changed, or a worker has another one than this computer.")
        return model

    def _as_estimate(self, outcome: object, measurement: Measurement) -> Estimate:
        if not isinstance(outcome, Estimate):
            image = self._as_array(outcome)
            images: dict[str, Any] = {measurement.quantity: image}
            if image.dtype.kind == "c":
                images = {"phase": np.angle(image), "amplitude": np.abs(image)}
            outcome = Estimate(**images)
        images = {
            name: np.asarray(self._as_array(image), np.float32) for name, image in outcome.images.items()
        }
        shapes = {image.shape for image in images.values()}
        if measurement.quantity not in images or len(shapes) > 1 or not measurement.takes_shape(*shapes):
            raise LabError(
                f"{self.method.name} must give the {measurement.quantity} as an array of shape "
                f"{measurement.shape}; it gave {', '.join(map(str, shapes)) or 'none'}."
            )
        if not all(np.isfinite([image.min(), image.max()]).all() for image in images.values()):
            raise LabError(f"{self.method.name} gave values that are not numbers.")
        return replace(outcome, settings={"device": measurement.device_name, **outcome.settings}, **images)

    def _as_array(self, image: Any) -> Any:
        if hasattr(image, "detach"):
            image = (image if image.is_complex() else image.float()).detach().cpu().resolve_conj().numpy()
        if not (isinstance(image, np.ndarray) and image.dtype.kind in "fiuc"):
            raise LabError(f"{self.method.name} must return an array or an Estimate, not {image!r:.40}.")
        return image


def with_evidence(estimate: Estimate, measurement: Measurement) -> Solved:
    evidence = measurement.evidence(estimate)
    return replace(estimate, notes=(*estimate.notes, *measurement.remarks(evidence))), evidence


def judged(estimate: Estimate, evidence: Evidence, misfit: float) -> Estimate:
    return replace(estimate, misfit=misfit, residual=evidence.get("residual", estimate.residual))


def choose_solver(
    method: Method | Solve | str | None, options: Mapping[str, Any], samples: Sequence[Measurement]
) -> Solver:
    """With no `method`, the first automatic one that takes these `options` and is valid for all `samples`."""
    modality = samples[0].modality
    ours = [each for each in METHODS if each.takes == modality]
    candidates = (
        [each for each in ours if each.automatic] if method is None else [find_method(method, modality)]
    )
    for option in filter(lambda option: option != "best", options):
        if not (candidates := [each for each in candidates if option in each.options]):
            takers = [each.name for each in ours if option in each.options]
            where = (
                f"applies only to {', '.join(takers)}" if takers else f"is not for {modality} measurements"
            )
            raise LabError(f"The option {option} {where}.")
    if "model" in options and (model := _model_of(candidates[0], options)[0]):
        candidates = [each for each in candidates if each.name in model.methods]
        if not candidates:
            raise LabError(f"{options['model']} is a {model.methods[0]} model, not {method}.")
    note = ""
    for candidate in candidates:
        model, crc32 = _model_of(candidate, options)
        if not (refusal := model and next(filter(None, map(model.refusal, samples)), "")):
            if "best" in options.keys() - candidate.options:
                options = {name: value for name, value in options.items() if name != "best"}
                note = f"{note} {candidate.name} has no slower and closer setting.".strip()
            return Solver(candidate, options, crc32, note)
        note = f"The {candidate.name} model is not valid here: {refusal}."
    if not note:
        raise LabError(f"Name a method for {modality} measurements.")
    untrained = next(each.name for each in ours if each.automatic and not each.weights)
    raise LabError(f"{note} The method {untrained} will work, or train a model for these measurements.")
