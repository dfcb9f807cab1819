"""What was known about light and camera for a block of frames."""

from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.storage.nexus import create_group, read_json, write_json
from recon.camera_noise import CameraNoise

_MAPS = ("offset_counts", "bad_pixels", "flat")
_FRAMES = ("dark_frames", "beam_frames")
_SAME_MAP_COUNTS = 0.05


@dataclass(frozen=True, eq=False)
class Reference:
    noise: CameraNoise | None  # None: nobody calibrated the camera
    offset_counts: NDArray[np.float32] | float = 0.0
    bad_pixels: NDArray[np.bool_] | None = None
    dark_frames: NDArray[Any] | None = None
    beam_frames: NDArray[Any] | None = None  # with nothing on the SLM
    flat: NDArray[np.float32] | None = None  # an imported background, of mean 1
    facts: dict[str, Any] = field(default_factory=dict)  # settings as read back, and how the level was found

    def write(self, parent: h5py.Group, name: str, renewed: h5py.Group | None = None) -> None:
        """One that only follows the drift since `renewed` shares its maps, and so takes almost no room."""
        group = create_group(parent, name, "NXcollection")
        write_json(group, "facts", self.facts)
        if self.noise is not None:
            write_json(group, "noise", self.noise)
        if renewed is not None:
            drift_counts = self.offset_counts - renewed["offset_counts"][()]
            if np.ptp(drift_counts) < _SAME_MAP_COUNTS:
                group.update({name: renewed[name] for name in _MAPS if name in renewed})
                group["offset_drift_counts"] = np.float32(np.mean(drift_counts))
                return
        for array_name in (*_MAPS, *_FRAMES):
            if (array := getattr(self, array_name)) is not None:
                # Frames are noise, and compressing them would only stall a run.
                packed = {"compression": "gzip", "compression_opts": 1} if array_name == "bad_pixels" else {}
                group.create_dataset(array_name, data=array, fletcher32=np.ndim(array) > 0, **packed)

    @classmethod
    def read(cls, group: h5py.Group) -> "Reference":
        arrays = {name: group[name][()] for name in (*_MAPS, *_FRAMES) if name in group}
        if "offset_drift_counts" in group:
            arrays["offset_counts"] += group["offset_drift_counts"][()]
        noise = read_json(group, "noise", CameraNoise) if "noise" in group else None
        return cls(noise, facts=read_json(group, "facts", dict), **arrays)
