"""The exposure that a camera really takes. Most adapters' Exposure only repeats what was asked for."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from labapp_drivers.cameras.profiles import Profile
from labapp_drivers.cameras.properties import Properties
from labapp_drivers.errors import DeviceError

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus

_ROUNDING_S = 1.001e-3  # the coarsest step that cameras count in
_LONGEST_ROUNDED_S = 1.0  # beyond it, rounding is under 0.1 % and not worth a frame to learn


class ExposureControl:
    def __init__(
        self,
        core: CMMCorePlus,
        properties: Properties,
        profile: Profile,
        run_sequence: Callable[[], object],
    ) -> None:
        self._core = core
        self._properties = properties
        self._profile = profile
        self._run_sequence = run_sequence
        self._true_ns = properties.first(profile.true_exposure_ns)

    def read_s(self) -> float:
        if self._true_ns:
            return float(self._properties.get(self._true_ns)) / 1e9
        if "Exposure" in self._properties.names:
            return float(self._properties.get("Exposure")) / 1e3
        return self._core.getExposure() / 1e3

    def set(self, exposure_s: float) -> float:
        exposure_ms = exposure_s * 1e3
        if self._profile.true_exposure_ns and not self._true_ns:
            exposure_ms = max(round(exposure_ms), 1)  # it would not tell of rounding, so leave it none to do
        self._core.setExposure(exposure_ms)
        if self._profile.sequence_reveals_exposure and exposure_s <= _LONGEST_ROUNDED_S:
            self._run_sequence()
        found_s = self.read_s()
        if found_s <= 0 or not math.isclose(found_s, exposure_s, rel_tol=0.05, abs_tol=_ROUNDING_S):
            raise DeviceError(
                f"the exposure was set to {exposure_s * 1e3:g} ms but reads {found_s * 1e3:g} ms."
            )
        return found_s
