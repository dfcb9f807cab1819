"""What a TIFF states of its camera and its pixels."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile

from labapp.formats.stack import full_scale, stated

_MICRO_MANAGER_TAG = 51123
_UNITS_M = {"nm": 1e-9, "um": 1e-6, "µm": 1e-6, "\\u00B5m": 1e-6, "micron": 1e-6, "microns": 1e-6, "mm": 1e-3}
_UNITS_S = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "us": 1e-6}
_EM_GAINS = ("Easy EM Gain", "EMGain", "EM Gain", "MultiplierGain")  # the first that the camera has


def stated_in(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> dict[str, Any]:
    """By the names of `FrameStack`'s fields."""
    ome = tiff.ome_metadata or ""
    tags = _micro_manager_tags(tiff)
    prefix = f"{tags.get('Camera') or tags.get('Core-Camera')}-"
    camera = {name.removeprefix(prefix): value for name, value in tags.items() if name.startswith(prefix)}
    mark = re.search(r'Name="SIMULATED \(([\w, -]+)\)', ome)
    return {
        "pixel_m": _pixel_m(tiff, tags),
        "exposure_s": stated(tags.get("Exposure-ms"), 1e-3) or _ome_value(ome, "ExposureTime", _UNITS_S, "s"),
        "em_gain": _em_gain(camera),
        "offset_counts": stated(camera.get("Offset")) or _black_level(page),
        "saturation_counts": stated(np.min(page.tags.valueof("WhiteLevel", 0)))
        or full_scale(tags.get("BitDepth") or _ome_attribute(ome, "SignificantBits"))
        or (full_scale(page.bitspersample) if page.bitspersample in range(9, 16) else None),
        "simulated_devices": tuple(mark[1].split(", ")) if mark else (),
    }


def _em_gain(camera: dict[str, Any]) -> float | None:
    """`Gain` is the EM gain on an Andor alone. Adapters keep the setting while the register is out of use."""
    andor = "EMSwitch" in camera or "Output_Amplifier" in camera
    name = next((name for name in (("Gain",) if andor else _EM_GAINS) if name in camera), None)
    if name is None:
        return None
    port = camera.get("Output_Amplifier", camera.get("Port", "EM"))  # Andor's, PVCAM's
    bypassed = (
        camera.get("EMSwitch") == "Off"
        or camera.get("ReadoutMode") == "Normal"  # QCam's other mode is "EM Port"
        or not re.search("EM|Multipl", port)
    )
    return 1.0 if bypassed else stated(camera[name]) or 1.0


def _black_level(page: tifffile.TiffPage) -> float | None:
    """A DNG's, which may be one for each colour."""
    if (tag := page.tags.get("BlackLevel")) is None:
        return None
    levels = np.ravel(tag.value)
    return stated(np.mean(levels[::2] / levels[1::2] if tag.dtype == tifffile.DATATYPE.RATIONAL else levels))


def _pixel_m(tiff: tifffile.TiffFile, tags: dict[str, Any]) -> float | None:
    """A plain TIFF's resolution is a printer's, so only the microscope dialects are believed."""
    if tags:  # 0 when the microscope has no pixel calibration
        return stated(tags.get("PixelSizeUm", tags.get("PixelSize_um")), 1e-6)
    if size_m := _ome_value(tiff.ome_metadata or "", "PhysicalSizeX", _UNITS_M, "um"):
        return size_m
    page = tiff.pages.first
    if tiff.imagej_metadata and page.resolution[0] > 0:
        in_cm = page.resolutionunit == tifffile.RESUNIT.CENTIMETER
        unit_m = 1e-2 if in_cm else _UNITS_M.get(tiff.imagej_metadata.get("unit", ""), 0)
        return unit_m / page.resolution[0] or None
    return None


def _ome_attribute(ome: str, name: str) -> str | None:
    """None unless all images and planes agree."""
    values = set(re.findall(rf'\b{name}="([^"]+)"', ome))
    return values.pop() if len(values) == 1 else None


def _ome_value(ome: str, name: str, units: dict[str, float], default_unit: str) -> float | None:
    unit = units.get(_ome_attribute(ome, name + "Unit") or default_unit)
    return unit and stated(_ome_attribute(ome, name), unit)


def _micro_manager_tags(tiff: tifffile.TiffFile) -> dict[str, Any]:
    tags = tiff.pages.first.tags.valueof(_MICRO_MANAGER_TAG)
    if tags is None:  # a frame saved as a file of its own has them in ImageJ's notes
        with suppress(ValueError):
            tags = json.loads((tiff.imagej_metadata or {}).get("Info", ""))
    pairs = tags.items() if isinstance(tags, dict) else ()
    return {name: value.get("PropVal") if isinstance(value, dict) else value for name, value in pairs}
