"""The camera driver on Micro-Manager's C++ DemoCamera, and on imitations of the EM-CCD adapters."""

import re
import time
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import mm_test_adapters
import numpy as np
import pytest

from labapp_drivers.cameras.loading import find_installation
from labapp_drivers.cameras.micro_manager import DRIVER, MicroManagerCamera, MicroManagerOptions
from labapp_drivers.conformance import assert_conforms
from labapp_drivers.errors import DeviceError
from labapp_drivers.registry import Context
from labapp_drivers.simulated.camera import CameraDevice, UniMMCore

SENSOR = {"OnCameraCCDXSize": 128, "OnCameraCCDYSize": 96}


def demo_options(**changes):
    keys = {"profile": "demo", "folder": mm_test_adapters.device_adapter_path(), "properties": SENSOR}
    return MicroManagerOptions(**{"shape": (96, 128), "pixel_um": 8, "bit_depth": 14} | keys | changes)


def demo(**changes):
    return closing(DRIVER.connect(demo_options(**changes), Context()))


def test_demo_camera_conforms():
    assert_conforms(DRIVER, demo_options())


def test_region_binning_cooling_and_exposure_are_read_back():
    with demo(region=(8, 16, 40, 64), binning=2, temperature_c=-50, exposure_ms=5) as camera:
        assert camera.snap().shape == (20, 32)
        settings = camera.settings()
    assert settings["region"] == "20 x 32 from row 4, column 8"
    assert (settings["exposure_s"], settings["saturation_counts"]) == (0.005, 16383)
    assert settings["temperature_set_point_c"] == -50
    assert "Binning=2" in settings["readout_mode"]


def test_an_existing_cfg(tmp_path):
    cfg = tmp_path / "lab.cfg"
    lines = ["Device,Cam,DemoCamera,DCam", "Property,Core,Initialize,1", "Property,Core,Camera,Cam"]
    cfg.write_text("\n".join([*lines, "Property,Cam,Offset,7"]))
    with demo(cfg=cfg) as camera:
        assert "Offset=7" in camera.settings()["readout_mode"]
        assert camera.snap().shape == (96, 128)
    with pytest.raises(DeviceError, match='adapter is DemoCamera, so set profile = "demo"'):
        demo(cfg=cfg, profile="generic")
    cfg.write_text("Device,Wheel,DemoCamera,DWheel\nProperty,Core,Initialize,1")
    with pytest.raises(DeviceError, match="selects no camera"):
        demo(cfg=cfg)


@pytest.mark.parametrize(
    "cameras",
    [
        ["Cam,DemoCamera,DCam"],
        ["Cam,SequenceTester,TCamera"],
        ["Inner,DemoCamera,DCam", "Cam,Utilities,Multi Camera"],
    ],
)
def test_made_up_frames_cannot_pass_for_measured_ones(tmp_path, cameras):
    lines = [f"Device,{camera}" for camera in cameras]
    if "SequenceTester" in cameras[0]:
        lines = ["Device,Hub,SequenceTester,THub", *lines, "Parent,Cam,Hub"]
    cfg = tmp_path / "lab.cfg"
    cfg.write_text("\n".join([*lines, "Property,Core,Initialize,1", "Property,Core,Camera,Cam"]))
    with pytest.raises(DeviceError, match='profile = "demo"'):
        demo(cfg=cfg, profile="generic")


def test_a_name_can_be_overridden():
    with demo(names={"em_gain": "Gain"}) as camera:
        assert camera.em_gain_range() == (1, 8)
        assert camera.set_em_gain(5) == 5 == float(camera._core.getProperty("Camera", "Gain"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": (128, 96)}, "sensor is 96 rows by 128 columns"),
        ({"properties": SENSOR | {"CCDTemperature RO": -5}}, "set to -5 but reads 0"),
        ({"properties": SENSOR | {"Ofset": 1}}, "no property 'Ofset'. It has: .*Offset"),
        ({"properties": SENSOR | {"Mode": "Loud"}}, "cannot be 'Loud'; choose from .*Noise"),
        ({"properties": SENSOR | {"Exposure": 5}}, "Exposure is the bench's to set"),
        ({"properties": SENSOR | {"PixelType": "32bitRGB"}}, "grey frames"),
        ({"binning": 3}, "Binning cannot be '3'"),
        ({"profile": "qcam"}, r"adapter 'QCam' is not in .*Device API version \d+"),
        ({"profile": "qcam", "folder": None}, r"no Micro-Manager with the adapter QCam .* interface \d+"),
        ({"profile": "generic", "adapter": "DemoCamera", "device": "DCam"}, 'set profile = "demo"'),
        ({"cfg": "absent.cfg"}, "absent.cfg does not exist"),
    ],
)
def test_what_the_camera_cannot_do_is_refused(changes, message):
    with pytest.raises(DeviceError, match=message):
        demo(**changes)


def test_an_overflow_is_an_error():
    sensor = {"OnCameraCCDXSize": 512, "OnCameraCCDYSize": 512, "FastImage": 1}
    with demo(shape=(512, 512), properties=sensor, exposure_ms=1) as camera:
        camera._core.setCircularBufferMemoryFootprint(2)
        with pytest.raises(DeviceError, match="buffer overflowed"):
            for _ in camera.sequence(35):
                while camera._core.isSequenceRunning():
                    time.sleep(0.01)
        assert camera.snap().shape == (512, 512)


def test_a_lost_frame_is_an_error():
    with demo() as camera:
        frames = camera.sequence(5)
        next(frames)
        while not camera._core.getRemainingImageCount():
            time.sleep(0.01)
        camera._core.popNextImage()
        with pytest.raises(DeviceError, match="frame 2 of 5 was lost"):
            next(frames)


def test_a_sequence_that_ends_early_is_an_error():
    with demo(exposure_ms=50) as camera:
        frames = camera.sequence(500)
        next(frames)
        camera._core.stopSequenceAcquisition()
        with pytest.raises(DeviceError, match=r"ended after \d+ of 500 frames"):
            list(frames)


class Imitation(CameraDevice):
    """Has an adapter's properties, at the values that a careless user left. A list gives the choices."""

    def __init__(self, properties):
        super().__init__()
        self.values, self.history, self.exposure_ms = {}, [], 10.0
        for name, value in properties.items():
            choices = value if isinstance(value, list) else None
            self.values[name] = value[0] if choices else value
            self.register_property(
                name,
                getter=lambda _self, name=name: self.values[name],
                setter=lambda _self, new, name=name: self._write(name, new),
                allowed_values=choices,
                property_type=type(self.values[name]),
            )

    def _write(self, name, value):
        self.values[name] = type(self.values[name])(value)
        self.history.append(dict(self.values))

    def get_exposure(self):
        return self.exposure_ms

    def set_exposure(self, exposure):
        self.exposure_ms = exposure

    def get_binning(self):
        return 1

    def shape(self):
        return 96, 128

    def dtype(self):
        return np.uint16

    def start_sequence(self, n, get_buffer):
        for _ in range(n):
            get_buffer(self.shape(), np.uint16)[:] = 500
            yield {}


QCAM = {
    "ReadoutMode": ["Normal", "EM Port"],
    "PixelType": ["8bit", "14bit"],
    "CCDTemperature": 0.0,
    "Cooler": ["0", "1"],
}
THERMOMETER = {"CCDTemperature": -12.0, "CCDTemperatureSetPoint": 0.0}
ADAPTERS = {
    "qcam": QCAM | {"EMGain": 900},
    "qcam on Windows": QCAM | {"Easy EM Gain": 900, "Easy EM Enabled": ["Yes", "No"]},
    "pvcam": THERMOMETER
    | {"MultiplierGain": 900, "Port": ["Normal", "Multiplication Gain"], "Gain": ["1", "2"]},
    "andor": THERMOMETER
    | {"Gain": 900, "EMSwitch": ["On", "Off"], "Output_Amplifier": ["Conventional", "Electron Multiplying"]},
}


def imitated(device, /, **keys):
    core = UniMMCore(mm_path=".")
    core.loadPyDevice("Camera", device)
    core.initializeDevice("Camera")
    core.setCameraDevice("Camera")
    return MicroManagerCamera(core, MicroManagerOptions(shape=(96, 128), pixel_um=8, **keys))


@pytest.mark.parametrize(
    ("adapter", "expected", "measured_c"),
    [
        ("qcam", {"EMGain": 54, "ReadoutMode": "EM Port", "PixelType": "14bit", "CCDTemperature": -50}, None),
        ("qcam on Windows", {"Easy EM Gain": 54, "Easy EM Enabled": "No", "Cooler": "1"}, None),
        ("pvcam", {"MultiplierGain": 54, "Port": "Multiplication Gain", "CCDTemperatureSetPoint": -50}, -12),
        ("andor", {"Gain": 54, "EMSwitch": "On", "Output_Amplifier": "Electron Multiplying"}, -12),
    ],
)
def test_profiles(adapter, expected, measured_c):
    keys = {"profile": adapter.split()[0], "temperature_c": -50}
    device = Imitation(ADAPTERS[adapter])
    with closing(imitated(device, **keys)) as camera:
        assert camera.em_gain() == 1
        assert camera.set_em_gain(54) == 54
        assert {name: device.values[name] for name in expected} == expected
        assert camera.temperature_c() == measured_c, "a set point is no measurement"
    for state in [*device.history[:1], device.values]:  # off before anything else, and off at the end
        assert state.get("EMSwitch") == "Off" or state[next(iter(expected))] == 1
    assert not any(state.get("EMSwitch") == "On" and state["Gain"] == 900 for state in device.history)
    connect = lambda options, context: imitated(Imitation(ADAPTERS[adapter]), **keys)  # noqa: E731
    assert_conforms(
        replace(DRIVER, connect=connect), MicroManagerOptions(shape=(96, 128), pixel_um=8, **keys)
    )


@pytest.mark.parametrize("adapter", ["qcam on Windows", "pvcam", "andor"])
def test_a_register_that_the_interlock_cannot_reach_is_refused(adapter):
    with pytest.raises(DeviceError, match="has an EM register"):
        imitated(Imitation(ADAPTERS[adapter]), adapter="Other", device="Other")


def test_an_exposure_that_did_not_take_is_an_error():
    device = Imitation(ADAPTERS["pvcam"])
    device.set_exposure = lambda exposure: None
    with pytest.raises(DeviceError, match="set to 2 ms but reads 10 ms"):
        imitated(device, profile="pvcam")


def test_an_adapter_that_hides_its_rounding_is_asked_for_whole_milliseconds():
    device = Imitation(ADAPTERS["pvcam"])
    with closing(imitated(device, profile="pvcam")) as camera:
        assert camera.set_exposure(1 / 60) == 0.017 == device.exposure_ms / 1e3


def test_read_out_settings_that_the_camera_lacks_are_named():
    with closing(imitated(Imitation(ADAPTERS["andor"]), profile="andor")) as camera:
        assert (
            "VerticalSpeed (microseconds), VerticalClockVoltage" in camera.settings()["readout_not_offered"]
        )


def test_an_installation_with_the_adapter_outranks_the_test_adapters(tmp_path, monkeypatch):
    discovery = import_module("pymmcore_plus._discovery")
    (tmp_path / "mmgr_dal_Andor.dll").touch()
    tests = discovery.DiscoveredMM(Path(mm_test_adapters.device_adapter_path()), div_compatible=True)
    installed = discovery.DiscoveredMM(tmp_path, device_interface=71, div_compatible=True)
    monkeypatch.setattr(discovery, "discover_mm", lambda: [tests, installed])
    assert find_installation({"Andor"}) == installed.path
    assert find_installation({"DemoCamera"}) == tests.path
    installed.div_compatible = False
    with pytest.raises(DeviceError, match=re.escape(f"in {installed.path} has device interface 71")):
        find_installation({"Andor"})
