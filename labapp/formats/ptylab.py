"""PtyLab's file for Fourier ptychography: intensities, and LED offsets as (row, column), in metres."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from labapp.files import require_space
from labapp.formats.led_table import Leds
from labapp.formats.stack import FrameStack, naming
from labapp.storage.nexus import Origin
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.geometry import (
    MAX_LEDS,
    Microscope,
    direction_sines,
    tangents_of,
)
from labapp_recon.ptychography.scan.forward import Floats

FRAMES = "ptychogram"
_NOMINAL_HEIGHT_M = 0.1  # a table of directions has none, and any will do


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


def is_ptylab(file: object) -> bool:
    if not (isinstance(file, str | os.PathLike) and (path := Path(file)).is_file() and h5py.is_hdf5(path)):
        return False
    with naming(path), h5py.File(path) as opened:
        return FRAMES in opened and "encoder" in opened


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


def write_ptylab(
    path: Path, microscope: Microscope, amplitudes: Iterable[Floats], origin: Origin, progress: Progress
) -> None:
    if len(set(microscope.frame_shape)) > 1:
        raise LabError("PtyLab takes square frames only. Import a square --region of these.")
    require_space(path, 4 * math.prod(microscope.stack_shape))
    height_m = microscope.led_height_m or _NOMINAL_HEIGHT_M
    with h5py.File(path, "x") as file:
        file.attrs.update(source=str(origin), labapp_export_version=1)
        if origin.simulated_devices:
            file.attrs["SIMULATED"] = list(origin.simulated_devices)
        file["encoder"] = tangents_of(microscope.sines) * height_m
        file["zled"] = height_m
        file["wavelength"] = microscope.wavelength_m
        file["NA"] = microscope.numerical_aperture
        file["orientation"] = 0
        file["dxd"] = microscope.pixel_m * microscope.magnification
        file["magnification"] = microscope.magnification
        frames = file.create_dataset(FRAMES, microscope.stack_shape, np.float32)
        for number, frame in enumerate(amplitudes):
            frames[number] = frame**2
            progress("Exporting", number + 1, microscope.count)
