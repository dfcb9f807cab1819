"""Writes datasets, results and models in forms that other programs and people read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from labapp.description import info
from labapp.files import StrPath, atomic_output
from labapp.panels import Panel, frame_panel, phase_panel, robust_levels, save_panels
from labapp.storage.dataset import Dataset
from labapp.storage.result import Result
from recon.errors import LabError
from recon.progress import Progress, silent


def export(
    file: StrPath, output: StrPath, *, frame: int = 0, overwrite: bool = False, progress: Progress = silent
) -> Path:
    """`.tif`: all frames or phases as an OME-TIFF stack. `.png`: one frame as a figure, or a model's curves."""
    path, output = Path(file), Path(output)
    kind, suffix = info(path)["kind"], output.suffix.lower()
    allowed = {
        "dataset": (".tif", ".tiff", ".png"),
        "result": (".tif", ".tiff", ".png"),
        "model": (".png",),
    }.get(kind)
    if not allowed or suffix not in allowed:
        raise LabError(
            f"A {kind} can be exported as {', '.join(allowed or ['nothing'])}; {output.name} is not that."
        )
    with atomic_output(output, overwrite, [path]) as scratch:
        if kind == "model":
            from labapp.model_figure import save_model_figure

            save_model_figure(path, scratch)
            return output
        with Dataset(path) if kind == "dataset" else Result(path) as stored:
            if not 0 <= frame < len(stored):
                raise LabError(f"{path} has {len(stored)} frames, counted from 0; there is no frame {frame}.")
            if suffix == ".png":
                flag = (
                    ", FLAGGED: does not explain its frame"
                    if isinstance(stored, Result) and stored.flagged[frame]
                    else ""
                )
                save_panels(
                    scratch, [_panels(stored, frame)], f"{stored.origin}: {path.name}, frame {frame}{flag}"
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
        greys, method = None if stored.objects is None else stored.objects[index], stored.process.method
        panels = [
            phase_panel(method, stored.phase[index], geometry, None if method == "approximant" else range_rad)
        ]
        if stored.amplitude is not None:
            amplitude = stored.amplitude[index]
            panels.append(
                Panel(method, amplitude, "amplitude", robust_levels(amplitude), geometry.object_pitch_m)
            )
    if greys is not None:
        panels.insert(
            0, phase_panel("Object", greys * (stored.modulation.phase_range_rad / 255), geometry, range_rad)
        )
    return panels


def _write_stack(path: Path, stored: Dataset | Result, progress: Progress) -> None:
    if isinstance(stored, Dataset):
        pitch_m, name, reads = stored.geometry.camera_pitch_m, "frames", [stored.frame]
    else:
        arrays = [array for array in (stored.phase, stored.amplitude) if array is not None]
        pitch_m, name, reads = (
            stored.geometry.object_pitch_m,
            "phase (rad)",
            [array.__getitem__ for array in arrays],
        )

    def planes() -> Iterator[NDArray[Any]]:
        for index in range(len(stored)):
            progress("Exporting", index + 1, len(stored))
            yield from (np.asarray(read(index)) for read in reads)

    first, pitch_um = reads[0](0), pitch_m * 1e6
    tifffile.imwrite(
        path,
        planes(),
        shape=(len(stored), len(reads), *first.shape),
        dtype=first.dtype,
        ome=True,
        bigtiff=len(stored) * len(reads) * first.nbytes > 2**32 - 2**27,
        photometric="minisblack",
        resolution=(1e4 / pitch_um,) * 2,
        resolutionunit="CENTIMETER",
        metadata={
            "axes": "TCYX",
            "Name": f"{stored.origin}: {name}",
            "PhysicalSizeX": pitch_um,
            "PhysicalSizeY": pitch_um,
            "Channel": {"Name": [name, "amplitude"][: len(reads)]},
        },
    )
