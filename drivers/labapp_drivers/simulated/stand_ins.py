"""Connects a device that is set to simulated: its real driver, with a simulated instrument behind it."""

from typing import Any

from labapp_drivers.options import DeviceOptions
from labapp_drivers.protocols import Device
from labapp_drivers.registry import Context, Driver, find_driver, role_of
from labapp_drivers.simulated import firmware
from labapp_drivers.simulated.mirrors import mirrored
from labapp_drivers.simulated.operator import SimulatedOperator, filter_index
from labapp_drivers.simulated.protocol_labsim import Cable
from labapp_drivers.simulated.scene import Scene

_SERIAL_DRIVERS = ("ell14", "fw102c", "ell6", "pm101", "1830c")


class Simulator:
    def __init__(self, scene: Scene, operator: SimulatedOperator) -> None:
        self.scene, self.operator = scene, operator
        self._cables: dict[str, Cable] = {}

    def connect(self, driver: Driver[Any], options: Any, context: Context) -> Device:
        role = role_of(context.name)
        if not options.simulated:
            device: Device = mirrored(driver.connect(options, context), context.name, self.scene)
            return device
        if role == "camera":
            from labapp_drivers.simulated.adapters import ADAPTERS
            from labapp_drivers.simulated.camera import SimulatedEmccd, simulated_camera

            if options.driver == "micro-manager" and options.profile in ADAPTERS:
                return simulated_camera(self.scene, ADAPTERS[options.profile], options.profile)
            return simulated_camera(self.scene, SimulatedEmccd, "generic")
        if role == "slm":
            from labapp_drivers.simulated.slm import simulated_slm

            return simulated_slm(self.scene)
        if options.driver in _SERIAL_DRIVERS:
            options = options.model_copy(update={"port": self._plug_in(context.name, options)})
        elif options.driver != "manual":  # another package's, whose protocol the simulator does not speak
            driver = find_driver(role, "manual")
            options = driver.options(**_role_keys(options, driver.options))
        return driver.connect(options, context)

    def _plug_in(self, name: str, options: Any) -> str:
        """Elliptec devices share a cable, as they do on a real bench, unless their addresses clash."""
        key = name
        if options.driver in ("ell14", "ell6"):
            bus = self._cables.get("elliptec")
            taken = bus and any(device.request.match(f"{options.address}in") for device in bus.devices)
            key = name if taken else "elliptec"
        cable = self._cables.setdefault(key, Cable(self.scene.clock))
        cable.devices.append(firmware_for(self.scene, name, options))
        return cable.url


def firmware_for(scene: Scene, name: str, options: Any) -> firmware.Firmware:
    match options.driver:
        case "ell14":
            return firmware.Ell14(scene, name, options.address, filter_index(scene, name))
        case "fw102c":
            return firmware.Fw102c(scene, name, filter_index(scene, name))
        case "ell6":
            return firmware.Ell6(scene, name, options.address, options.open_slot)
        case "pm101":
            return firmware.Pm101Firmware(scene, name)
    return firmware.Newport1830cFirmware(scene, name)


def _role_keys(options: DeviceOptions, wanted: type[DeviceOptions]) -> dict[str, Any]:
    return options.model_dump(include=set(wanted.model_fields))
