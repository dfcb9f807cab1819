"""Turns frames from elsewhere into a dataset."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from labapp.files import StrPath, atomic_output, check_output
from labapp.formats.frames import open_stack
from labapp.formats.stack import FrameStack, Selection
from labapp.import_sources import OnBench, PlaneWave
from labapp.storage.nexus import Origin
from labapp.storage.recorder import Outline, Recorder, create_dataset
from labapp_recon.errors import LabError
from labapp_recon.geometry import plane_wave_geometry
from labapp_recon.progress import Progress, silent

Region = tuple[int, int, int, int]  # first row, end row, first column, end column


def import_frames(
    file: StrPath,
    output: StrPath,
    *,
    wavelength_m: float | None = None,
    pixel_m: float | None = None,
    distance_m: float | Literal["auto"] | None = None,
    medium_index: float = 1.0,
    region: Region | None = None,
    background: StrPath | None = None,
    dark: StrPath | None = None,
    units: str = "counts",
    em_gain: float | None = None,
    dataset: str | None = None,
    frame_axis: int | None = None,
    channel: int | None = None,
    bench: StrPath | None = None,
    calibration: StrPath | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """With wavelength and distance: a specimen in a plane wave. Without: the bench's frames.

    `pixel_m` and `em_gain` default to what the file states.
    """
    output = Path(output)
    plane_wave = any(value is not None for value in (wavelength_m, pixel_m, distance_m))
    optics = {"--wavelength": wavelength_m, "--distance": distance_m}
    if plane_wave and (missing := [name for name, value in optics.items() if value is None]):
        raise LabError(f"{' and '.join(missing)} must be given too. --distance auto finds the distance.")
    if not plane_wave and (region or background or medium_index != 1):
        raise LabError("--region, --background and --medium-index need --wavelength, --pixel and --distance.")
    if plane_wave and (bench or calibration):
        raise LabError("Give either a bench or --wavelength, --pixel and --distance, not both.")
    if (units := units.lower()) not in ("counts", "photons"):
        raise LabError(f"Unknown units {units!r}; choose counts or photons.")
    if units == "photons" and dark:
        raise LabError("Frames in photons are already dark-corrected; leave out --dark.")
    if em_gain is not None and (units == "photons" or plane_wave):
        raise LabError("--em-gain applies only to a bench's frames in counts.")
    check_output(output, overwrite, (file, dark, background, bench, calibration))

    selection = Selection(dataset, frame_axis, channel)
    with open_stack(Path(file), selection) as whole:
        stack = cropped(whole, region)
        dark_counts, background_counts = (
            mean_frame(path, whole, region, channel) for path in (dark, background)
        )
        source: PlaneWave | OnBench
        if wavelength_m is None or distance_m is None:
            from labapp.known_bench import require_calibration  # with it comes torch, which takes seconds

            source = OnBench(stack, require_calibration(bench, calibration), units, dark_counts, em_gain)
        else:
            if (pixel_m := stack.pixel_m if pixel_m is None else pixel_m) is None:
                raise LabError(f"{file} does not state its pixel size. Give --pixel.")
            geometry = plane_wave_geometry(wavelength_m, pixel_m, 0.0, stack.shape, medium_index)
            source = PlaneWave(stack, geometry, distance_m, units, dark_counts, background_counts)
        title = whole.path.name + (" [{}:{}, {}:{}]".format(*region) if region else "")
        outline = Outline(
            Origin("imported", whole.simulated_devices),
            title,
            source.geometry,
            source.modulation,
            stack.count,
            dtype=stack.dtype.newbyteorder("="),
            units=units,
            with_flat=source.with_flat,
        )
        with atomic_output(output, overwrite) as scratch:
            create_dataset(scratch, outline, progress)
            with closing(Recorder(scratch)) as recorder:
                for index in range(stack.count):
                    frame = stack.frame(index)
                    photons, reference = source.describe(frame)
                    recorder.add_frame(frame, reference, photons)
                    progress("Importing", index + 1, stack.count)
    return output


def cropped(stack: FrameStack, region: Region | None) -> FrameStack:
    if region is None:
        return stack
    top, bottom, left, right = region
    if not (0 <= top < bottom <= stack.shape[0] and 0 <= left < right <= stack.shape[1]):
        raise LabError(f"The region {top}:{bottom},{left}:{right} is not inside frames of {stack.shape}.")
    return replace(
        stack,
        shape=(bottom - top, right - left),
        read=lambda index: stack.frame(index)[top:bottom, left:right],
    )


def mean_frame(
    path: StrPath | None, like: FrameStack, region: Region | None, channel: int | None
) -> NDArray[np.float32] | None:
    if path is None:
        return None
    with open_stack(Path(path), Selection(channel=channel)) as stack:
        if stack.shape != like.shape:
            raise LabError(f"{path} has frames of {stack.shape}, but {like.path} has {like.shape}.")
        return cropped(stack, region).mean()
