"""What the bench file says is on the table."""

from collections.abc import Mapping
from dataclasses import dataclass

from drivers.filters import FilterSeries
from drivers.options import CameraOptions, DeviceOptions, MeterOptions, SlmOptions


@dataclass(frozen=True)
class Layout:
    camera: CameraOptions
    slm: SlmOptions
    meter: MeterOptions | None
    filters: FilterSeries
    devices: Mapping[str, DeviceOptions]

    @property
    def simulated_roles(self) -> tuple[str, ...]:
        return tuple(name for name, options in self.devices.items() if options.simulated)
