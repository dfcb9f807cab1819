"""TIFF in its microscope dialects: Micro-Manager, OME, ImageJ, BigTIFF."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from labapp.formats.stack import FrameStack, Selection, chosen_channel
from labapp_recon.errors import LabError

_MICRO_MANAGER_TAG = 51123
_GAIN_PROPERTIES = ("EMGain", "EM Gain", "MultiplierGain", "Gain")  # the first that the camera has
_UNITS_M = {"nm": 1e-9, "um": 1e-6, "µm": 1e-6, "\\u00B5m": 1e-6, "micron": 1e-6, "microns": 1e-6, "mm": 1e-3}


@contextmanager
def refusing_damage() -> Iterator[None]:
    """tifffile only logs that a file is cut short, and goes on with the frames that it has."""

    def refuse(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            problems.append(record.getMessage())
        return False

    problems: list[str] = []
    tifffile.logger().addFilter(refuse)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(refuse)
    if problems:
        raise ValueError(problems[0].partition("> ")[2] or problems[0])


def tiff_stack(path: Path, tiff: tifffile.TiffFile, selection: Selection) -> FrameStack:
    """Every plane of every series, in the order of the file's own axes."""
    first = tiff.series[0]
    shape = (first.sizes["height"], first.sizes["width"])
    planes = []
    samples = first.shape[-1] if first.axes.endswith("S") else 1
    for series in tiff.series:
        if (series.keyframe.imagelength, series.keyframe.imagewidth, series.dtype) != (*shape, first.dtype):
            raise LabError(f"{path} holds images of different sizes or types.")
        leading = series.shape[: series.axes.index("Y")]
        if math.prod(leading) > 10**8:
            raise ValueError("it claims more than 100 million frames")
        numbers = np.arange(math.prod(leading)).reshape(leading)
        if "C" in series.axes and not (len(leading) == 1 and selection.frame_axis == 0):
            axis = series.axes.index("C")
            if len(leading) == 1 and selection.channel is None:
                raise LabError(
                    f"{path} calls its {leading[0]} pictures channels. If they are frames, "
                    "pass --frame-axis 0; otherwise choose one with --channel."
                )
            numbers = numbers.take([chosen_channel(path, leading[axis], selection)], axis)
        planes.append(numbers.ravel())
    sample = 0 if "C" in first.axes and samples == 1 else chosen_channel(path, samples, selection)
    starts = np.cumsum([0, *map(len, planes)])
    values = math.prod(shape) * samples

    def read(index: int) -> NDArray[Any]:
        number = int(np.searchsorted(starts, index, "right")) - 1
        series = tiff.series[number]
        plane = int(planes[number][index - starts[number]])
        if series.dataoffset is not None:  # also ImageJ's large stacks, which list only their first page
            offset = series.dataoffset + plane * values * series.dtype.itemsize
            image = tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, values, offset)
        else:
            planes_in_page = series.size // values // len(series)
            page = series[plane // planes_in_page]
            if page is None:
                raise ValueError(f"frame {index} is missing")
            page.parent.filehandle.open()  # a long series goes on in further files
            image = page.asarray().reshape(-1, values)[plane % planes_in_page]
        return image.reshape(*shape, samples)[..., sample]

    mark = re.search(r'Name="SIMULATED \(([\w, -]+)\)', tiff.ome_metadata or "")
    return FrameStack(
        path,
        int(starts[-1]),
        shape,
        first.dtype,
        read,
        _pixel_m(tiff),
        *_camera_settings(tiff),
        simulated_devices=tuple(mark[1].split(", ")) if mark else (),
    )


def _pixel_m(tiff: tifffile.TiffFile) -> float | None:
    """A plain TIFF's resolution is a printer's, so only the microscope dialects are believed."""
    tags = _micro_manager_tags(tiff)
    if tags:  # 0 when the microscope has no pixel calibration
        return (_number(tags.get("PixelSizeUm", tags.get("PixelSize_um"))) or 0) * 1e-6 or None
    if size := re.search(r'PhysicalSizeX="([^"]+)"', tiff.ome_metadata or ""):
        unit = re.search(r'PhysicalSizeXUnit="([^"]+)"', tiff.ome_metadata or "")
        return (_number(size[1]) or 0) * _UNITS_M.get(unit[1] if unit else "um", 0) or None
    page = tiff.pages.first
    if tiff.imagej_metadata and page.resolution[0] > 0:
        in_cm = page.resolutionunit == tifffile.RESUNIT.CENTIMETER
        unit_m = 1e-2 if in_cm else _UNITS_M.get(tiff.imagej_metadata.get("unit", ""), 0)
        return unit_m / page.resolution[0] or None
    return None


def _camera_settings(tiff: tifffile.TiffFile) -> tuple[float | None, float | None]:
    """Exposure in seconds and EM gain, of the camera that took the frames."""
    tags = _micro_manager_tags(tiff)
    camera = tags.get("Camera") or tags.get("Core-Camera")
    exposure_ms = _number(tags.get("Exposure-ms"))
    gain = next((tags[key] for name in _GAIN_PROPERTIES if (key := f"{camera}-{name}") in tags), None)
    return exposure_ms and exposure_ms / 1e3, _number(gain)


def _micro_manager_tags(tiff: tifffile.TiffFile) -> dict[str, Any]:
    tags = tiff.pages.first.tags.valueof(_MICRO_MANAGER_TAG)
    pairs = tags.items() if isinstance(tags, dict) else ()
    return {name: value.get("PropVal") if isinstance(value, dict) else value for name, value in pairs}


def _number(value: Any) -> float | None:
    try:
        return number if 0 < (number := float(value)) < math.inf else None
    except (TypeError, ValueError):
        return None
