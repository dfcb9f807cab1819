"""The complex field at other distances than the specimen's."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from labapp.files import atomic_output, require_space
from labapp.formats.ome import write_ome
from labapp.jobs.requests.holograms import Refocus
from labapp.modalities.base import Wavefield
from labapp.storage.nexus import Origin
from labapp.storage.result import open_stored
from labapp.views.page import FIGURE_SUFFIXES, Page, in_rows
from labapp.views.panels import Panel, robust_levels
from labapp_recon.errors import LabError
from labapp_recon.hologram.propagation import Propagator
from labapp_recon.measurement import Estimate
from labapp_recon.memory import require_memory

Field = NDArray[np.complex64]
_MOST_PICTURES = 12
_WORKING_FIELDS = 12


def run(request: Refocus) -> Field | Path:
    distances_m = np.atleast_1d(request.distance_m)
    if request.steps:
        if len(distances_m) != 2:
            raise LabError("With --steps, give the first and the last distance.")
        distances_m = np.linspace(distances_m[0], distances_m[1], request.steps)
    if not (distances_m.size and np.isfinite(distances_m).all()):
        raise LabError("Give one finite distance or more.")
    wave, origin = _wavefield(request)
    kept = len(distances_m) if request.output is None else 0
    require_memory(
        (kept + _WORKING_FIELDS) * wave.values.nbytes, "Refocusing", "Write it to a file, or crop it."
    )
    fields = _fields(request, wave, distances_m.tolist())
    if request.output is None:
        stack = np.fromiter(fields, (np.complex64, wave.values.shape), len(distances_m))
        return stack if np.ndim(request.distance_m) else stack[0]
    output = Path(request.output)
    inputs = [request.file] if isinstance(request.file, str | Path) else []
    with atomic_output(output, request.overwrite, inputs) as scratch:
        _write(scratch, output.suffix.lower(), fields, distances_m.tolist(), wave, origin)
    return output


def _wavefield(request: Refocus) -> tuple[Wavefield, Origin]:
    source = request.file
    if isinstance(source, str | Path):
        if request.wavelength_m or request.pixel_m or request.medium_index != 1:
            raise LabError("A stored file states its own wavelength, pixel and medium.")
        with open_stored(source) as stored:
            stored.require_frame(request.frame)
            return stored.modality.wavefield(stored, request.frame), stored.origin
    if isinstance(source, Estimate) and source.phase is not None:
        source = source.field
    if not (isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "fc"):
        raise LabError("Refocusing takes a stored file, the estimate of one object, or one complex image.")
    if request.wavelength_m is None or request.pixel_m is None:
        raise LabError("A field that is not in a file needs wavelength_m and pixel_m.")
    wavelength_m = request.wavelength_m / request.medium_index
    return Wavefield(source.astype(np.complex64), wavelength_m, request.pixel_m), Origin("imported")


def _fields(request: Refocus, wave: Wavefield, distances_m: Sequence[float]) -> Iterator[Field]:
    wavelength_px = wave.wavelength_m / wave.pitch_m
    for done, distance_m in enumerate(distances_m):
        request.progress("Refocusing", done, len(distances_m))
        distance_px = (distance_m - wave.distance_m) / wave.pitch_m
        propagator = Propagator(wavelength_px, (distance_px,), 1 / wavelength_px)
        yield propagator.propagate(torch.from_numpy(wave.values))[0].numpy()


def _write(
    path: Path,
    suffix: str,
    fields: Iterator[Field],
    distances_m: Sequence[float],
    wave: Wavefield,
    origin: Origin,
) -> None:
    shape = (len(distances_m), *wave.values.shape)
    if suffix in (".tif", ".tiff"):
        images = (image for field in fields for image in (np.abs(field), np.angle(field)))
        channels = ["amplitude", "phase (rad)"]
        stack_shape = (shape[0], len(channels), *shape[1:])
        write_ome(
            path, images, stack_shape, np.dtype(np.float32), channels, origin, wave.pitch_m, distances_m
        )
    elif suffix == ".npy":
        require_space(path, shape[0] * wave.values.nbytes)
        with path.open("wb") as stream:
            np.lib.format.write_array_header_1_0(
                stream, {"descr": "<c8", "fortran_order": False, "shape": shape}
            )
            for field in fields:
                field.tofile(stream)
    elif suffix in FIGURE_SUFFIXES and len(distances_m) <= _MOST_PICTURES:
        from labapp.views.figures import save_figure

        panels = [
            Panel(
                f"{distance_m * 1e6:.5g} um", amplitude, "amplitude", robust_levels(amplitude), wave.pitch_m
            )
            for distance_m, amplitude in zip(distances_m, map(np.abs, fields), strict=True)
        ]
        rows = in_rows(panels, math.ceil(math.sqrt(len(panels))))
        save_figure(path, rows, f"{origin}: through focus", bool(origin.simulated_devices), Page())
    else:
        raise LabError(
            f"Fields can be written as .tif or .npy, and up to {_MOST_PICTURES} as .png, .pdf or .svg."
        )
