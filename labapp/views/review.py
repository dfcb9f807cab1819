"""One frame of a stored file, laid out for comparing methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.ptychography.datasets import is_ptychographic
from labapp.ptychography.pictures import frames_panel, image_panel, result_panels
from labapp.ptychography.results import StackResult, open_stack_file
from labapp.storage.dataset import Dataset
from labapp.storage.nexus import Origin, file_kind
from labapp.storage.result import Result
from labapp.views.panels import Panel, amplitude_panel, frame_panel, phase_panel
from labapp_recon.analysis.spectra import mean_spectrum_db
from labapp_recon.defocus.evidence import FitJudge
from labapp_recon.errors import LabError, message_of
from labapp_recon.metrics import scores
from labapp_recon.options import MethodOptions
from labapp_recon.ptychography.options import PtychographyOptions
from labapp_recon.ptychography.scan.apertures import ApertureScan

_SPECTRUM_RANGE_DB = 80

Found = tuple[str, NDArray[np.float32], NDArray[np.float32] | None, float]  # method, phase, amplitude, misfit


@dataclass(frozen=True, eq=False)
class Compared:
    method: str
    panel: Panel
    figures: dict[str, float]  # the misfit, and the scores where the truth is known


@dataclass(frozen=True, eq=False)
class Review:
    origin: Origin
    kind: str
    frames: int
    photons: float
    frame: Panel | None  # a result has none
    truth: Panel | None
    compared: list[Compared]
    notes: list[str]


def is_labapp_file(path: Path) -> bool:
    """True also of an HDF5 file that will not open, so that `review` says why."""
    try:
        if not (path.is_file() and h5py.is_hdf5(path)):
            return not path.exists()
        with h5py.File(path) as file:
            return "labapp" in file.attrs
    except OSError:
        return True


def review(path: Path, index: int, requests: Sequence[MethodOptions | PtychographyOptions]) -> Review:
    """A dataset is reconstructed by each request. A result shows what it holds. The file is not kept open."""
    if is_ptychographic(path):
        return _review_stacks(
            path, index, [each for each in requests if isinstance(each, PtychographyOptions)]
        )
    kind = file_kind(path)
    with Dataset(path) if kind == "dataset" else Result(path) as stored:
        if not len(stored):
            raise LabError(f"{path} holds no frames.")
        geometry = stored.geometry
        range_rad = stored.modulation.phase_range_rad
        notes: list[str] = []
        if isinstance(stored, Dataset):
            frame = frame_panel(stored.frame(index), stored.reference(index), geometry)
            greys = stored.object(index) if stored.has_objects else None
            found = []
            for options in (each for each in requests if isinstance(each, MethodOptions)):
                try:
                    found.append(_solved(stored, index, options, notes))
                except LabError as error:
                    notes.append(message_of(error))
        else:
            frame = None
            greys = stored.objects[index] if stored.objects else None
            amplitude = stored.amplitude[index] if stored.amplitude else None
            found = [(stored.process.method, stored.phase[index], amplitude, float(stored.misfit[index]))]
        truth = (
            None
            if greys is None
            else phase_panel("Object", greys * np.float32(range_rad / 255), geometry, range_rad)
        )
        compared = []
        for method, phase_rad, amplitude, misfit in found:
            absolute = geometry.square_pixels and method != "approximant"
            panel = phase_panel(method, phase_rad, geometry, range_rad if absolute else None)
            figures = {"misfit": misfit} | (scores(phase_rad, truth.image, range_rad) if truth else {})
            compared.append(
                Compared(
                    method,
                    panel if amplitude is None else amplitude_panel(method, amplitude, geometry),
                    figures,
                )
            )
        return Review(
            stored.origin, kind, len(stored), float(stored.photons[index]), frame, truth, compared, notes
        )


def _review_stacks(path: Path, index: int, requests: Sequence[PtychographyOptions]) -> Review:
    with open_stack_file(path) as stored:
        if not len(stored):
            raise LabError(f"{path} holds no stacks.")
        truth = None if stored.objects is None else image_panel("Object", stored.object(index))
        found: list[tuple[str, Panel, float]] = []
        if isinstance(stored, StackResult):
            kind = "result"
            frame = None
            notes = list(filter(None, [stored.process.note]))
            misfit = 2.0 if stored.flagged[index] else 0.0
            found = [(stored.process.method, panel, misfit) for panel in result_panels(stored, index)]
        else:
            kind = "dataset"
            frame = frames_panel(stored, index)
            notes = []
            if isinstance(scan := stored.optics, ApertureScan):
                from labapp_recon.ptychography.scan.methods import choose_scan_method

                for options in requests:
                    try:
                        solved = (method := choose_scan_method(options, scan)).solve(
                            scan, *stored.scanned(index)
                        )
                        found.append(
                            (method.name, image_panel(method.name, np.abs(solved.image)), solved.misfit)
                        )
                    except LabError as error:
                        notes.append(message_of(error))
            else:
                notes.append("An LED array's field is reconstructed whole: press Reconstruct all.")
        compared = [
            Compared(
                name,
                panel,
                {"misfit": misfit}
                | (scores(panel.image, truth.image, 1.0) if truth and panel.units == truth.units else {}),
            )
            for name, panel, misfit in found
        ]
        return Review(
            stored.origin, kind, len(stored), float(stored.photons[index]), frame, truth, compared, notes
        )


def _solved(dataset: Dataset, index: int, options: MethodOptions, notes: list[str]) -> Found:
    from labapp.solving import FrameSolver

    photons = float(dataset.photons[index])
    solver = FrameSolver(options, dataset.geometry, dataset.modulation, (photons,))
    solved = solver.solve(dataset.frame(index), photons, dataset.reference(index))
    notes += filter(None, [solver.method.note])
    return solver.method.name, solved.phase_rad, solved.amplitude, FitJudge().misfit(solved.evidence, photons)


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
