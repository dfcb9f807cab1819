"""Any camera that Micro-Manager has an adapter for, through pymmcore-plus."""

import math
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from labapp_drivers.cameras.exposure import ExposureControl
from labapp_drivers.cameras.loading import INSTALL_COMMAND, load_core
from labapp_drivers.cameras.options import MicroManagerOptions
from labapp_drivers.cameras.profiles import PRETENDING_ADAPTERS, PROFILES, PropertyNames
from labapp_drivers.cameras.properties import Properties
from labapp_drivers.errors import DeviceError
from labapp_drivers.protocols import Frame, Identity, Setting
from labapp_drivers.registry import Context, Driver

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus


class MicroManagerCamera:
    def __init__(self, core: CMMCorePlus, options: MicroManagerOptions) -> None:
        self._core = core
        self._options = options
        self._profile = PROFILES[options.profile]
        self._label = core.getCameraDevice()
        try:
            self._properties = Properties(core, self._label)
            self._require_own_profile()
            self._refuse_unmarked_pretence()
            self._names = {key: self._find(key) for key in PropertyNames.model_fields}
            self._exposure = ExposureControl(
                core, self._properties, self._profile, lambda: list(self.sequence(1))
            )
            self._set_up()
        except BaseException:
            self.close()
            raise

    def _require_own_profile(self) -> None:
        """A .cfg may load any adapter, and the same name means another thing on another camera."""
        adapter = self._core.getDeviceLibrary(self._label)
        for name, profile in PROFILES.items():
            if adapter and profile.adapter == adapter and profile is not self._profile:
                raise DeviceError(f'its adapter is {adapter}, so set profile = "{name}".')

    def _refuse_unmarked_pretence(self) -> None:
        """The bench file decides whether data are marked as simulated, and cannot see what a .cfg loads."""
        if self._options.makes_up_data:
            return
        core = self._core
        sources: Sequence[str] = [self._label]
        if core.getDeviceLibrary(self._label).lower() == "utilities":  # it passes on other cameras' frames
            sources = core.getLoadedDevicesOfType(core.getDeviceType(self._label))
        for adapter in map(core.getDeviceLibrary, sources):
            if adapter.lower() in PRETENDING_ADAPTERS:
                raise DeviceError(
                    f'the adapter {adapter} makes its frames up. Set profile = "demo", which marks them as '
                    "simulated."
                )

    def _find(self, key: str) -> str | None:
        own_name: str | None = getattr(self._options.names, key)
        if own_name is not None:
            return self._properties.require(own_name) if own_name else None
        candidates = getattr(self._profile, key)
        if key == "em_gain" and candidates and self._options.profile != "generic":
            return self._properties.first(candidates) or self._properties.require(candidates[-1])
        return self._properties.first(candidates)

    def _set_up(self) -> None:
        options, properties, names = self._options, self._properties, self._names
        if names["em_gain"] is None:
            self._refuse_unmapped_em_gain()
        for name in options.properties.keys() & {names["em_gain"], names["em_switch"], "Exposure", "Binning"}:
            raise DeviceError(f"{name} is the bench's to set; remove it from [camera.properties].")
        self._core.setAutoShutter(False)  # a .cfg's shutter would open behind the interlock's back
        with suppress(RuntimeError, DeviceError):  # some adapters refuse until the EM port is chosen
            self.set_em_gain(1.0)
        self._choose_port()
        for name, value in self._profile.fixed:
            if name in properties.names:
                properties.choose(name, [value])
        self.set_em_gain(1.0)
        if names["pixel_type"]:
            depths = (options.bit_depth,) if options.bit_depth else ()
            properties.choose(names["pixel_type"], (f"{bits}bit" for bits in (*depths, 16, 14, 12, 10)))
        if options.bit_depth and "BitDepth" in properties.names:
            properties.set("BitDepth", options.bit_depth)
        for name, own_value in options.properties.items():
            properties.set(name, own_value)
        self._set_region()
        self._set_cooling()
        self.set_exposure(options.exposure_ms / 1e3)
        if self._core.getNumberOfComponents() != 1 or self._core.getBytesPerPixel() > 2:
            raise DeviceError("it must give grey frames of at most 16 bits.")
        if options.bit_depth and options.bit_depth > self._core.getImageBitDepth():
            raise DeviceError(f"it gives {self._core.getImageBitDepth()} bits, not {options.bit_depth}.")

    def _refuse_unmapped_em_gain(self) -> None:
        """A register that the interlock cannot reach would stay at whatever gain it was left at."""
        telltales = {"EMSwitch", "MultiplierGain", "Easy EM Gain", "EMGain"} & set(self._properties.names)
        if telltales:
            raise DeviceError(
                f"it has an EM register ({min(telltales)}) that its profile does not "
                "know. Choose its profile, or give em_gain under [camera.names]."
            )

    def _choose_port(self) -> None:
        name = self._names["port"]
        if self._options.port:
            if name is None:
                raise DeviceError("it has no read-out port to choose; give port under [camera.names].")
            self._properties.set(name, self._options.port)
        elif name and len(ports := self._properties.choices(name)) > 1:
            chosen = self._properties.choose(name, self._profile.em_port)
            if not chosen:
                raise DeviceError(f"set port in the bench file to one of: {', '.join(ports)}.")

    def _set_region(self) -> None:
        core, options = self._core, self._options
        binning = options.binning
        if not self._properties.choose("Binning", (str(binning), f"{binning}x{binning}")) and (
            self._properties.get("Binning") != str(binning)
        ):
            self._properties.set("Binning", binning)
        core.clearROI()
        sensor = core.getImageHeight(), core.getImageWidth()
        if sensor != (options.shape[0] // binning, options.shape[1] // binning):
            raise DeviceError(
                f"its sensor is {sensor[0] * binning} rows by {sensor[1] * binning} columns, "
                f"but the bench file's shape is {list(options.shape)}."
            )
        if options.region:
            top, left, rows, columns = options.window
            core.setROI(left, top, columns, rows)
            if tuple(core.getROI()) != (left, top, columns, rows):
                left, top, columns, rows = (value * binning for value in core.getROI())
                raise DeviceError(f"the nearest region that it takes is {[top, left, rows, columns]}.")

    def _set_cooling(self) -> None:
        cooler = self._names["cooler"]
        set_point = self._names["temperature_set_point"]
        if cooler and cooler not in self._options.properties:
            self._properties.switch(cooler, on=True)
        if set_point and self._properties.is_read_only(set_point):  # a fixed cooler's, which means nothing
            self._names["temperature_set_point"] = None
        elif self._options.temperature_c is not None:
            if set_point is None:
                raise DeviceError("it has no temperature set point; give its name under [camera.names].")
            self._properties.set(set_point, self._options.temperature_c)

    def all_properties(self) -> Mapping[str, str]:
        return self._properties.read_all()

    def identity(self) -> Identity:
        name = self._properties.first(("CameraName", "ChipName"))
        model = self._properties.get(name) if name else self._core.getDeviceName(self._label)
        return Identity(model, serial=self._read("serial") or "")

    def settings(self) -> Mapping[str, Setting]:
        properties = self._properties
        (left, top, columns, rows) = self._core.getROI()
        set_point = self._read("temperature_set_point")
        readout = [self._names["port"], self._names["pixel_type"], "Binning", *self._profile.readout]
        absent = [name for name in self._profile.readout if name not in properties.names]
        return {
            "exposure_s": self.exposure_s(),
            "em_gain": self.em_gain(),
            "region": f"{rows} x {columns} from row {top}, column {left}",
            "binning": self._options.binning,
            "saturation_counts": self.saturation_counts(),
            "temperature_c": self.temperature_c(),
            "temperature_set_point_c": None if set_point is None else float(set_point),
            "readout_mode": ", ".join(
                f"{name}={properties.get(name)}" for name in readout if name and name in properties.names
            ),
            "readout_not_offered": ", ".join(absent)
            if absent and self._options.profile != "generic"
            else None,
            **{f"property {name}": properties.get(name) for name in self._options.properties},
        }

    def saturation_counts(self) -> int:
        return (1 << (self._options.bit_depth or self._core.getImageBitDepth())) - 1

    def exposure_s(self) -> float:
        return self._exposure.read_s()

    def set_exposure(self, exposure_s: float) -> float:
        return self._exposure.set(exposure_s)

    def em_gain_range(self) -> tuple[float, float]:
        if self._names["em_gain"] is None:
            return 1.0, 1.0
        lowest, highest = self._properties.limits(self._names["em_gain"]) or (1.0, self._options.max_em_gain)
        return max(lowest, 1.0), highest

    def em_gain(self) -> float:
        if self._names["em_switch"] and self._is_off(self._names["em_switch"]):
            return 1.0
        return max(float(self._read("em_gain") or 1), 1.0)

    def set_em_gain(self, gain: float) -> float:
        name, switch = self._names["em_gain"], self._names["em_switch"]
        if name is None:
            if gain != 1:
                raise DeviceError("it has no EM gain.")
            return 1.0
        if switch and gain == 1:  # such a camera's scale begins above 1
            self._properties.switch(switch, on=False)
        else:
            self._properties.set(name, math.floor(gain))
            if switch and self._is_off(switch):  # only now, or it would return to the gain that it last had
                self._properties.switch(switch, on=True)
        return self.em_gain()

    def _is_off(self, switch: str) -> bool:
        return self._properties.get(switch).lower() in ("off", "no", "false", "0")

    def temperature_c(self) -> float | None:
        reading = self._read("temperature")
        return None if reading is None else float(reading)

    def snap(self) -> Frame:
        return _as_frame(self._core.snap())

    def sequence(self, count: int) -> Generator[Frame]:
        core = self._core
        # Told to carry on, Micro-Manager would empty a full buffer and report nothing.
        core.startSequenceAcquisition(count, 0, True)
        try:
            for number in range(count):
                self._await_frame(number, count)
                image, metadata = core.popNextImageAndMD()
                if int(metadata["ImageNumber"]) != number:
                    raise DeviceError(f"frame {number + 1} of {count} was lost.")
                yield _as_frame(image)
        finally:
            core.stopSequenceAcquisition()

    def _await_frame(self, number: int, count: int) -> None:
        core = self._core
        deadline_s = time.monotonic() + self._options.deadline_s + self.exposure_s()
        while True:
            running = core.isSequenceRunning()
            if core.isBufferOverflowed():
                raise DeviceError(f"its buffer overflowed; {number} of {count} frames had been collected.")
            if core.getRemainingImageCount():
                return
            if not running or time.monotonic() > deadline_s:
                raise DeviceError(f"the sequence ended after {number} of {count} frames.")
            time.sleep(0.001)

    def _read(self, key: str) -> str | None:
        name = self._names[key]
        return self._properties.get(name) if name else None

    def close(self) -> None:
        if self._core.getCameraDevice():
            with suppress(Exception):
                self.set_em_gain(1.0)
            self._core.unloadAllDevices()
        from pymmcore import CMMCore

        # The core's own thread calls Python with each event, and aborts a process that is ending by then.
        CMMCore.registerCallback(self._core, None)


def _as_frame(image: NDArray[Any]) -> Frame:
    return image.astype(np.uint16)


def connect(options: MicroManagerOptions, context: Context) -> MicroManagerCamera:
    profile = PROFILES[options.profile]
    adapter, device = options.adapter or profile.adapter, options.device or profile.device
    return MicroManagerCamera(load_core(adapter, device, options.cfg, options.folder), options)


DRIVER = Driver(
    MicroManagerOptions,
    connect,
    "Check that the camera is on, that it works in Micro-Manager, and that Micro-Manager is closed. "
    f"{INSTALL_COMMAND} fetches matching adapters; folder in the bench file points to your own.",
)
