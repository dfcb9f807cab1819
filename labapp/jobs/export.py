"""Writes datasets, results and models in forms that other programs and people read."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath, atomic_output
from labapp.formats.ome import write_ome
from labapp.jobs.evaluate import frame_scores
from labapp.jobs.info import info
from labapp.ptychography.datasets import StackDataset
from labapp.ptychography.exporting import PTYLAB_SUFFIXES, export_stacks
from labapp.ptychography.results import StackResult
from labapp.storage.dataset import Dataset
from labapp.storage.opening import open_stored
from labapp.storage.result import Result
from labapp.storage.split import Split
from labapp.views.panels import Panel, amplitude_panel, frame_panel, phase_panel, save_panels
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent

_FRAME_SUFFIXES = (".tif", ".tiff", ".png", ".csv")
_SUFFIXES = {"dataset": _FRAME_SUFFIXES, "result": _FRAME_SUFFIXES, "model": (".png",)}


def export(
    file: StrPath, output: StrPath, *, frame: int = 0, overwrite: bool = False, progress: Progress = silent
) -> Path:
    """`.tif`: an OME-TIFF stack. `.png`: a frame's figure, or a model's curves. `.csv`: a row a frame.

    `.hdf5`: a ptychographic dataset's stack, as PtyLab reads it.
    """
    path, output = Path(file), Path(output)
    facts = info(path)
    suffix = output.suffix.lower()
    kind = facts["kind"]
    for_ptylab = facts["kind"] == "dataset" and "layout" in facts
    if suffix not in (allowed := _SUFFIXES.get(kind, ()) + PTYLAB_SUFFIXES * for_ptylab):
        raise LabError(
            f"A {kind} can be exported as {', '.join(allowed or ['nothing'])}; {output.name} is not that."
        )
    with atomic_output(output, overwrite, [path]) as scratch:
        if kind == "model":
            from labapp.views.model_figure import save_model_figure

            save_model_figure(path, scratch)
            return output
        with open_stored(path) as stored:
            if not 0 <= frame < len(stored):
                raise LabError(f"{path} has {len(stored)} frames, counted from 0; there is no frame {frame}.")
            if suffix == ".csv":
                _write_table(scratch, stored, progress)
            elif isinstance(stored, StackDataset | StackResult):
                export_stacks(stored, scratch, frame, progress)
            elif suffix == ".png":
                flag = (
                    ", FLAGGED: does not explain its frame"
                    if isinstance(stored, Result) and stored.flagged[frame]
                    else ""
                )
                save_panels(
                    scratch,
                    [_panels(stored, frame)],
                    f"{stored.origin}: {path.name}, frame {frame}{flag}",
                )
            else:
                _write_stack(scratch, stored, progress)
    return output


def _panels(stored: Dataset | Result, index: int) -> list[Panel]:
    geometry = stored.geometry
    range_rad = stored.modulation.phase_range_rad if geometry.square_pixels else None
    if isinstance(stored, Dataset):
        greys = stored.object(index) if stored.has_objects else None
        panels = [frame_panel(stored.frame(index), stored.reference(index), geometry)]
    else:
        greys = None if stored.objects is None else stored.objects[index]
        method = stored.process.method
        panels = [
            phase_panel(method, stored.phase[index], geometry, None if method == "approximant" else range_rad)
        ]
        if stored.amplitude is not None:
            panels.append(amplitude_panel(method, stored.amplitude[index], geometry))
    if greys is not None:
        panels.insert(
            0, phase_panel("Object", greys * (stored.modulation.phase_range_rad / 255), geometry, range_rad)
        )
    return panels


def _write_table(
    path: Path, stored: Dataset | Result | StackDataset | StackResult, progress: Progress
) -> None:
    def row(index: int) -> dict[str, Any]:
        progress("Exporting", index + 1, len(stored))
        facts = {
            "frame": index,
            "data": "SIMULATED" if stored.origin.simulated_devices else str(stored.origin),
            "split": Split(stored.split[index]).name.lower(),
            "photons_requested": stored.photons_requested[index],
            "photons": stored.photons[index],
        }
        if isinstance(stored, Result | StackResult):
            fit = (
                {"misfit": stored.misfit[index]}
                if isinstance(stored, Result)
                else {"residual": stored.residual[index]}
            )
            facts |= fit | {"flagged": int(stored.flagged[index])}
            facts |= frame_scores(stored, index)
        return {name: "" if value != value else value for name, value in facts.items()}

    with path.open("w", newline="", encoding="utf-8") as stream:
        table = csv.DictWriter(stream, row(0))
        table.writeheader()
        table.writerows(map(row, range(len(stored))))


def _write_stack(path: Path, stored: Dataset | Result, progress: Progress) -> None:
    reads: list[Callable[[int], NDArray[Any]]]
    if isinstance(stored, Dataset):
        pitch_m = stored.geometry.camera_pitch_m
        name = "frames"
        reads = [stored.frame]
    else:
        arrays = [array for array in (stored.phase, stored.amplitude) if array is not None]
        pitch_m = stored.geometry.object_pitch_m
        name = "phase (rad)"
        reads = [array.__getitem__ for array in arrays]

    def planes() -> Iterator[NDArray[Any]]:
        for index in range(len(stored)):
            progress("Exporting", index + 1, len(stored))
            yield from (np.asarray(read(index)) for read in reads)

    shape = (len(stored), len(reads), *(first := reads[0](0)).shape)
    write_ome(path, planes(), shape, first.dtype, [name, "amplitude"][: len(reads)], stored.origin, pitch_m)
