"""What each Micro-Manager adapter calls the settings of an EM-CCD."""

from dataclasses import dataclass

from labapp_drivers.options import BenchTable

Names = tuple[str, ...]

# Micro-Manager's adapters whose cameras make their frames up, in lower case.
PRETENDING_ADAPTERS = ("democamera", "fakecamera", "sequencetester", "simulatedcamera")


class PropertyNames(BenchTable):
    """A bench file's own names, which replace the profile's. An empty one means that there is none."""

    em_gain: str | None = None
    em_switch: str | None = None
    port: str | None = None
    pixel_type: str | None = None
    temperature: str | None = None
    temperature_set_point: str | None = None
    cooler: str | None = None
    serial: str | None = None


@dataclass(frozen=True)
class Profile:
    """Where there are several names, the first that the camera has is used."""

    adapter: str = ""
    device: str = ""
    em_gain: Names = ()
    em_switch: Names = ()  # must be on for the gain to act
    port: Names = ()
    em_port: Names = ()  # values of `port` that select the EM register
    pixel_type: Names = ("PixelType",)
    temperature: Names = ()  # a measurement, never the set point
    temperature_set_point: Names = ()
    cooler: Names = ()
    serial: Names = ("CameraID",)
    readout: Names = ()  # further properties that a calibration depends on
    fixed: tuple[tuple[str, str], ...] = ()  # set if the camera has them
    em_gain_step: float | None = None
    true_exposure_ns: Names = ()
    sequence_reveals_exposure: bool = False


PROFILES = {
    "generic": Profile(
        em_gain=("EMGain",),
        temperature=("CCDTemperature",),
        temperature_set_point=("CCDTemperatureSetPoint",),
        readout=("ReadoutMode", "ReadoutTime", "Gain", "Offset"),
    ),
    "qcam": Profile(
        adapter="QCam",
        device="QCamera",
        em_gain=("Easy EM Gain", "EMGain"),
        port=("ReadoutMode",),
        em_port=("EM Port",),
        temperature_set_point=("CCDTemperature",),
        cooler=("Cooler",),
        readout=("ReadoutTime", "Gain", "Offset"),
        fixed=(("Easy EM Enabled", "No"),),  # Yes makes the camera jump to a high gain of its own choice
        em_gain_step=100,  # the setting is a voltage, and the gain grows exponentially with it
    ),
    "pvcam": Profile(
        adapter="PVCAM",
        device="Camera-1",
        em_gain=("MultiplierGain",),
        port=("Port",),
        em_port=("Multiplication Gain", "EM"),
        temperature=("CCDTemperature",),
        temperature_set_point=("CCDTemperatureSetPoint",),
        serial=("SerialNumber", "CameraID"),
        readout=("ReadoutRate", "Gain", "Offset", "PMode", "ClearMode"),
        true_exposure_ns=("Timing-ExposureTimeNs",),
    ),
    "andor": Profile(
        adapter="Andor",
        device="Andor",
        em_gain=("Gain",),
        em_switch=("EMSwitch",),
        port=("Output_Amplifier",),
        em_port=("Electron Multiplying", "Standard EMCCD gain register"),
        temperature=("CCDTemperature",),
        temperature_set_point=("CCDTemperatureSetPoint",),
        serial=("Camera", "CameraID"),
        readout=(
            "ReadoutMode",
            "Pre-Amp-Gain",
            "BaselineClamp",
            "CountConvert",
            "VerticalSpeed (microseconds)",
            "VerticalClockVoltage",
            "AD_Converter",
            "FrameTransfer",
        ),
        fixed=(
            ("CountConvert", "Counts"),
            ("SpuriousNoiseFilter", "None"),
            ("Shutter (Internal)", "Open"),
            ("CoolerMode", "Fan on at shutdown"),  # the most it allows: unloading switches the cooler off
        ),
        sequence_reveals_exposure=True,
    ),
    "demo": Profile(
        adapter="DemoCamera",
        device="DCam",
        temperature=("CCDTemperature RO",),
        temperature_set_point=("CCDTemperature",),
        readout=("Gain", "Offset"),
    ),
}
