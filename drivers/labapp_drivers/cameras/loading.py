"""Starts a Micro-Manager core with a camera in it, from an adapter's name or an existing .cfg file."""

from pathlib import Path
from typing import TYPE_CHECKING

from labapp_drivers.errors import DeviceError
from labapp_drivers.imports import import_pymmcore_plus

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus

LABEL = "Camera"


def load_core(adapter: str, device: str, cfg: Path | None, folder: Path | None) -> "CMMCorePlus":
    for path in (cfg, folder):
        if path is not None and not path.exists():
            raise DeviceError(f"{path} does not exist.")
    core: CMMCorePlus = import_pymmcore_plus().CMMCorePlus(mm_path=str(folder) if folder else None)
    try:
        if cfg is not None:
            core.loadSystemConfiguration(cfg)
            if not core.getCameraDevice():
                raise DeviceError(f"{cfg} selects no camera.")
        elif adapter not in core.getDeviceAdapterNames():
            searched = ", ".join(core.getDeviceAdapterSearchPaths())
            raise DeviceError(
                f"the adapter {adapter!r} is not in {searched}."
                if searched
                else "Micro-Manager is not installed."
            )
        else:
            core.loadDevice(LABEL, adapter, device)
            core.initializeDevice(LABEL)
            core.setCameraDevice(LABEL)
    except Exception as error:
        core.unloadAllDevices()
        raise DeviceError(f"{error} (This program needs: {core.getAPIVersionInfo()}.)") from error
    return core
