"""What the bench file says is on the table, and what the devices say of themselves."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from labapp_drivers.filters import FilterSeries
from labapp_drivers.guard import Guard
from labapp_drivers.options import CameraOptions, DeviceOptions, MeterOptions, SlmOptions
from labapp_recon.ptychography.scan.relay import Relay


@dataclass(frozen=True)
class Layout:
    camera: CameraOptions
    slm: SlmOptions
    meter: MeterOptions | None
    filters: FilterSeries
    devices: Mapping[str, DeviceOptions]
    sharpest_focus_px: float = 0.0  # that any pattern can make on the camera; 0 if unknown
    relay: Relay | None = None  # of an aperture-scan bench, before it is measured

    @property
    def logs_pick_off(self) -> bool:
        """Whether a meter stays in the light, and can be read with nobody's help."""
        return self.meter is not None and self.meter.pick_off is not None and self.meter.driver != "manual"

    @property
    def simulated_roles(self) -> tuple[str, ...]:
        return tuple(name for name, options in self.devices.items() if options.makes_up_data)


def describe_device(guard: Guard[Any], options: DeviceOptions) -> dict[str, Any]:
    return {
        "driver": options.driver,
        "simulated": options.makes_up_data,
        **asdict(guard.call(lambda device: device.identity())),
        "settings": dict(guard.call(lambda device: device.settings())),
    }
