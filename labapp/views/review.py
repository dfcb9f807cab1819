"""One frame of a stored file, laid out for comparing methods."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import h5py
import numpy as np

from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities.base import Modality
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import Origin
from labapp.storage.result import Result, open_stored
from labapp.views.facts import facts_of, time_of
from labapp.views.panels import NO_SIZE_M, Panel, error_bars_panel, estimate_panels, grey, truth_panel
from labapp_recon.errors import CancelledError, LabError, message_of
from labapp_recon.measurement import Estimate
from labapp_recon.metrics import scores
from labapp_recon.progress import Progress, silent

DIFFERENCES, ERROR_BARS, SPECTRA, NOTHING = "differences from the object", "error bars", "spectra", "nothing"
FLAGGED = "FLAGGED"

_SPECTRUM_RANGE_DB = 80
_LARGEST_PX = 2048  # a larger image is thinned out
_MOST_SAMPLES = 2**25  # of a measurement that is reconstructed for a look, in memory

Choices = Sequence[MethodChoice | None]  # None leaves its place empty


@dataclass(frozen=True, eq=False)
class Compared:
    place: int  # among the choices
    method: str  # with its model's name
    quantities: dict[str, Panel]
    misfit: float
    scores: dict[str, float]  # where the truth is known

    @property
    def panels(self) -> list[Panel]:
        return list(self.quantities.values())


@dataclass(frozen=True, eq=False)
class Review:
    path: Path
    origin: Origin
    kind: str
    modality: Modality
    index: int
    frames: int
    photons: float
    time_s: float  # since the first measurement; NaN if it is not known
    facts: dict[str, str]
    truth: Panel | None
    frame: Panel | None = None  # a result has none
    compared: list[Compared] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    others: list[Panel] = field(default_factory=list)  # what else a result holds
    finished: bool = True

    @property
    def simulated(self) -> bool:
        return bool(self.origin.simulated_devices)

    @property
    def caption(self) -> str:
        parts = [f"{self.origin}: {self.path.name}", f"{self.modality.noun} {self.index}"]
        parts += [f"{self.time_s:.2f} s"] if self.frames > 1 and not math.isnan(self.time_s) else []
        parts += [] if math.isnan(self.photons) else [f"{self.photons:.3g} photons per pixel"]
        return ", ".join(parts)

    @property
    def lower_rows(self) -> list[str]:
        """Those that apply, the most telling first."""
        has_bars = any(panel.errors is not None for each in self.compared for panel in each.panels)
        return (
            [DIFFERENCES] * bool(self.truth and self.compared) + [ERROR_BARS] * has_bars + [NOTHING, SPECTRA]
        )

    def pictures(self, lower_row: str) -> tuple[dict[str, Panel], int]:
        """By names that last from frame to frame, and how many stand abreast."""
        known = {name: panel for name, panel in (("object", self.truth), ("frame", self.frame)) if panel}
        found = {
            f"{each.place} {quantity}": panel
            for each in self.compared
            for quantity, panel in each.quantities.items()
        }
        upper = dict(list(known.items())[:1]) | found
        lower = dict(list(known.items())[1:])
        if lower_row == DIFFERENCES and (truth := self.truth):
            alike = {name: panel for name, panel in found.items() if panel.units == truth.units}
            lower |= {f"{name} difference": _difference_panel(panel, truth) for name, panel in alike.items()}
        elif lower_row == ERROR_BARS:
            lower |= {
                f"{name} error bars": error_bars_panel(panel, f"Error bars of {panel.title}")
                for name, panel in found.items()
                if panel.errors is not None
            }
        elif lower_row == SPECTRA:
            lower = {f"{name} spectrum": _spectrum_panel(panel) for name, panel in upper.items()}
        pictures = upper | lower | {panel.title: panel for panel in self.others}
        in_line = len(lower) == len(upper) > 1 and not self.others
        count = len(pictures)
        return pictures, len(upper) if in_line else count if count <= 3 else math.ceil(count / 2)


def place_of(name: str) -> int | None:
    """Of the choice that one of `Review.pictures` comes from."""
    return int(name[0]) if name[0].isdecimal() else None


def is_labapp_file(path: Path) -> bool:
    """True also of an HDF5 file that will not open, so that `review` says why."""
    try:
        if not (path.is_file() and h5py.is_hdf5(path)):
            return not path.exists()
        with h5py.File(path) as file:
            return "labapp" in file.attrs
    except OSError:
        return True


def review(
    path: Path,
    index: int,
    choices: Choices = (),
    preview: Callable[[Review], None] | None = None,
    progress: Progress = silent,
) -> Review:
    """A dataset is reconstructed by each choice. A result shows what it holds. The file is not kept open.

    `preview` gets the pictures as they come.
    """
    with open_stored(path) as stored:
        return review_of(stored, index, choices, preview, progress)


def review_of(
    stored: Dataset | Result,
    index: int,
    choices: Choices,
    preview: Callable[[Review], None] | None = None,
    progress: Progress = silent,
) -> Review:
    modality = stored.modality
    if not len(stored):
        raise LabError(f"{stored.path} holds no {modality.noun}s.")
    shown = Review(
        stored.path,
        stored.origin,
        stored.kind,
        modality,
        index,
        len(stored),
        float(stored.photons[index]),
        time_of(stored, index),
        facts_of(stored, index),
        None if stored.objects is None else truth_panel(modality, stored.object(index)),
    )
    if isinstance(stored, Result):
        return _stored_result(stored, shown)
    shown = replace(shown, frame=modality.frames_panel(stored, index))
    if not any(choices):
        return shown
    if modality.exposure_count > 1 and math.prod(modality.frames_shape) > _MOST_SAMPLES:
        return replace(shown, notes=["This field is too large for a look. Press Reconstruct all."])
    return _reconstructed(stored, choices, shown, preview, progress)


def _stored_result(result: Result, shown: Review) -> Review:
    stride = 1 if shown.truth else math.ceil(max(result.image_shape) / _LARGEST_PX)
    estimate = result.estimate(shown.index, stride)
    notes = [*estimate.notes, *[f"One pixel in {stride} is shown and measured, each way."] * (stride > 1)]
    if result.skipped[shown.index]:
        return replace(shown, notes=notes)
    method = result.process.method
    settings = result.process.settings
    compared = _compared(shown, 0, method, method_label(method, settings.get("model")), estimate)
    for quantity, panel in compared.quantities.items():
        if result.pitch_m:
            pitch_m = result.pitch_m * result.image_shape[0] / len(panel.image)
            compared.quantities[quantity] = replace(panel, pitch_m=pitch_m)
    others = result.modality.result_panels(result, shown.index)
    return replace(shown, compared=[compared], notes=notes, others=others)


def method_label(method: str, model: object, others: Sequence[object] = ()) -> str:
    """A model's folder is named too if another model has its name."""
    if not model:
        return method
    path = Path(str(model))
    clashes = any(
        other and Path(str(other)) != path and Path(str(other)).name == path.name for other in others
    )
    return f"{method} ({path.parent.name + '/' if clashes else ''}{path.stem})"


def _reconstructed(
    dataset: Dataset,
    choices: Choices,
    shown: Review,
    preview: Callable[[Review], None] | None,
    progress: Progress,
) -> Review:
    measurement = dataset.measurement(shown.index)
    models = [choice.model for choice in choices if choice]
    compared: list[Compared] = []
    notes: list[str] = []

    def show(*early: Estimate) -> None:
        if preview:
            first_looks = [_compared(shown, place, solver.method.name, label, each) for each in early]
            preview(replace(shown, compared=[*compared, *first_looks], finished=False))

    for place, choice in enumerate(choices):
        if choice is None or choice in choices[:place]:
            continue
        if compared:
            show()
        try:
            solver = choice.solver([measurement])
            label = method_label(solver.method.name, choice.model, models)
            progress(f"Reconstructing by {solver.method.name}", 0, 0)
            estimate = solver.solve_one(
                measurement, progress=progress, **{"preview": show} if preview else {}
            )
        except CancelledError:
            raise
        except LabError as error:
            notes.append(message_of(error))
        else:
            compared.append(_compared(shown, place, solver.method.name, label, estimate))
            own = [note for note in (solver.note, *estimate.notes) if note and note not in notes]
            notes += own if len(compared) == 1 else [f"{label}: {note}" for note in own]
    return replace(shown, compared=compared, notes=list(dict.fromkeys(notes)))


def _compared(shown: Review, place: int, method: str, label: str, estimate: Estimate) -> Compared:
    modality = shown.modality
    found = (
        scores(estimate.images[modality.quantity], shown.truth.image, modality.white or 1)
        if shown.truth
        else {}
    )
    panels = estimate_panels(modality, label, estimate, method)
    if estimate.misfit > 1:
        panels = {quantity: replace(panel, warning=FLAGGED) for quantity, panel in panels.items()}
    return Compared(place, label, panels, estimate.misfit, found)


def _difference_panel(estimate: Panel, truth: Panel) -> Panel:
    limit = (truth.levels[1] - truth.levels[0]) / 4
    return replace(
        truth,
        title=f"{estimate.title} − object",
        image=grey(estimate.image) - grey(truth.image),
        units=f"Δ {truth.units}",
        levels=(-limit, limit),
        colour_map="berlin",
    )


def _spectrum_panel(picture: Panel) -> Panel:
    from labapp_recon.analysis.spectra import mean_spectrum_db

    spectrum_db = np.fft.fftshift(
        mean_spectrum_db(np.nan_to_num(grey(picture.image)).astype(np.float32)[None])
    )
    peak_db = float(spectrum_db.max())
    title = f"Spectrum of {picture.title}, to Nyquist"
    return Panel(
        title, spectrum_db, "power (dB)", (peak_db - _SPECTRUM_RANGE_DB, peak_db), NO_SIZE_M, "viridis", False
    )
