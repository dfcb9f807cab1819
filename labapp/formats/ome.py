"""Writes OME-TIFF, one plane at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from labapp.files import require_space
from labapp.storage.nexus import Origin


@dataclass(frozen=True)
class Timing:
    """For each time point. NaN where it is not known."""

    times_s: Sequence[float]  # since the first
    exposures_s: Sequence[float]
    em_gains: Sequence[float]
    photons: Sequence[float]  # per pixel, of the whole measurement
    began: datetime | None = None

    def metadata(self, channels: int) -> dict[str, Any]:
        """OME has no place for a light level, so that goes into a table of annotations, as `T0` and so on."""
        planes = [
            {
                name: value
                for name, value in (("DeltaT", time_s), ("ExposureTime", exposure_s))
                if value == value
            }
            for time_s, exposure_s in zip(self.times_s, self.exposures_s, strict=True)
        ]
        tables = [
            {"Namespace": f"labapp/{name}"}
            | {f"T{time}": f"{value:.6g}" for time, value in enumerate(values)}
            for name, values in (("photons_per_pixel", self.photons), ("em_gain", self.em_gains))
            if np.isfinite(values).any()
        ]
        found: dict[str, Any] = (
            {"Plane": [plane for plane in planes for _ in range(channels)]} if any(planes) else {}
        )
        found |= {"MapAnnotation": tables} if tables else {}
        found |= {"AcquisitionDate": self.began.isoformat(timespec="seconds")} if self.began else {}
        steps_s = np.diff(self.times_s)
        if steps_s.size and (steps_s > 0).all():
            found["TimeIncrement"] = float(np.median(steps_s))
        return found


def write_ome(
    path: Path,
    planes: Iterator[NDArray[Any]],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    channels: Sequence[str],
    origin: Origin,
    pitch_m: float | None,
    depths_m: Sequence[float] = (),
    timing: Timing | None = None,
) -> None:
    """`shape` is (times or depths, channels, rows, columns). With no `pitch_m` it has no physical size."""
    size_bytes = math.prod(shape) * dtype.itemsize
    require_space(path, size_bytes)
    sizes: dict[str, Any] = (
        {} if pitch_m is None else dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), pitch_m * 1e6)
    )
    if depths_m:
        depths_um = np.repeat(depths_m, len(channels)) * 1e6
        sizes |= {
            "axes": "ZCYX",
            "Plane": {"PositionZ": depths_um.tolist(), "PositionZUnit": ["µm"] * len(depths_um)},
        }
    tifffile.imwrite(
        path,
        planes,
        shape=shape,
        dtype=dtype,
        ome=True,
        bigtiff=size_bytes > 2**32 - 2**27,
        photometric="minisblack",
        resolution=None if pitch_m is None else (0.01 / pitch_m,) * 2,
        resolutionunit=None if pitch_m is None else "CENTIMETER",
        metadata={"axes": "TCYX", "Name": f"{origin}: {channels[0]}", "Channel": {"Name": list(channels)}}
        | sizes
        | (timing.metadata(len(channels)) if timing else {}),
    )
