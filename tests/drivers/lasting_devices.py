"""A camera and a shutter whose state, like a real instrument's, outlasts the process: it lies in a file."""

import numpy as np

from labapp_drivers.errors import DeviceError
from labapp_drivers.options import CameraOptions, FilePath, ShutterOptions
from labapp_drivers.protocols import Identity
from labapp_drivers.registry import Driver


class LastingCameraOptions(CameraOptions):
    file: FilePath


class LastingShutterOptions(ShutterOptions):
    file: FilePath


class Lasting:
    def __init__(self, options, context):
        self._options = options
        if options.file.with_suffix(".busy").exists():
            raise DeviceError("it is busy.")

    def identity(self):
        return Identity("Lasting")

    def settings(self):
        return {}

    def close(self):
        pass

    def set_open(self, is_open):
        self._options.file.write_text("open" if is_open else "closed")

    def set_em_gain(self, gain):
        self._options.file.write_text(f"{gain:g}")
        return gain

    def em_gain_range(self):
        return 1, 1000

    def saturation_counts(self):
        return 65535

    def exposure_s(self):
        return 0.002

    def snap(self):
        return np.full(self._options.frame_shape, 100, np.uint16)


CAMERA = Driver(LastingCameraOptions, Lasting)
SHUTTER = Driver(LastingShutterOptions, Lasting)
