"""What was known about light and camera when a frame was taken, and how a dataset stores it.

Each light level has one set of maps and reference frames. Each frame has one small row of numbers, which
follows the drift. Both are laid out before the run, so that recording changes no HDF5 structure.
"""

import json
import math
from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from labapp.storage.checked import CheckedStack, allocate_checked
from labapp_recon.errors import LabError
from labapp_recon.noise.camera import CameraNoise

_NOISE_FIELDS = [noise_field.name for noise_field in fields(CameraNoise)]
_STATE_FIELDS = ["photons", "exposure_s", "em_gain_setting", "mean_offset_counts", *_NOISE_FIELDS]
STATE = np.dtype([(name, "<f8") for name in _STATE_FIELDS])
_FACTS_BYTES = 2**15


@dataclass(frozen=True, eq=False)
class Reference:
    noise: CameraNoise | None  # None: nobody calibrated the camera
    offset_counts: NDArray[np.float32] | float = 0.0
    bad_pixels: NDArray[np.bool_] | None = None
    dark_frames: NDArray[Any] | None = None
    beam_frames: NDArray[Any] | None = None  # with nothing on the SLM
    flat: NDArray[np.float32] | None = None  # an imported background, of mean 1
    exposure_s: float = math.nan
    em_gain_setting: float = math.nan
    facts: dict[str, Any] = field(default_factory=dict)  # settings as read back, and how the level was found

    def state(self) -> NDArray[np.void]:
        """A frame's row, but for its photon level."""
        noise = astuple(self.noise) if self.noise else (math.nan,) * len(_NOISE_FIELDS)
        return np.array(
            (math.nan, self.exposure_s, self.em_gain_setting, _mean(self.offset_counts), *noise), STATE
        )

    def in_state(self, state: NDArray[np.void]) -> "Reference":
        """This level's maps, as they stood for one frame."""
        known = not math.isnan(state["em_gain"])
        return replace(
            self,
            noise=CameraNoise(*(float(state[name]) for name in _NOISE_FIELDS)) if known else None,
            offset_counts=self.offset_counts
            + (float(state["mean_offset_counts"]) - _mean(self.offset_counts)),
            exposure_s=float(state["exposure_s"]),
            em_gain_setting=float(state["em_gain_setting"]),
        )


def _mean(values: NDArray[np.float32] | float) -> float:
    return float(np.mean(values, dtype=np.float64))


def allocate_references(
    group: h5py.Group, levels: int, shape: tuple[int, int], frames_each: int, with_flat: bool
) -> None:
    allocate_checked(group, "facts", (levels,), f"S{_FACTS_BYTES}")
    allocate_checked(group, "offset_counts", (levels, *shape), np.float32)
    allocate_checked(group, "bad_pixels", (levels, *shape), np.bool_)
    if with_flat:
        allocate_checked(group, "flat", (levels, *shape), np.float32)
    for name in ("dark_frames", "beam_frames") if frames_each else ():
        allocate_checked(group, name, (levels, frames_each, *shape), np.uint16, units="counts")


def write_reference(group: h5py.Group, level: int, reference: Reference) -> None:
    facts = json.dumps(reference.facts).encode()
    if len(facts) > _FACTS_BYTES:
        raise LabError(
            f"The devices' settings take more than the {_FACTS_BYTES} bytes that a dataset has for them."
        )
    CheckedStack(group, "facts")[level] = np.frombuffer(facts.ljust(_FACTS_BYTES), f"S{_FACTS_BYTES}")[0]
    for name in _array_names(group):
        stack = CheckedStack(group, name)
        value = getattr(reference, name)
        stack[level] = np.broadcast_to(0 if value is None else value, stack.shape[1:])


def read_reference(group: h5py.Group, level: int) -> Reference:
    arrays: dict[str, Any] = {name: CheckedStack(group, name)[level] for name in _array_names(group)}
    return Reference(None, facts=json.loads(CheckedStack(group, "facts")[level].item()), **arrays)


def _array_names(group: h5py.Group) -> list[str]:
    return [
        name
        for name in ("offset_counts", "bad_pixels", "flat", "dark_frames", "beam_frames")
        if name in group
    ]
