"""PtyLab's file for Fourier ptychography: intensities, and LED offsets as (row, column), in metres."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from labapp.formats.led_table import Leds
from labapp.formats.stack import FrameStack, naming
from labapp.ptychography.datasets import Floats, StackDataset
from labapp.storage.nexus import FORMAT_VERSION, require_space
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.geometry import (
    MAX_LEDS,
    Microscope,
    as_illumination,
    direction_sines,
    tangents_of,
)
from labapp_recon.ptychography.scan.apertures import ApertureScan

FRAMES = "ptychogram"
# A simulated scan has no physical size, and a table of directions no height: any value will do.
_NOMINAL_HEIGHT_M, _NOMINAL_WAVELENGTH_M, _NOMINAL_REACH = 0.1, 632.8e-9, 0.2


@dataclass(frozen=True)
class PtyLabHeader:
    leds: Leds
    wavelength_m: float
    camera_pixel_m: float
    magnification: float
    numerical_aperture: float | None
    orientation: int
    simulated_devices: tuple[str, ...]

    def oriented(self, stack: FrameStack) -> FrameStack:
        """The bits of `orientation`: 4 transposes; then 2 flips the rows and 1 the columns."""
        transposed, rows, columns = (bool(self.orientation & bit) for bit in (4, 2, 1))
        flips = np.s_[:: -1 if rows else 1, :: -1 if columns else 1]
        return replace(
            stack,
            shape=stack.shape[::-1] if transposed else stack.shape,
            read=lambda index: (stack.frame(index).T if transposed else stack.frame(index))[flips],
            simulated_devices=self.simulated_devices,
        )


def is_ptylab(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with naming(path), h5py.File(path) as file:
        return FRAMES in file and "encoder" in file


def read_header(path: Path) -> PtyLabHeader:
    with naming(path), h5py.File(path) as file:

        def scalar(name: str) -> float:
            if name not in file:
                raise LabError(f"{path} lacks {name!r}, so it is not PtyLab's file for Fourier ptychography.")
            if file[name].size != 1 or not math.isfinite(value := float(np.ravel(file[name])[0])):
                raise LabError(f"{name!r} in {path} must be one number.")
            return value

        height_m = scalar("zled")
        orientation = scalar("orientation") if "orientation" in file else 0
        encoder = file["encoder"]
        if (
            encoder.ndim != 2
            or encoder.shape[1] != 2
            or len(encoder) > MAX_LEDS
            or orientation not in range(8)
        ):
            raise LabError(f"In {path}, 'encoder' must be up to {MAX_LEDS} pairs, and 'orientation' 0 to 7.")
        if height_m <= 0:
            raise LabError(f"'zled' in {path} must be positive, not {height_m:g}.")
        return PtyLabHeader(
            Leds(direction_sines(encoder[()].astype(np.float64), height_m), height_m),
            scalar("wavelength"),
            scalar("dxd"),
            scalar("magnification"),
            scalar("NA") if "NA" in file else None,
            int(orientation),
            tuple(map(str, file.attrs.get("SIMULATED", ()))),
        )


def write_ptylab(path: Path, dataset: StackDataset, index: int, progress: Progress) -> None:
    """One stack, dark-corrected and at one exposure."""
    microscope, amplitudes = _as_microscope(dataset, index)
    if len(set(microscope.frame_shape)) > 1:
        raise LabError("PtyLab takes square frames only. Import a square --region of these.")
    require_space(path, 4 * math.prod(microscope.stack_shape))
    height_m = microscope.led_height_m or _NOMINAL_HEIGHT_M
    with h5py.File(path, "x") as file:
        file.attrs.update(source=str(dataset.origin), labapp_export_version=FORMAT_VERSION)
        if dataset.origin.simulated_devices:
            file.attrs["SIMULATED"] = list(dataset.origin.simulated_devices)
        file["encoder"] = tangents_of(microscope.sines) * height_m
        file["zled"] = height_m
        file["wavelength"] = microscope.wavelength_m
        file["NA"] = microscope.numerical_aperture
        file["orientation"] = 0
        file["dxd"] = microscope.pixel_m * microscope.magnification
        file["magnification"] = microscope.magnification
        frames = file.create_dataset(FRAMES, microscope.stack_shape, np.float32)
        for number in range(microscope.count):
            frames[number] = amplitudes(number) ** 2
            progress("Exporting", number + 1, microscope.count)


def _as_microscope(dataset: StackDataset, index: int) -> tuple[Microscope, Callable[[int], Floats]]:
    if not isinstance(scan := dataset.optics, ApertureScan):
        return scan, lambda led: dataset.lit(np.s_[:, :], np.s_[led : led + 1])[0]
    amplitudes, mask, _ = dataset.scanned(index)
    if scan.channels > 1 or scan.leak or not mask.all():
        raise LabError(
            "PtyLab's file cannot describe colours, discarded samples or a leaking SLM. Export a .tif."
        )
    sine_per_cycle = _NOMINAL_REACH / (float(np.abs(scan.centres).max()) + scan.diameter)
    microscope = Microscope(
        _NOMINAL_WAVELENGTH_M,
        _NOMINAL_WAVELENGTH_M / (sine_per_cycle * scan.side_px),
        sine_per_cycle * scan.diameter / 2,
        (scan.side_px, scan.side_px),
        as_illumination(scan.centres * sine_per_cycle),
    )
    return microscope, np.maximum(amplitudes, 0).__getitem__
