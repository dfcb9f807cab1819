"""The window's job with no window, and the self-test built on it."""

import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import platformdirs

import labapp
from labapp.files import atomic_output, unused_path
from labapp.jobs.requests.bench import Selftest
from labapp.jobs.requests.shared import MethodChoice
from labapp_recon.errors import LabError
from labapp_recon.noise.camera import standard_noise
from labapp_recon.progress import Progress, silent

_SELFTEST_OBJECTS = 5
_LEAST_PCC = {"plt-phenn": 0.8, "unrolled": 0.9}


def default_folder() -> Path:
    return platformdirs.user_documents_path() / "labapp"


def new_run_path(folder: Path, simulated: bool) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{'simulated' if simulated else 'run'}-{datetime.now():%Y%m%d-%H%M%S}"
    return unused_path(folder / f"{stem}.h5")


def run_headless(dataset: Path, progress: Progress = silent) -> Path:
    """Records and reconstructs live on the simulated standard bench, and saves the last picture."""
    from labapp.jobs.live import LivePicture, LiveReconstruction
    from labapp.views.figures import save_figure
    from labapp.views.page import Page

    pictures: list[LivePicture] = []
    errors: list[str] = []
    with LiveReconstruction(MethodChoice(), pictures.append, errors.append) as live:
        labapp.acquire(dataset, count=6, seed=0, progress=progress, on_frame=live.submit)
    if errors:
        raise LabError(errors[0])
    last = pictures[-1]
    picture = dataset.with_suffix(".png")
    with atomic_output(picture, overwrite=False) as scratch:
        heading = f"{last.frame.origin}, {last.frame.photons:.2f} photons per pixel, PCC {last.pcc:.3f}"
        save_figure(scratch, [list(last.panels.values())], heading, True, Page())
    return picture


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    least: float
    most: float

    @property
    def passed(self) -> bool:
        return self.least <= self.value <= self.most


def photon_checks(dataset: labapp.Dataset) -> list[Check]:
    """The standard calibration copies the simulator, so raw frames are held against the specification too."""
    stored_over_true = dataset.photons / dataset.file["entry/simulator/true_photons"][()]
    dark, beam = (
        dataset.stack(f"references/{name}")[0].astype(float) for name in ("dark_frames", "beam_frames")
    )
    stored = float(dataset.photons[0])
    specified = standard_noise(stored)
    signal_counts = beam.mean() - dark.mean()
    shot_variance = beam.var(0, ddof=1).mean() - dark.var(0, ddof=1).mean()
    by_counts = signal_counts / specified.counts_per_photon
    by_noise = specified.excess_noise_squared * signal_counts**2 / shot_variance
    return [
        Check("stored over true photon level", float(stored_over_true.mean()), 0.98, 1.02),
        Check("stored photon level over that of the counts", stored / by_counts, 0.99, 1.01),
        Check("stored photon level over that of the shot noise", stored / by_noise, 0.98, 1.02),
    ]


def run(request: Selftest) -> list[Check]:
    progress = request.progress
    with tempfile.TemporaryDirectory() as scratch:
        path = new_run_path(Path(request.folder or scratch), simulated=True)
        labapp.acquire(path, count=_SELFTEST_OBJECTS, seed=0, progress=progress)
        with labapp.Dataset(path) as dataset:
            checks = [Check("frames recorded", len(dataset), _SELFTEST_OBJECTS, _SELFTEST_OBJECTS)]
            checks += photon_checks(dataset)
        for method, least_pcc in _LEAST_PCC.items():
            scores = labapp.evaluate(
                labapp.reconstruct(path, path.with_suffix(f".{method}.h5"), method=method, progress=progress)
            ).overall
            checks.append(Check(f"{method} PCC", scores.pcc, least_pcc, 1))
        return [*checks, Check(f"{method} frames flagged", scores.flagged, 0, 1)]
