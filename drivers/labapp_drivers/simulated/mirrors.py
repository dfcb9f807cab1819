"""On a partly simulated bench, real devices also act on the scene, where a simulated camera sees them."""

from collections.abc import Mapping
from typing import Any

from labapp_drivers.protocols import Attenuator, Device, Greys, Identity, Setting, Shutter, Slm
from labapp_drivers.registry import role_of
from labapp_drivers.simulated.operator import filter_index
from labapp_drivers.simulated.scene import Scene


class _Mirror[DeviceT: Device]:
    def __init__(self, device: DeviceT, name: str, scene: Scene) -> None:
        self._device, self._name, self._scene = device, name, scene

    def identity(self) -> Identity:
        return self._device.identity()

    def settings(self) -> Mapping[str, Setting]:
        return self._device.settings()

    def close(self) -> None:
        self._device.close()


class _MirroredSlm(_Mirror[Slm]):
    def display(self, panel: Greys) -> None:
        self._device.display(panel)
        self._scene.display(panel)


class _MirroredFilter(_Mirror[Attenuator]):
    def position(self) -> float:
        return self._follow(self._device.position())

    def move_to(self, position: float) -> float:
        return self._follow(self._device.move_to(position))

    def _follow(self, position: float) -> float:
        self._scene.move_filter(filter_index(self._scene, self._name), position)
        return position


class _MirroredShutter(_Mirror[Shutter]):
    def is_open(self) -> bool:
        return self._device.is_open()

    def set_open(self, is_open: bool) -> None:
        self._device.set_open(is_open)
        self._scene.set_beam(is_open)


def mirrored(device: Any, name: str, scene: Scene) -> Any:
    mirror = {"slm": _MirroredSlm, "filter": _MirroredFilter, "shutter": _MirroredShutter}.get(role_of(name))
    return device if mirror is None else mirror(device, name, scene)
