"""A Holoeye SLM, through the maker's SLM Display SDK 4.0."""

from labapp_drivers.errors import DeviceError
from labapp_drivers.imports import import_slmsuite
from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Identity
from labapp_drivers.registry import Context, Driver
from labapp_drivers.slms.slmsuite_slm import SlmsuiteSlm


class HoloeyeOptions(SlmOptions):
    preselect: str = ""
    """Which SLM, in the SDK's own notation. The SDK chooses if empty."""


def connect(options: HoloeyeOptions, context: Context) -> SlmsuiteSlm:
    try:
        slm = import_slmsuite("holoeye").Holoeye(
            preselect=options.preselect or None, wav_um=context.wavelength_m * 1e6, gpu=False
        )
    except ImportError as error:
        raise DeviceError("Holoeye's SLM Display SDK 4.0 was not found.") from error
    return SlmsuiteSlm(slm, options, Identity("Holoeye SLM", serial=options.preselect))


DRIVER = Driver(
    HoloeyeOptions,
    connect,
    'Install the SDK, which sets the variable HEDS_4_0_PYTHON, or use driver = "screen", which needs none.',
)
