"""All that the author of a driver or of a method imports."""

from labapp_drivers.clock import Clock
from labapp_drivers.conformance import assert_conforms
from labapp_drivers.errors import DeviceError, MeterRangeError
from labapp_drivers.operator import Action, Operator, Prompt
from labapp_drivers.options import (
    CameraOptions,
    DeviceOptions,
    FilterOptions,
    MeterOptions,
    ShutterOptions,
    SlmOptions,
)
from labapp_drivers.protocols import Attenuator, Camera, Device, Frame, Identity, PowerMeter, Shutter, Slm
from labapp_drivers.registry import Context, Driver
from labapp_drivers.serial_devices.base import SerialDevice
from labapp_drivers.serial_devices.line import BadReply, SerialOptions
from labapp_drivers.shutdown import watch_for_termination
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.measurement import Estimate, Measurement
from labapp_recon.methods import Method

__all__ = [
    "Action", "Attenuator", "BadReply", "Camera", "CameraOptions", "CancelledError", "Clock", "Context",
    "Device", "DeviceError", "DeviceOptions", "Driver", "Estimate", "FilterOptions", "Frame", "Identity",
    "LabError", "Measurement", "MeterOptions", "MeterRangeError", "Method", "Operator", "PowerMeter",
    "Prompt", "SerialDevice", "SerialOptions", "Shutter", "ShutterOptions", "Slm", "SlmOptions",
    "assert_conforms", "watch_for_termination",
]  # fmt: skip
