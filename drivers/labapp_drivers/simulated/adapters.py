"""The simulated EM-CCD with the names and habits of each Micro-Manager adapter.

The habits are those of the adapters' source. The steps, limits and temperatures are this project's choices.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from labapp_drivers.simulated.camera import SimulatedEmccd
from labapp_drivers.simulated.scene import ROOM_TEMPERATURE_C, Scene


class _Adapter(SimulatedEmccd):
    """Its Exposure repeats the request, while the sensor takes whole steps."""

    exposure_step_ms: float

    def __init__(self, scene: Scene) -> None:
        self._values: dict[str, Any] = {}
        self._asked_ms = 10.0
        super().__init__(scene)

    def get_exposure(self) -> float:
        return self._asked_ms

    def set_exposure(self, exposure: float) -> None:
        self._asked_ms = float(exposure)
        steps = max(math.ceil(self._asked_ms / self.exposure_step_ms - 1e-6), 1)
        super().set_exposure(steps * self.exposure_step_ms)

    def _multiplication(self) -> float:
        raise NotImplementedError

    def _setting(self, name: str, value: Any, limits: tuple[int, int] | None = None) -> None:
        """A list gives the choices, and begins with the one that the camera starts with."""
        choices: Sequence[Any] | None = value if isinstance(value, list) else None
        self._values[name] = choices[0] if choices else value
        kind = type(self._values[name])

        def write(_device: SimulatedEmccd, new: Any) -> None:
            self._values[name] = kind(float(new)) if kind is int else kind(new)
            self._scene.set_em_gain(self._multiplication())

        self.register_property(
            name,
            getter=lambda _device: self._values[name],
            setter=write,
            limits=limits,
            allowed_values=choices,
            property_type=kind,
        )

    def _reading(self, name: str, read: Callable[[], Any]) -> None:
        self.register_property(
            name, getter=lambda _device: read(), is_read_only=True, property_type=type(read())
        )


class Andor(_Adapter):
    """Cools only while it is loaded, and tells its true exposure only around a sequence."""

    exposure_step_ms = 0.13

    def _add_properties(self) -> None:
        self._reading("Camera", lambda: f"| Simulated | {self.get_camera_id()} |")
        self._setting("Gain", 4, limits=(4, 1000))
        self._setting("EMSwitch", ["On", "Off"])
        self._setting("Output_Amplifier", ["Electron Multiplying", "Conventional"])
        self._setting("PixelType", ["16bit"])
        self._setting("ReadoutMode", ["17.000 MHz", "1.000 MHz"])
        self._setting("Pre-Amp-Gain", ["Gain 1", "Gain 2"])
        self._setting("BaselineClamp", ["Enabled", "Disabled"])
        self._setting("CountConvert", ["Counts", "Electrons", "Photons"])
        self._setting("VerticalSpeed (microseconds)", ["3.30", "0.30"])
        self._setting("VerticalClockVoltage", ["Normal", "+1"])
        self._setting("AD_Converter", ["1. 14bit", "2. 16bit"])
        self._setting("FrameTransfer", ["Off", "On"])
        self._setting("CoolerMode", ["Fan off at shutdown", "Fan on at shutdown"])
        self._reading("CCDTemperature", lambda: round(self._scene.temperature_c()))
        self._add_set_point()

    def _multiplication(self) -> float:
        multiplies = self._values["EMSwitch"] == "On" and self._values["Output_Amplifier"] != "Conventional"
        return float(self._values["Gain"]) if multiplies else 1.0

    def initialize(self) -> None:
        self._scene.cool_to(-70.0)
        self._scene.warm_camera(ROOM_TEMPERATURE_C + 70.0)
        self._scene.set_em_gain(self._multiplication())

    def shutdown(self) -> None:
        self._scene.cool_to(ROOM_TEMPERATURE_C)

    def announce_sequence(self) -> None:
        self._asked_ms = self._scene.exposure_s * 1e3


class Pvcam(_Adapter):
    """Counts in milliseconds, and cools for as long as it has power."""

    exposure_step_ms = 1.0

    def _add_properties(self) -> None:
        self._reading("SerialNumber", self.get_camera_id)
        self._setting("MultiplierGain", 1, limits=(1, 1000))
        self._setting("Port", ["Normal", "Multiplication Gain"])
        self._setting("Gain", ["1", "2", "3"])
        self._setting("PixelType", ["16bit"])
        self._setting("ReadoutRate", ["10MHz 16bit", "5MHz 16bit"])
        self._setting("Offset", 500)
        self._setting("PMode", ["Frame Transfer", "Normal"])
        self._setting("ClearMode", ["Pre-Exposure", "Never"])
        self._reading("Timing-ExposureTimeNs", lambda: self._scene.exposure_s * 1e9)
        self._reading("CCDTemperature", self._scene.temperature_c)
        self._add_set_point()

    def _multiplication(self) -> float:
        return float(self._values["MultiplierGain"]) if self._values["Port"] != "Normal" else 1.0


class Qcam(_Adapter):
    """Has a fixed cooler, whose temperature reads 0, and a gain scale that begins at 0."""

    exposure_step_ms = 0.01

    def _add_properties(self) -> None:
        self._setting("Easy EM Gain", 0, limits=(0, 4095))
        self._setting("Easy EM Enabled", ["No", "Yes"])
        self._setting("ReadoutMode", ["Normal", "EM Port"])
        self._setting("PixelType", ["8bit", "14bit"])
        self._setting("ReadoutTime", ["40 MHz", "20 MHz"])
        self._setting("Gain", 1.0)
        self._setting("Offset", 0)
        self._setting("Cooler", ["On", "Off"])
        self._reading("CCDTemperature", lambda: 0)

    def get_exposure(self) -> float:
        return self._scene.exposure_s * 1e3

    def _multiplication(self) -> float:
        return (
            max(float(self._values["Easy EM Gain"]), 1.0) if self._values["ReadoutMode"] != "Normal" else 1.0
        )


ADAPTERS: dict[str, type[SimulatedEmccd]] = {"andor": Andor, "pvcam": Pvcam, "qcam": Qcam}
