"""Finds a driver by its role and name: the built-in ones, then those that other packages announce."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from labapp_drivers.clock import Clock, SystemClock
from labapp_drivers.operator import Nobody, Operator
from labapp_drivers.options import DeviceOptions
from labapp_drivers.protocols import Device
from labapp_drivers.serial_devices.line import SerialLines
from labapp_recon.errors import LabError

ENTRY_POINT_GROUP = "labapp.drivers"

_BUILT_IN = {
    "camera.micro-manager": "labapp_drivers.cameras.micro_manager:DRIVER",
    "slm.screen": "labapp_drivers.slms.screen:DRIVER",
    "slm.holoeye": "labapp_drivers.slms.holoeye:DRIVER",
    "filter.ell14": "labapp_drivers.serial_devices.elliptec:ROTATOR",
    "filter.fw102c": "labapp_drivers.serial_devices.fw102c:DRIVER",
    "filter.manual": "labapp_drivers.manual:FILTER",
    "shutter.ell6": "labapp_drivers.serial_devices.elliptec:SHUTTER",
    "shutter.manual": "labapp_drivers.manual:SHUTTER",
    "meter.pm101": "labapp_drivers.serial_devices.pm101:DRIVER",
    "meter.1830c": "labapp_drivers.serial_devices.newport_1830c:DRIVER",
    "meter.manual": "labapp_drivers.manual:METER",
}


@dataclass(frozen=True)
class Context:
    """What a driver may use besides its options."""

    name: str = "device"  # camera, slm, filter, filter2, shutter or meter
    wavelength_m: float = 632.8e-9
    clock: Clock = field(default_factory=SystemClock)
    operator: Operator = field(default_factory=Nobody)
    lines: SerialLines = field(default_factory=SerialLines)


@dataclass(frozen=True)
class Driver[OptionsT: DeviceOptions]:
    options: type[OptionsT]
    connect: Callable[[OptionsT, Context], Device]
    advice: str = ""  # what to try when connecting fails
    manual: bool = False  # worked by a person: no deadline, and no EM gain meanwhile
    probe: Callable[[str, OptionsT, Context], str] | None = None  # who answers on a serial port; sets nothing


def role_of(device_name: str) -> str:
    return device_name.rstrip("0123456789")


def _plugged_in() -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def driver_names(role: str) -> list[str]:
    return sorted(
        {key.split(".", 1)[1] for key in (*_BUILT_IN, *_plugged_in()) if key.startswith(f"{role}.")}
    )


def find_driver(role: str, name: str) -> Driver[Any]:
    key = f"{role}.{name}"
    entry = EntryPoint(key, _BUILT_IN[key], ENTRY_POINT_GROUP) if key in _BUILT_IN else _plugged_in().get(key)
    if entry is None:
        problem = f"there is no {role} driver {name!r}" if name else "driver is missing"
        raise LabError(f"{problem}; choose from {', '.join(driver_names(role))}")
    try:
        driver = entry.load()
    except Exception as error:
        raise LabError(f"the driver {name!r} ({entry.value}) does not load: {error}") from error
    if not isinstance(driver, Driver):
        raise LabError(f"the driver {name!r} ({entry.value}) is not a labapp.plugins.Driver")
    return driver
