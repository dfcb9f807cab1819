"""One frame of a stored file, laid out for comparing methods."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities.base import Modality
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import Origin
from labapp.storage.result import open_stored
from labapp.views.panels import Panel, estimate_panels, truth_panel
from labapp_recon.errors import LabError, message_of
from labapp_recon.measurement import Estimate
from labapp_recon.metrics import scores

_SPECTRUM_RANGE_DB = 80
_LARGEST_PX = 2048  # a larger image is thinned out


@dataclass(frozen=True, eq=False)
class Compared:
    method: str
    panels: list[Panel]
    misfit: float
    scores: dict[str, float]  # where the truth is known


@dataclass(frozen=True, eq=False)
class Review:
    origin: Origin
    kind: str
    counted: str  # such as "12 frames"
    frames: int
    photons: float
    frame: Panel | None  # a result has none
    truth: Panel | None
    compared: list[Compared]
    notes: list[str]
    others: list[Panel]  # what else a result holds
    finished: bool = True

    def figure_rows(self) -> list[list[Panel]]:
        images = [panel for each in self.compared for panel in each.panels]
        return [row for row in ([*filter(None, (self.truth, self.frame)), *images], self.others) if row]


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
    choices: Sequence[MethodChoice] = (),
    preview: Callable[[Review], None] = lambda _: None,
) -> Review:
    """A dataset is reconstructed by each choice. A result shows what it holds. The file is not kept open.

    `preview` gets a slow method's first pictures.
    """
    with open_stored(path) as stored:
        modality = stored.modality
        if not len(stored):
            raise LabError(f"{path} holds no {modality.noun}s.")
        truth = None if stored.objects is None else truth_panel(modality, stored.object(index))
        photons = float(stored.photons[index])
        counted = modality.counted(len(stored))
        shown = Review(stored.origin, stored.kind, counted, len(stored), photons, None, truth, [], [], [])
        if isinstance(stored, Dataset):
            return _reconstructed(
                stored, index, choices, replace(shown, frame=modality.frames_panel(stored, index)), preview
            )
        estimate = stored.estimate(index, 1 if truth else math.ceil(max(stored.image_shape) / _LARGEST_PX))
        compared = _compared(modality, stored.process.method, estimate, truth)
        for number, panel in enumerate(compared.panels):
            thinning = stored.image_shape[0] / len(panel.image)
            compared.panels[number] = (
                replace(panel, pitch_m=stored.pitch_m * thinning) if stored.pitch_m else panel
            )
        others = modality.result_panels(stored, index)
        return replace(shown, compared=[compared], notes=list(estimate.notes), others=others)


def _reconstructed(
    dataset: Dataset,
    index: int,
    choices: Sequence[MethodChoice],
    shown: Review,
    preview: Callable[[Review], None],
) -> Review:
    if not (choices and dataset.modality.quick):
        return replace(shown, notes=["This field is reconstructed whole: press Reconstruct all."])
    measurement = dataset.measurement(index)
    compared: list[Compared] = []
    notes = []

    def show(estimate: Estimate) -> None:
        early = _compared(dataset.modality, solver.method.name, estimate, shown.truth)
        preview(replace(shown, compared=[*compared, early], finished=False))

    for choice in choices:
        try:
            solver = choice.solver([measurement])
            estimate = solver.solve_one(measurement, preview=show)
        except LabError as error:
            notes.append(message_of(error))
        else:
            compared.append(_compared(dataset.modality, solver.method.name, estimate, shown.truth))
            own = [note for note in (solver.note, *estimate.notes) if note and note not in notes]
            notes += own if len(compared) == 1 else [f"{solver.method.name}: {note}" for note in own]
    return replace(shown, compared=compared, notes=list(dict.fromkeys(notes)))


def _compared(modality: Modality, method: str, estimate: Estimate, truth: Panel | None) -> Compared:
    found = scores(estimate.images[modality.quantity], truth.image, modality.white or 1) if truth else {}
    return Compared(method, estimate_panels(modality, method, estimate), estimate.misfit, found)


def error_panel(estimate: Panel, truth: Panel) -> Panel:
    limit = (truth.levels[1] - truth.levels[0]) / 4
    if estimate.units != truth.units:  # a phase beside a true amplitude
        return spectrum_panel(estimate)
    error = _grey(estimate) - _grey(truth)
    title = f"Error of {estimate.title}"
    return replace(truth, title=title, image=error, levels=(-limit, limit), colour_map="berlin")


def _grey(picture: Panel) -> NDArray[np.float32]:
    return np.asarray(np.atleast_3d(picture.image).mean(2), np.float32)


def spectrum_panel(picture: Panel) -> Panel:
    from labapp_recon.analysis.spectra import mean_spectrum_db

    spectrum_db = np.fft.fftshift(mean_spectrum_db(_grey(picture)[None]))
    levels = float(spectrum_db.max()) - _SPECTRUM_RANGE_DB, float(spectrum_db.max())
    title = f"Spectrum of {picture.title}, to Nyquist"
    return replace(
        picture,
        title=title,
        image=spectrum_db,
        units="power (dB)",
        levels=levels,
        colour_map="viridis",
        spatial=False,
    )
